"""From an image and sentences to masks.

A small object's class is often in doubt, and a sentence is evidence too: who says "the van" has seen exactly one. So
classes and meanings are drawn many times, each draw is weighed by how well the sentence suits it, and the answer is the
set of objects with the highest expected IoU.

Shapes: N objects, D draws, C classes, P pixels to a close-up's side.
"""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from yolo_uav.data.masks import Patch, patch_of
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.runtime import Runtime
from yolo_uav.language.referring.closeups import closeup, extents, relative_sizes, squares_around
from yolo_uav.language.referring.meaning import Layout, Meanings, meant, spelt_out
from yolo_uav.language.referring.network import Referrer
from yolo_uav.nn.layers import fold

FAINTEST, CLEAR = 0.03, 0.3
"""The finder's scores: of a box that is examined, and of one that others' sizes are measured against."""
TEMPERATURE = 1.7
"""The classes' odds are too sure on new scenes. This and `FAINTEST` were chosen on renders of another seed."""
MOST_OBJECTS = 2000
CLOSEUPS_AT_ONCE = 128
SAME_OBJECT = 0.6
"""Two masks that share this much of the smaller are of one object."""
DRAWS = 1024
NUMBER_FIT = ((0.0, 1.0, 0.15), (0.0, 0.15, 1.0))
"""How well a singular and a plural suit no object, one, and several."""


@dataclass(frozen=True, eq=False)
class Objects:
    layout: Layout
    chances: Tensor
    """(N, C + 1), with the background last."""
    patches: list[Patch]


class Answer(NamedTuple):
    patches: list[Patch]
    confidence: float
    """The chance that anything in the image fits the sentence."""


class Answerer:
    """Works on a copy of the network. `args.conf` is the least confidence that gets a mask."""

    def __init__(self, network: Referrer, args: Any, hardware: Hardware) -> None:
        self.hardware, self.runtime = hardware, Runtime(network.finder, hardware)
        self.network = deepcopy(network, {id(network.finder): None}).eval()  # The runtime has its own finder.
        fold(self.network.examiner)
        hardware.place(self.network.requires_grad_(False))
        self._follow(args)

    def with_args(self, args: Any) -> Self:
        """Another one, which shares this one's network."""
        other = copy(self)
        other._follow(args)
        return other

    def _follow(self, args: Any) -> None:
        self.conf, finding = args.conf, copy(args)
        finding.conf, finding.iou, finding.max_det = FAINTEST, self.network.config.iou, min(args.max_det, MOST_OBJECTS)
        self.pipeline = self.runtime.pipeline(self.runtime.network.resolve(None), self.network.scaling, finding)

    def read(self, sentences: Sequence[str]) -> list[Meanings]:
        parsed = self.network.parse(sentences)
        return [{slot: logits[place].softmax(0) for slot, logits in parsed.items()} for place in range(len(sentences))]

    def reading(self, meaning: Meanings) -> str:
        return spelt_out({slot: own[int(meaning[slot].argmax())] for slot, own in self.network.parser.slots.items()})

    def objects(self, image: NDArray[np.uint8]) -> Objects | None:
        rows = self.pipeline(image)
        if not len(rows):
            return None
        boxes, scores = rows[:, :4].numpy(), rows[:, 4]
        squares, sizes = squares_around(boxes), relative_sizes(boxes, boxes[scores.numpy() > CLEAR], len(image))
        blocks = [slice(start, start + CLOSEUPS_AT_ONCE) for start in range(0, len(boxes), CLOSEUPS_AT_ONCE)]
        logits, masks = map(torch.cat, zip(*(self._examine(image, boxes[b], sizes[b]) for b in blocks), strict=True))
        logits[:, -1] -= scores.logit(1e-4)
        chances = (logits / TEMPERATURE).softmax(1)
        corners = np.tile(squares[:, :2], 2) + squares[:, 2:] * (-0.5, -0.5, 0.5, 0.5)
        patches = [patch_of(*pair, image.shape[1::-1]) for pair in zip(masks.numpy(), corners, strict=True)]
        kept = _distinct(patches, chances[:, -1].argsort(stable=True).tolist(), image.shape[:2])
        return (
            Objects(Layout.of(image, boxes[kept]), chances[kept], [patches[place] for place in kept]) if kept else None
        )

    def _examine(self, image: NDArray[np.uint8], boxes: NDArray[Any], sizes: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """Each close-up is seen as it is and mirrored."""
        pixels = np.stack([closeup(image, square, self.network.config.closeup_px) for square in squares_around(boxes)])
        closeups = self.hardware.network_input(torch.from_numpy(pixels))
        hints = [torch.from_numpy(part).to(closeups.device) for part in (extents(boxes), sizes)]
        with self.hardware.autocast():
            (names, masks), (others, mirrored) = (
                self.network.examiner(x, *hints) for x in (closeups, closeups.flip(3))
            )
        return (names + others).cpu() / 2, (masks + mirrored.flip(2)).cpu() / 2

    def answers(self, objects: Objects | None, meanings: Sequence[Meanings]) -> list[Answer]:
        """An answer depends on neither the other sentences nor the other images."""
        if objects is None:
            return [Answer([], 0.0) for _ in meanings]
        classes = torch.multinomial(objects.chances, DRAWS, True, generator=torch.Generator().manual_seed(0)).T
        return [self._answer(objects, classes, meaning) for meaning in meanings]

    def _answer(self, objects: Objects, classes: Tensor, meaning: Meanings) -> Answer:
        generator = torch.Generator().manual_seed(1)
        drawn = {
            slot: F.one_hot(torch.multinomial(chances, DRAWS, True, generator=generator), len(chances)).float()
            for slot, chances in meaning.items()
        }
        members, anchors = meant(drawn, objects.layout, classes, self.network.members)
        counts, fit = members.sum(1).ceil().clamp(max=2).long(), torch.tensor(NUMBER_FIT)
        confidence = float((counts > 0).float().mean())
        if confidence <= self.conf:
            return Answer([], confidence)
        weights = (meaning["number"] @ fit)[counts] * fit[0, anchors.sum(1).clamp(1, 2).long()]
        order = (weights @ members).argsort(descending=True, stable=True)
        areas = torch.tensor([float(np.count_nonzero(patch.pixels)) for patch in objects.patches])[order]
        shared = (members[:, order] * areas).cumsum(1)
        expected = weights @ (shared / (areas.cumsum(0) + shared[:, -1:] - shared))
        return Answer([objects.patches[place] for place in order[: int(expected.argmax()) + 1]], confidence)


def _distinct(patches: Sequence[Patch], best_first: Sequence[int], size_hw: tuple[int, ...]) -> list[int]:
    """Those that have pixels, and are not mostly what a better one has taken."""
    taken, kept = np.zeros(size_hw, np.uint8), []
    for place in best_first:
        pixels, window = patches[place].pixels, patches[place].window
        if np.count_nonzero(taken[window] & pixels) < SAME_OBJECT * np.count_nonzero(pixels):
            taken[window] |= pixels
            kept.append(place)
    return kept
