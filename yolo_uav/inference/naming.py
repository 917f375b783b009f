"""How well each new word names each box, from CLIP's embeddings and from what the detector knows of the box.

Shapes: N boxes, G new words, R rivals, C trained classes, E embedding width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from yolo_uav.text.clip import TextEncoder
from yolo_uav.text.rivals import RIVALS, competing
from yolo_uav.text.vocabulary import with_synonyms

LOGIT_SCALE = 100.0
"""CLIP's own."""
OBJECTNESS_POWER, PROBABILITY_POWER = 0.75, 0.5
"""A score is the product of a box's objectness and the word's probability, each to its power. The ratio of the two
sets the ranking, and their size what the default `conf` lets through."""
KIN_SCALE, KIN_COSINE = 100.0, 0.93
"""A word is as likely as not to mean a trained class if its text is this close to the class's name, and it fits the
crop as well as that name does."""


@dataclass(frozen=True, eq=False)
class Naming:
    words: Tensor
    """(G, E) unit vectors, as are the next two."""
    rivals: Tensor
    trained: Tensor
    competes: Tensor
    """(G, R) bool"""

    @classmethod
    def of(cls, words: Sequence[str], trained: Sequence[str], encoder: TextEncoder) -> Self:
        extended = F.normalize(with_synonyms(encoder)(words), dim=-1)
        competes = torch.tensor([competing(word) for word in words])
        return cls(extended, encoder.at_once(RIVALS), encoder.at_once(trained), competes)

    def __call__(self, crops: Tensor, objectness: Tensor, class_ids: Tensor) -> Tensor:
        """(N, G) scores. A box of a trained class has its confidence as `objectness`; any other has class -1."""
        fit = LOGIT_SCALE * crops @ self.words.T
        rivals = (LOGIT_SCALE * crops @ self.rivals.T).double().exp()  # float32 ends at exp(88).
        among_rivals = (fit - (rivals @ self.competes.T.double()).log().float()).sigmoid()
        names = self.trained[class_ids]
        own_fit = LOGIT_SCALE * (crops * names).sum(-1, keepdim=True)
        means_class = (fit - own_fit + KIN_SCALE * (names @ self.words.T - KIN_COSINE)).sigmoid()
        probability = among_rivals.lerp(means_class, (objectness * (class_ids >= 0))[:, None])
        return objectness[:, None] ** OBJECTNESS_POWER * probability**PROBABILITY_POWER


def least_objectness(conf: float) -> float:
    """A box of no more objectness than this cannot score over `conf` for any word."""
    return float(conf ** (1 / OBJECTNESS_POWER))
