"""COCO-style average precision, computed by hotcoco.

Shapes: T IoU thresholds from 0.5 to 0.95, R recall steps from 0 to 1, C classes. NaN marks a class with no objects.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from yolo_uav.records import EVERY_CLASS, Sample

SIZES = ("small", "medium", "large")
ANY_SIZE = {"area_rng": [[0, 1e18]], "area_rng_lbl": ["all"]}
RECALL_BOXES = 100
Rows = NDArray[np.float32]
"""One image's predictions: x1, y1, x2, y2, confidence, class."""


@dataclass(frozen=True, eq=False)
class CocoScores:
    precision: NDArray[np.float64]
    """(T, R, C)"""
    ap_by_size: dict[str, float]
    recall50: NDArray[np.float64]
    """(C,) at IoU 0.5, with `RECALL_BOXES` boxes for each class and image."""

    @property
    def ap(self) -> NDArray[np.float64]:
        """(T, C)"""
        return self.precision.mean(axis=1)


def coco_scores(samples: Sequence[Sample], predictions: Sequence[Rows]) -> CocoScores:
    """Score each image's rows of (x1, y1, x2, y2, confidence, class). All count, however many there are.

    Ignored regions are COCO's crowds: a box that matches no object and lies in one is neither right nor wrong.
    """
    tables = _evaluate(samples, predictions, max_dets=[RECALL_BOXES, _no_cap(predictions)]).eval or {}
    precision, recall = (np.where(tables[key] < 0, np.nan, tables[key]) for key in ("precision", "recall"))
    by_size = {size: mean(precision[..., index, -1]) for index, size in enumerate(SIZES, start=1)}
    return CocoScores(precision[..., 0, -1], by_size, recall[0, :, 0, 0])


def hits(samples: Sequence[Sample], predictions: Sequence[Rows]) -> NDArray[np.float64]:
    """Rows of (whether it found an object at IoU 0.5, confidence, class), for each prediction that is not ignored."""
    evaluation = _evaluate(samples, predictions, iou_thrs=[0.5], max_dets=[_no_cap(predictions)], **ANY_SIZE)
    rows = [np.zeros((0, 3))]
    for cell in filter(None, evaluation.eval_imgs):
        if count := len(cell["dtScores"]):
            found = np.column_stack(
                [np.array(cell["dtMatches"][0]) > 0, cell["dtScores"], [cell["category_id"]] * count]
            )
            rows.append(found[np.logical_not(cell["dtIgnore"][0])])
    return np.concatenate(rows)


def all_point_ap(
    samples: Sequence[Sample], predictions: Sequence[Rows], thresholds: list[float]
) -> NDArray[np.float64]:
    """(len(thresholds), C): the exact area under the precision envelope, as in Pascal VOC from 2010 on.

    Recall rises in steps of 1 / objects, so that area is the mean of the envelope at the middle of each step.
    """
    counts = np.bincount(np.concatenate([sample.class_ids for sample in samples]), minlength=len(samples[0].names))
    middles = [(np.arange(count) + 0.5) / max(count, 1) for count in counts]
    recalls = np.unique(np.concatenate(middles))
    settings = {"iou_thrs": thresholds, "rec_thrs": recalls.tolist(), "max_dets": [_no_cap(predictions)]}
    precision = (_evaluate(samples, predictions, **settings, **ANY_SIZE).eval or {})["precision"]
    ap = np.full((len(thresholds), len(counts)), np.nan)
    for class_id in counts.nonzero()[0]:
        ap[:, class_id] = precision[..., class_id, 0, 0][:, recalls.searchsorted(middles[class_id])].mean(axis=1)
    return ap


def _no_cap(predictions: Sequence[Rows]) -> int:
    return max(RECALL_BOXES + 1, *map(len, predictions))


def _evaluate(samples: Sequence[Sample], predictions: Sequence[Rows], **settings: Any) -> hotcoco.COCOeval:
    """COCO's evaluation, with `settings` in place of its parameters."""
    truth = np.concatenate([_truth_rows(image, sample) for image, sample in enumerate(samples)])
    dataset = hotcoco.COCO.from_arrays(
        [{"id": image, "width": s.size_wh[0], "height": s.size_wh[1]} for image, s in enumerate(samples)],
        [{"id": class_id, "name": name} for class_id, name in enumerate(samples[0].names)],
        truth[:, 0].astype(np.int64),
        truth[:, 1].astype(np.int64),
        _xywh(truth[:, 3:]),
        iscrowd=truth[:, 2].astype(bool),
    )
    rows = np.concatenate(predictions).astype(np.float64)
    images = np.repeat(np.arange(len(samples)), [len(found) for found in predictions])
    evaluation = hotcoco.COCOeval(
        dataset, dataset.load_res(np.column_stack([images, _xywh(rows[:, :4]), rows[:, 4:]])), "bbox"
    )
    for name, value in {"cat_ids": list(range(len(samples[0].names))), **settings}.items():
        setattr(evaluation.params, name, value)
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation


def mean(values: NDArray[np.float64]) -> float:
    """The mean over the classes that have objects; NaN if none has."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else float("nan")


def _truth_rows(image: int, sample: Sample) -> NDArray[np.float64]:
    """Rows of (image, class, is crowd, x1, y1, x2, y2). A class that was not labelled has a crowd over the image."""
    classes = np.arange(len(sample.names))
    hides = sample.ignored_class_ids[:, None]
    regions, hidden = ((hides == classes) | (hides == EVERY_CLASS)).nonzero()
    unlabelled = np.setdiff1d(classes, list(sample.labelled))
    class_ids = np.concatenate([sample.class_ids, hidden, unlabelled])
    everywhere = np.tile([0, 0, *sample.size_wh], (len(unlabelled), 1))
    boxes = np.concatenate([sample.boxes_xyxy, sample.ignored_xyxy[regions], everywhere])
    is_crowd = np.arange(len(boxes)) >= len(sample.class_ids)
    return np.column_stack([np.full(len(boxes), image), class_ids, is_crowd, boxes]).astype(np.float64)


def _xywh(boxes_xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
