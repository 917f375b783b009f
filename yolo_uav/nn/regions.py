"""What UAV-OVD and uav-yolo share: one head that scores regions against the text, and the proposer.

Shapes are those of `detector`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from yolo_uav.nn.config import RegionConfig
from yolo_uav.nn.detector import Candidates, Detector
from yolo_uav.nn.heads import LinearHead
from yolo_uav.nn.layers import cast_weights, fold
from yolo_uav.nn.proposer import Proposer
from yolo_uav.nn.targets import Targets
from yolo_uav.records import Detections


class RegionDetector(Detector):
    """Our own families, which propose regions and score them against the text with one head."""

    config: RegionConfig
    scores: LinearHead

    def _add_proposer(self, channels: Sequence[int], strides: Sequence[int]) -> None:
        if self.config.naming_encoder:
            self.proposer = Proposer(channels, strides)

    def _proposer_loss(self, trunk_maps: Sequence[Tensor], targets: Targets, side_px: int) -> dict[str, Tensor]:
        if not self.config.naming_encoder:
            return {}
        terms = self.weighted(self.proposer.losses(trunk_maps, targets, side_px))
        return {"object": torch.stack(list(terms.values())).sum()}

    def find_objects(self, images: Tensor) -> list[Detections]:
        return self.proposer.detect(self.trunk(images), images.shape[2] * images.shape[3])

    def objects_in(self, encoded: Any, pixels: int) -> list[Detections]:
        return self.proposer.detect(encoded.trunk_maps, pixels) if self.config.naming_encoder else []

    @abstractmethod
    def propose(self, encoded: Any, trained: Tensor, faint: bool) -> tuple[Tensor, Tensor]:
        """Regions (B, K, W) and their boxes as x1, y1, x2, y2, for the trained classes (C, E)."""

    @abstractmethod
    def propose_new(self, encoded: Any, trained: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        """Regions (B, G, K, W) and their boxes, for each new word (G, E) by itself."""

    def class_keys(self) -> list[str]:
        return [key for key in self.state_dict() if key.endswith("projection")]

    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        fold(self)
        cast_weights(self, dtype)

    def find_trained(self, encoded: Any, trained: Tensor, faint: bool) -> Candidates:
        regions, boxes = self.propose(encoded, trained, faint)
        scores = self.scores(regions, trained).sigmoid()
        return Candidates(boxes, scores, scores.amax(-1), regions)

    def find_new(self, encoded: Any, trained: Tensor, new: Tensor, faint: bool) -> list[Candidates]:
        regions, boxes = self.propose_new(encoded, trained, new)
        own = self.scores(regions, new[:, None]).sigmoid()
        objectness = self.scores(regions, trained).sigmoid().amax(-1).maximum(own[..., 0])
        return [
            Candidates(*word) for word in zip(*(x.unbind(1) for x in (boxes, own, objectness, regions)), strict=True)
        ]
