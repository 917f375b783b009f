"""Choosing which of a detector's candidates to report."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from yolo_uav.records import Detections


@dataclass(frozen=True)
class Selection:
    """The fields are Ultralytics' arguments of the same names."""

    conf: float
    iou: float
    max_det: int
    agnostic_nms: bool = False
    classes: tuple[int, ...] | None = None

    def __call__(self, detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        """Return rows of (x1, y1, x2, y2, confidence, class) inside an image of `size_wh`, best first."""
        scores = detections.class_scores
        return self.of(detections.boxes_xyxy.clamp(min=0).minimum(scores.new_tensor(size_wh * 2)), scores)

    def of(self, boxes: Tensor, scores: Tensor) -> Tensor:
        """Each prompt is judged by itself, so one box can answer two of them unless `agnostic_nms` is set."""
        wanted = (scores > self.conf) & (boxes[:, 2:] > boxes[:, :2]).all(1, keepdim=True)
        if self.classes is not None:
            wanted &= torch.isin(torch.arange(scores.shape[1]), torch.tensor(self.classes)).to(scores.device)
        rows, class_ids = wanted.nonzero(as_tuple=True)
        found = torch.column_stack([boxes[rows], scores[rows, class_ids], class_ids])
        return found[batched_nms(found[:, :4], found[:, 4], self.rivals(found), self.iou)]

    def rivals(self, found: Tensor) -> Tensor:
        """A group for each row; only rows of one group can be the same object."""
        return found[:, 5].long() * (not self.agnostic_nms)
