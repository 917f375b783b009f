"""What every family of detectors shares: a vocabulary, and the way from regions and prompts to `Detections`.

A prompt's result never depends on the other prompts. The trained classes always share one set of regions, whichever of
them were asked for, and each new word gets a set of its own.

Shapes: B images, A cells of the feature maps, K regions, C trained classes, G new words, S prompt slots, E text width,
W width.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.backbone import Trunk
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.heads import LinearHead
from yolo_uav.nn.targets import Targets
from yolo_uav.records import Detections
from yolo_uav.text.vocabulary import Prompts, Vocabulary, sample_classes

ANCHOR_STRIDES = 4
"""A cell's first guess is a square this many strides wide."""
CLASSES_PER_REGION = 2
"""Of all pairs of a region and a trained class, prompted or not, only the best this many times the regions score."""


class Detector(nn.Module, ABC):
    """Takes (B, 3, height, width) RGB in [0, 1], with sides that are multiples of `stride`."""

    stride = 32
    trunk: Trunk
    scores: LinearHead

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary

    @property
    def names(self) -> dict[int, str]:
        return dict(enumerate(self.vocabulary.names))

    @abstractmethod
    def frozen_stages(self, planned_steps: int) -> int:
        """How many of a pretrained trunk's stages a run of that length should leave as they are."""

    @abstractmethod
    def encode(self, images: Tensor) -> Any:
        """Compute all that does not depend on the prompts, for the two methods that propose."""

    @abstractmethod
    def propose(self, encoded: Any, trained: Tensor) -> tuple[Tensor, Tensor]:
        """Regions (B, K, W) and their boxes as x1, y1, x2, y2, for the trained classes (C, E)."""

    @abstractmethod
    def propose_new(self, encoded: Any, trained: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        """Regions (B, G, K, W) and their boxes, for each new word (G, E) by itself."""

    @abstractmethod
    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The weighted loss terms, for targets whose classes index each image's `text` (B, S, E)."""

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Return the weighted loss terms of a training batch."""
        slot_classes = sample_classes(targets.present, self.config.prompt_slots)
        return self.losses(images, self.vocabulary.draw(slot_classes), targets.in_slots(slot_classes))

    def detect(self, images: Tensor, prompts: Prompts, embeddings: bool = False) -> list[Detections]:
        """Return each image's candidates."""
        encoded = self.encode(images)
        trained, new = self.vocabulary.embeddings.to(images.device), prompts.new_embeddings.to(images.device)
        parts = []
        if any(prompts.classes):
            regions, boxes = self.propose(encoded, trained)
            scores = self.scores(regions, trained).sigmoid()
            parts.append([boxes, _trained_columns(scores, prompts), scores.amax(-1), regions])
        if len(new):
            regions, boxes = self.propose_new(encoded, trained, new)
            own = self.scores(regions, new[:, None]).sigmoid()
            objectness = self.scores(regions, trained).sigmoid().amax(-1).maximum(own[..., 0])
            scores = own * _new_columns(prompts).to(own.device)[:, None]
            parts.append([x.flatten(1, 2) for x in (boxes, scores, objectness, regions)])
        boxes, scores, objectness, regions = (torch.cat(x, dim=1) for x in zip(*parts, strict=True))
        return [
            Detections(boxes[i], scores[i], objectness[i], regions[i].float() if embeddings else None)
            for i in range(len(images))
        ]


def anchors_of(maps: Sequence[Tensor], strides: Sequence[int]) -> Tensor:
    """(A, 4): each cell's first guess as centre and size in pixels, in the order of the maps' tokens."""
    anchors = []
    for stride, x in zip(strides, maps, strict=True):
        centres_yx = torch.cartesian_prod(*(torch.arange(n, device=x.device) + 0.5 for n in x.shape[2:]))
        anchors.append(F.pad(centres_yx.flip(1), (0, 2), value=ANCHOR_STRIDES) * stride)
    return torch.cat(anchors)


def best_cells(cells: Tensor, anchors_cxcywh: Tensor, similarity: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best `cells` (B, A, W) for each row of `similarity` (B, G, A), and their anchors: (B, G, K, ...)."""
    chosen = similarity.topk(min(count, similarity.shape[-1])).indices
    return cells[torch.arange(len(chosen), device=chosen.device)[:, None, None], chosen], anchors_cxcywh[chosen]


def _trained_columns(scores: Tensor, prompts: Prompts) -> Tensor:
    """(B, K, C) scores as a column for each prompt, which for a parent is the best of its children."""
    best = scores.flatten(1).topk(min(CLASSES_PER_REGION, scores.shape[2]) * scores.shape[1]).values
    kept, zeros = scores * (scores >= best[:, -1:, None]), scores.new_zeros(scores.shape[:2])
    return torch.stack([kept[..., list(found)].amax(-1) if found else zeros for found in prompts.classes], dim=-1)


def _new_columns(prompts: Prompts) -> Tensor:
    """(G, prompts) bool: where each new word stands among the prompts."""
    places = torch.tensor([place for place, found in enumerate(prompts.classes) if not found])
    return F.one_hot(places, len(prompts.names)).bool()
