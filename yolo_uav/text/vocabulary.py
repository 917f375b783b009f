"""The classes that a model was trained on, and how a user's prompts map onto them.

Class extension is equation 14 of UAV-OVD: a class scores the mean of its name's and a synonym's similarity.
Similarity is linear in the unit text vector, so that mean is the similarity to the mean of the two vectors.

Shapes: C trained classes, E embedding width, B images, S prompt slots, G new words.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from yolo_uav.errors import ArgumentError, suggest
from yolo_uav.text.names import name_key
from yolo_uav.text.synonyms import shipped_synonyms

Encode = Callable[[Sequence[str]], Tensor]
MAX_NEW_WORDS = 200


@dataclass(frozen=True, eq=False)
class Prompts:
    """What the user asked for, in terms that a network can score."""

    names: tuple[str, ...]
    """As typed."""
    classes: tuple[tuple[int, ...], ...]
    """For each name, the trained classes that it stands for; none if it is a new word."""
    new_embeddings: Tensor
    """(G, E), for the new words in their order, if the network scores them itself."""
    narrower: tuple[tuple[int, int], ...] = ()
    """Pairs of a parent and a child that it gives way to, so that a car is not reported as a vehicle too."""

    @property
    def new_places(self) -> list[int]:
        return [place for place, found in enumerate(self.classes) if not found]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Trained classes with their synonyms, parents and text embeddings."""

    names: tuple[str, ...]
    name_embeddings: Tensor
    """(C, E) unit vectors. A closed-set model has the identity matrix here."""
    synonyms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    synonym_embeddings: Mapping[str, Tensor] = field(default_factory=dict)
    """A row for each synonym of a class; empty without class extension."""
    parents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def build(
        cls,
        names: Sequence[str],
        encode: Encode | None,
        synonyms: Mapping[str, tuple[str, ...]] | None = None,
        parents: Mapping[str, tuple[str, ...]] | None = None,
        extend: bool = False,
    ) -> Vocabulary:
        """Embed `names`, and with `extend` their synonyms. Synonyms and children outside `names` are left out."""
        own_synonyms = {name: words for name, words in (synonyms or {}).items() if name in names and words}
        families = {parent: tuple(c for c in children if c in names) for parent, children in (parents or {}).items()}
        return cls(
            names=tuple(names),
            name_embeddings=encode(names) if encode else torch.eye(len(names)),
            synonyms=own_synonyms,
            synonym_embeddings={name: encode(words) for name, words in own_synonyms.items() if encode and extend},
            parents={parent: children for parent, children in families.items() if children},
        )

    @cached_property
    def embeddings(self) -> Tensor:
        """(C, E) for prediction: the expected value of what `draw` returns."""
        return self._extended(lambda synonyms: synonyms.mean(0, keepdim=True), copies=1)[0]

    def draw(self, class_ids: Tensor) -> Tensor:
        """(B, S, E) for training: each class of `class_ids` (B, S), averaged with one synonym drawn for each image."""
        images = len(class_ids)
        drawn = self._extended(lambda synonyms: synonyms[torch.randint(len(synonyms), (images,))], copies=images)
        return drawn.to(class_ids.device).take_along_dim(class_ids[..., None], dim=1)

    def _extended(self, choose: Callable[[Tensor], Tensor], copies: int) -> Tensor:
        table = self.name_embeddings.repeat(copies, 1, 1)
        for class_id, name in enumerate(self.names):
            if name in self.synonym_embeddings:
                table[:, class_id] = (table[:, class_id] + choose(self.synonym_embeddings[name])) / 2
        return table

    def embeddings_by_key(self) -> dict[str, Tensor]:
        """Every embedded name and synonym, by its `name_key`."""
        lists = [(self.names, self.name_embeddings)]
        lists += [(self.synonyms[name], rows) for name, rows in self.synonym_embeddings.items()]
        return {name_key(word): row for words, rows in lists for word, row in zip(words, rows, strict=True)}

    @cached_property
    def _class_by_key(self) -> dict[str, int]:
        words = [(class_id, word) for class_id, name in enumerate(self.names) for word in self.synonyms.get(name, ())]
        return {name_key(word): class_id for class_id, word in (*words, *enumerate(self.names))}

    @cached_property
    def _children_by_key(self) -> dict[str, tuple[int, ...]]:
        return {name_key(parent): tuple(map(self.names.index, children)) for parent, children in self.parents.items()}

    def find(self, prompt: str, apart: Collection[int] = ()) -> tuple[int, ...]:
        """The trained classes that a name, a synonym or a parent leads to.

        A parent that is a trained class too does not lead to the children that stand `apart`.
        """
        own = self._class_by_key.get(name_key(prompt))
        if own is None:
            return self._children_by_key.get(name_key(prompt), ())
        children = self._children_by_key.get(name_key(self.names[own]), ())
        return (own, *(child for child in children if child not in apart))

    def resolve(self, prompts: Iterable[str] | None, encode: Encode | None, apart: Iterable[str] = ()) -> Prompts:
        """Match prompts by name, and embed those that match nothing. Without prompts, each trained class is one.

        `apart` names classes that are scored by themselves, as `find` takes them.
        """
        none = self.name_embeddings[:0]
        if prompts is None:
            families = enumerate(self._children_by_key.get(name_key(name), ()) for name in self.names)
            narrower = tuple((parent, child) for parent, own in families for child in own if child != parent)
            return Prompts(self.names, tuple((class_id,) for class_id in range(len(self.names))), none, narrower)
        names = tuple(prompts)
        separate = {self._class_by_key.get(name_key(word), -1) for word in apart}
        classes = tuple(self.find(name, separate) for name in names)
        new = [name for name, found in zip(names, classes, strict=True) if not found]
        if not new:
            return Prompts(names, classes, none)
        if encode is None:
            hint = suggest(new[0], self.names) or f" Prompt with {', '.join(self.names)}, or train uav-ovd.yaml."
            raise ArgumentError(f"'{new[0]}' is not a class of this closed-set model.{hint}")
        if len(new) > MAX_NEW_WORDS:
            raise ArgumentError(f"{len(new)} prompts are new to the model; the limit is {MAX_NEW_WORDS}. Use fewer.")
        return Prompts(names, classes, encode(new))


def with_synonyms(encode: Encode) -> Encode:
    """An encoder for new words, which extends each by the synonyms that the package ships for it."""

    def extended(words: Sequence[str]) -> Tensor:
        return Vocabulary.build(words, encode, {word: shipped_synonyms(word) for word in words}, extend=True).embeddings

    return extended


def sample_classes(present: Tensor, slots: int) -> Tensor:
    """Choose the classes that each training image is prompted with: all its own, then random negatives, shuffled.

    `present` is (B, C) bool. Returns (B, S) class ids, where S exceeds `slots` only if an image has more classes.
    """
    count = min(max(slots, int(present.sum(1).max())), present.shape[1])
    chosen = (torch.rand(present.shape, device=present.device) + present).topk(count).indices
    return chosen.take_along_dim(torch.rand(chosen.shape, device=present.device).argsort(), dim=1)
