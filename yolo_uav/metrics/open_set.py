"""Open-set scores at IoU 0.5, as OpenDet (Han et al. 2022) defines them. The unknown class is the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata

from yolo_uav.metrics.detection import Rows, coco_scores, mean, not_ignored
from yolo_uav.nn.boxes import iou
from yolo_uav.records import EVERY_CLASS, UNKNOWN, Sample

OSE_CONFIDENCE = 0.05
"""OpenDet keeps no fainter box."""
WI_RECALL = 0.8


@dataclass(frozen=True, eq=False)
class OpenSetScores:
    figures: dict[str, float]
    known: NDArray[np.float32]
    """The unknown score of each known object that some box found,"""
    unknown: NDArray[np.float32]
    """and of each unknown one."""

    def table(self) -> str:
        lines = [f"{name:>22}{value:11.{0 if name == 'A-OSE' else 3}f}" for name, value in self.figures.items()]
        found = f"The last two rank the {len(self.known)} known and {len(self.unknown)} unknown objects that got a box."
        return "\n".join([f"{'Open set':>22}", *lines, found])


def with_unknown(samples: Sequence[Sample], held_out: Sequence[int]) -> list[Sample]:
    """The samples with one more class, to which the objects of `held_out` now belong."""
    names, last = (*samples[0].names, UNKNOWN), len(samples[0].names)
    numbers = np.array([*(last if number in held_out else number for number in range(last)), EVERY_CLASS])
    return [
        replace(
            sample,
            names=names,
            labelled=sample.labelled | ({last} if sample.labelled >= set(held_out) else set()),
            class_ids=numbers[sample.class_ids],
            ignored_class_ids=numbers[sample.ignored_class_ids],
        )
        for sample in samples
    ]


def open_set_scores(samples: Sequence[Sample], predictions: Sequence[Rows]) -> OpenSetScores:
    """Each row has its unknown score after its class, and rows are best first."""
    last = len(samples[0].names) - 1
    coco = coco_scores(samples, [rows[:, :6] for rows in predictions])
    objects, verdicts = [], []
    for sample, rows in zip(samples, predictions, strict=True):
        if len(rows):
            on = _overlaps(sample, rows) >= 0.5
            objects.append(np.column_stack([sample.class_ids == last, rows[on.argmax(1), 6]])[on.any(1)])
        verdicts.append(
            _verdicts(sample, not_ignored(sample, rows[(rows[:, 5] != last) & (rows[:, 4] > OSE_CONFIDENCE), :6]))
        )
    is_unknown, scores = np.concatenate([np.zeros((0, 2)), *objects]).T
    known, unknown = (scores[is_unknown == side].astype(np.float32) for side in (0, 1))
    boxes = np.concatenate(verdicts)
    figures = {
        "known AP50": mean(coco.ap[0, :last]),
        "unknown AP50": float(coco.ap[0, last]),
        "unknown recall": float(coco.recall50[last]),
        "A-OSE": float(boxes[:, 3].sum()),
        "wilderness impact": _wilderness_impact(boxes, np.concatenate([s.class_ids for s in samples]), last),
        "AUROC": auroc(known, unknown),
        "FPR95": fpr95(known, unknown),
    }
    return OpenSetScores(figures, known, unknown)


def auroc(known: NDArray[np.float32], unknown: NDArray[np.float32]) -> float:
    """The chance that an unknown object scores higher than a known one, ties counting half."""
    if not len(known) or not len(unknown):
        return float("nan")
    ranks = rankdata(np.concatenate([unknown, known]))[: len(unknown)]
    return float((ranks.mean() - (len(unknown) + 1) / 2) / len(known))


def fpr95(known: NDArray[np.float32], unknown: NDArray[np.float32]) -> float:
    """The share of unknown objects that pass for known where 95% of the known ones do."""
    if not len(known) or not len(unknown):
        return float("nan")
    return float((unknown <= np.quantile(known, 0.95, method="inverted_cdf")).mean())


def _overlaps(sample: Sample, rows: Rows) -> NDArray[np.float32]:
    """(objects, rows)"""
    return np.asarray(iou(torch.from_numpy(sample.boxes_xyxy[:, None]), torch.from_numpy(rows[:, :4])))


def _verdicts(sample: Sample, rows: Rows) -> NDArray[np.float64]:
    """For boxes of known classes: confidence, class, whether it is right, and whether it is on an unknown object."""
    overlaps, right = _overlaps(sample, rows), np.zeros(len(rows))
    own = (overlaps >= 0.5) & (sample.class_ids[:, None] == rows[:, 5])
    if own.any():
        right[own.argmax(1)[own.any(1)]] = 1
    on_unknown = (overlaps[sample.class_ids == len(sample.names) - 1] >= 0.5).any(0)
    return np.column_stack([rows[:, 4:6], right, on_unknown & (right == 0)])


def _wilderness_impact(boxes: NDArray[np.float64], class_ids: NDArray[np.int64], last: int) -> float:
    """Errors on unknown objects to a hundred boxes, with each class cut where its recall is nearest to `WI_RECALL`."""
    errors = total = 0
    for class_id in np.setdiff1d(class_ids, [last]):
        own = boxes[boxes[:, 1] == class_id]
        if len(own := own[np.argsort(-own[:, 0], kind="stable")]):
            cut = int(np.abs(own[:, 2].cumsum() / (class_ids == class_id).sum() - WI_RECALL).argmin()) + 1
            errors, total = errors + int(own[:cut, 3].sum()), total + cut
    return 100 * errors / total if total else float("nan")
