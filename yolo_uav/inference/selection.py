"""Choosing which of a detector's candidates to report."""

from dataclasses import dataclass

import torch
from torch import Tensor

from yolo_uav.nn.boxes import nms, pair_ious
from yolo_uav.records import Detections

CLEAR_CHILD = 0.25
"""A parent gives way to a child that scores more than this, or more than itself."""


@dataclass(frozen=True)
class Selection:
    """All fields but the last are Ultralytics' arguments of the same names."""

    conf: float
    iou: float
    max_det: int
    agnostic_nms: bool = False
    classes: tuple[int, ...] | None = None
    narrower: tuple[tuple[int, int], ...] = ()
    """As in `Prompts`."""

    def __call__(self, detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        """Return rows of (x1, y1, x2, y2, confidence, class) inside an image of `size_wh`, best first."""
        return self.of(self.inside(detections, size_wh), detections.class_scores)

    @staticmethod
    def inside(detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        return detections.boxes_xyxy.clamp(min=0).minimum(detections.boxes_xyxy.new_tensor(size_wh * 2))

    def of(self, boxes: Tensor, scores: Tensor, extra: Tensor | None = None) -> Tensor:
        """Each prompt is judged by itself, so one box can answer two of them unless `agnostic_nms` is set.

        A box's `extra` columns follow its class, and stay with its row through tiling.
        """
        wanted = (scores > self.conf) & (boxes[:, 2:] > boxes[:, :2]).all(1, keepdim=True)
        if self.classes is not None:
            wanted &= torch.isin(torch.arange(scores.shape[1]), torch.tensor(self.classes)).to(scores.device)
        rows, class_ids = wanted.nonzero(as_tuple=True)
        found = torch.column_stack(
            [boxes[rows], scores[rows, class_ids], class_ids, *([] if extra is None else [extra[rows]])]
        )
        if self.narrower:
            found = self._without_parents(found[nms(found[:, :4], found[:, 4], self.iou, class_ids)])
        return found[nms(found[:, :4], found[:, 4], self.iou, self.rivals(found))]

    def _without_parents(self, found: Tensor) -> Tensor:
        kept = torch.ones_like(found[:, 0], dtype=torch.bool)
        for parent, child in self.narrower:
            is_parent, children = found[:, 5] == parent, found[found[:, 5] == child]
            parents = found[is_parent]
            same = pair_ious(parents[:, :4], children[:, :4]) > self.iou
            kept[is_parent] &= ~(same & (children[:, 4] > parents[:, 4:5].clamp(max=CLEAR_CHILD))).any(1)
        return found[kept]

    def settled(self, rows: Tensor) -> Tensor:
        """The last word on a whole image's rows."""
        return rows

    def rivals(self, found: Tensor) -> Tensor:
        """A group for each row; only rows of one group can be the same object."""
        return found[:, 5].long() * (not self.agnostic_nms)
