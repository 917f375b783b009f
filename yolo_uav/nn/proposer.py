"""A head that finds objects of any kind, for CLIP to name.

As in OLN (Kim et al. 2022) its score is how well a box fits, and not what is in it. It learns from the labelled
objects and from the shapes of `data.shapes`. Unlike OLN it has all of the background as negatives, which ranked unseen
objects better. Shapes are those of `detector`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from yolo_uav.nn.boxes import refine, to_xyxy
from yolo_uav.nn.detector import anchors_of, best_objects
from yolo_uav.nn.heads import PRIOR_LOGIT, box_head
from yolo_uav.nn.layers import tokens_of
from yolo_uav.nn.losses import cross_entropy, dense_losses
from yolo_uav.nn.pyramid import Pyramid
from yolo_uav.nn.targets import Targets
from yolo_uav.records import PROPOSER_EVERY, Detections

WIDTH = 64


class Proposer(nn.Module):
    def __init__(self, channels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        self.strides, self.pyramid = strides, Pyramid(channels, strides, WIDTH, depth=1)
        self.boxes, self.fit = box_head(WIDTH), nn.Linear(WIDTH, 1, bias=False)

    def forward(self, trunk_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Every cell's logit (B, A, 1), its box (B, A, 4) and its anchor (A, 4), both as centre and size."""
        maps = self.pyramid(trunk_maps)
        cells, anchors = torch.cat([tokens_of(x) for x in maps], dim=1), anchors_of(maps, self.strides)
        return self.fit(cells).float() + PRIOR_LOGIT, refine(anchors, self.boxes(cells)), anchors

    def losses(self, trunk_maps: Sequence[Tensor], targets: Targets, side_px: int) -> dict[str, Tensor]:
        rows = slice(None, None, PROPOSER_EVERY)
        logits, boxes, anchors = self([x[rows] for x in trunk_maps])
        return dense_losses(logits, boxes, anchors, targets.as_objects(rows), side_px, self.strides, cross_entropy)

    def detect(self, trunk_maps: Sequence[Tensor], pixels: int) -> list[Detections]:
        """The best cells of each image, as the candidates of one class."""
        logits, boxes, _ = self(trunk_maps)
        return best_objects(to_xyxy(boxes), logits, pixels)
