"""`unknown=True`: every object is either of a prompted class or unknown, and never both.

Overlapping candidates are first gathered into objects. Each object is judged once, by the candidate in it that is most
like a trained class, and its verdict holds for all its boxes. So background becomes an unknown only as far as the
network takes it for an object, and a known object's weaker boxes do not become unknowns beside it.

Shapes: N candidates, P prompts, C trained classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from yolo_uav.inference.novelty import SCORES, Calibration, Evidence, Limit
from yolo_uav.inference.selection import CLEAR_CHILD, Selection
from yolo_uav.nn.boxes import area, intersection, nms, pair_ious
from yolo_uav.records import Detections

SAME_IOU = 0.5
PART_SHARE, PART_IOU = 0.8, 0.25
"""A box is of the same object too if so much of the smaller lies in the larger, and it is not far smaller."""
CHUNK = 256


@dataclass(frozen=True)
class EvidenceSelection(Selection):
    """Adds a row of class P for each object, and to every row its P class scores and its object's `Evidence`."""

    prompted: tuple[bool, ...] = field(kw_only=True)
    """For each trained class, whether some prompt leads to it."""
    prompts: int = field(kw_only=True)

    def rivals(self, found: Tensor) -> Tensor:
        """Even with `agnostic_nms`, only `settled` decides between an unknown and a name."""
        return torch.where(found[:, 5] == self.prompts, self.prompts, super().rivals(found))

    def __call__(self, detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        assert detections.logits is not None and detections.embeddings is not None
        boxes, scores, logits = self.inside(detections, size_wh), detections.class_scores, detections.logits
        sure = (detections.objectness > self.conf) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        objects = sure.nonzero()[:, 0]
        objects = objects[nms(boxes[objects], detections.objectness[objects], SAME_IOU)]
        best = logits.amax(1)
        witnesses = objects.clone()
        for part in witnesses.split(CHUNK):
            part.copy_(torch.where(pair_ious(boxes[part], boxes) > SAME_IOU, best, -torch.inf).argmax(1))
        objectness = detections.objectness[objects]
        evidence = torch.column_stack([objectness, logits[witnesses], detections.embeddings[witnesses]])

        known = Selection.of(replace(self, classes=None), boxes, scores, scores)
        # The last row of evidence is for a box of no object, which a new word may have found.
        overlaps = F.pad(pair_ious(known[:, :4], boxes[objects]), (0, 1), value=SAME_IOU / 2)
        known = torch.column_stack([known, F.pad(evidence, (0, 0, 0, 1))[overlaps.argmax(1)]])
        own_class = torch.full_like(objectness, self.prompts)
        return torch.cat(
            [known, torch.column_stack([boxes[objects], objectness, own_class, scores[witnesses], evidence])]
        )


@dataclass(frozen=True)
class OpenSelection(EvidenceSelection):
    """Gives rows of (x1, y1, x2, y2, confidence, class, P class scores, unknown score). Class P is `unknown`."""

    score: str = field(kw_only=True)
    calibration: Calibration = field(kw_only=True)
    limit: Limit = field(kw_only=True)
    new_places: tuple[int, ...] = field(kw_only=True)

    def __call__(self, detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        return self.judge(super().__call__(detections, size_wh).cpu())

    def judge(self, found: Tensor) -> Tensor:
        rows = found[:, : 6 + self.prompts].clone()
        evidence = Evidence.unpacked(found[:, 6 + self.prompts :], len(self.prompted))
        novelty = self.limit.share(SCORES[self.score](evidence, self.calibration))
        best, is_object = evidence.logits.max(1), rows[:, 5] == self.prompts
        # An object of a trained class is outside the vocabulary too if no prompt asks for it.
        unasked = is_object & ~torch.tensor(self.prompted)[best.indices]
        novelty = torch.where(unasked, novelty.maximum(0.5 + best.values.sigmoid() / 2), novelty)
        novelty[torch.isin(rows[:, 5], torch.tensor(self.new_places))] = 0
        # What would have been reported under a wrong name is reported as unknown, however faint it is otherwise.
        confidence = ((evidence.objectness * novelty) ** self.limit.power).maximum(rows[:, 6:].amax(1))
        rows[:, 4] = torch.where(is_object, confidence.minimum(evidence.objectness), rows[:, 4])
        kept = (is_object == (novelty > 0.5)) & (rows[:, 4] > self.conf)
        rows = torch.column_stack([rows, novelty])[kept]
        return rows[rows[:, 4].argsort(descending=True, stable=True)]

    def of(self, boxes: Tensor, scores: Tensor, extra: Tensor | None = None) -> Tensor:
        """For the boxes that new words name, which are not unknown."""
        return Selection.of(
            replace(self, classes=None), boxes, scores, F.pad(scores, (0, self.prompts + 1 - scores.shape[1]))
        )

    def settled(self, rows: Tensor) -> Tensor:
        """Where two tiles, or a new word, disagree on an object, an unknown gives way as a parent does to its child."""
        is_unknown = rows[:, 5] == self.prompts
        unknown, named = is_unknown.nonzero()[:, 0], (~is_unknown).nonzero()[:, 0]
        kept = torch.ones_like(is_unknown)
        for first, second, same in _same_objects(rows[:, :4], unknown, named):
            kept[first] = ~(same & (rows[second, 4] > rows[first, 4:5].clamp(max=CLEAR_CHILD))).any(1)
            kept[second] &= ~same[kept[first]].any(0)
        return rows[kept if self.classes is None else kept & torch.isin(rows[:, 5], torch.tensor(self.classes))]


def _same_objects(boxes: Tensor, first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Strip by strip of the image: some of `first`, those of `second` that are near, and which pairs are one object."""
    for part in first[boxes[first, 0].argsort()].split(CHUNK) if len(first) else ():
        near = second[(boxes[second, 2] > boxes[part, 0].min()) & (boxes[second, 0] < boxes[part, 2].max())]
        a, b = boxes[part, None], boxes[near]
        shared = intersection(a, b)
        iou = shared / (area(a) + area(b) - shared)
        yield part, near, (iou > SAME_IOU) | ((iou > PART_IOU) & (shared > PART_SHARE * area(a).minimum(area(b))))
