"""COCO-style average precision, computed by hotcoco.

Shapes: T IoU thresholds from 0.5 to 0.95, R recall steps from 0 to 1, C classes. NaN marks a class with no objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np
import torch
from numpy.typing import NDArray

from yolo_uav.nn.boxes import area, intersection, iou
from yolo_uav.records import Sample

SIZES = ("small", "medium", "large")
ANY_SIZE = {"area_rng": [[0, 1e18]], "area_rng_lbl": ["all"]}
RECALL_BOXES = 100
BATCH_IMAGES = 32
Records = list[dict[str, Any]]
Tables = dict[str, NDArray[np.float64]]
"""COCO's `precision` (T, R, C, sizes, caps) and `recall` (T, C, sizes, caps)."""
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
    tables = _evaluate(samples, predictions, max_dets=[RECALL_BOXES, no_cap(predictions)])
    precision, recall = tables["precision"], tables["recall"]
    by_size = {size: mean(precision[..., index, -1]) for index, size in enumerate(SIZES, start=1)}
    return CocoScores(precision[..., 0, -1], by_size, recall[0, :, 0, 0])


def hits(samples: Sequence[Sample], predictions: Sequence[Rows]) -> NDArray[np.float32]:
    """Rows of (whether it found an object at IoU 0.5, confidence, class), for each prediction that is not ignored."""
    rows = [np.zeros((0, 3), np.float32)]
    for images, truth, found in _in_batches(samples, predictions):
        dataset = hotcoco.COCO({"images": images, "annotations": truth, "categories": categories(samples)})
        evaluation = hotcoco.COCOeval(dataset, dataset.load_res(found), "bbox")
        evaluation.params = coco_params(samples, iou_thrs=[0.5], max_dets=[len(found) + 1], **ANY_SIZE)
        evaluation.evaluate()
        for cell in filter(None, evaluation.eval_imgs):
            if count := len(cell["dtScores"]):
                columns = np.array(cell["dtMatches"][0]) > 0, cell["dtScores"], [cell["category_id"]] * count
                rows.append(np.column_stack(columns)[np.logical_not(cell["dtIgnore"][0])].astype(np.float32))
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
    precision = _envelope(samples, predictions, thresholds, recalls.tolist())
    ap = np.full((len(thresholds), len(counts)), np.nan)
    for class_id in counts.nonzero()[0]:
        ap[:, class_id] = precision[:, recalls.searchsorted(middles[class_id]), class_id].mean(axis=1)
    return ap


def eleven_point_ap(
    samples: Sequence[Sample], predictions: Sequence[Rows], thresholds: list[float]
) -> NDArray[np.float64]:
    """(len(thresholds), C): the mean of the precision envelope at recalls of 0, 0.1 and so on, as in VOC2007."""
    return np.asarray(_envelope(samples, predictions, thresholds, [step / 10 for step in range(11)]).mean(axis=1))


def _envelope(
    samples: Sequence[Sample], predictions: Sequence[Rows], thresholds: list[float], recalls: list[float]
) -> NDArray[np.float64]:
    """(len(thresholds), len(recalls), C): the best precision at each recall or more."""
    settings = {"iou_thrs": thresholds, "rec_thrs": recalls, "max_dets": [no_cap(predictions)]}
    return _evaluate(samples, predictions, **settings, **ANY_SIZE)["precision"][..., 0, 0]


def no_cap(predictions: Sequence[Rows]) -> int:
    return max(RECALL_BOXES + 1, *map(len, predictions))


def _evaluate(samples: Sequence[Sample], predictions: Sequence[Rows], **settings: Any) -> Tables:
    """COCO's evaluation, with `settings` in place of its parameters."""
    stream = hotcoco.StreamingEval(categories(samples), params=coco_params(samples, **settings))
    for batch in _in_batches(samples, predictions):
        stream.update(*batch)
    return finished(stream)


def finished(stream: hotcoco.StreamingEval) -> Tables:
    evaluation = stream.finalize()
    evaluation.accumulate()
    tables = evaluation.eval or {}
    return {key: np.where(tables[key] < 0, np.nan, tables[key]) for key in ("precision", "recall")}


def coco_params(samples: Sequence[Sample], **settings: Any) -> hotcoco.Params:
    params = hotcoco.Params()
    for name, value in {"cat_ids": list(range(len(samples[0].names))), **settings}.items():
        setattr(params, name, value)
    return params


def categories(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    return [{"id": class_id, "name": name} for class_id, name in enumerate(samples[0].names)]


def _in_batches(samples: Sequence[Sample], predictions: Sequence[Rows]) -> Iterator[tuple[Records, Records, Any]]:
    """COCO's images, annotations and results, a few images at a time: as records, a box takes hundreds of bytes."""
    for start in range(0, len(samples), BATCH_IMAGES):
        numbers = range(start, min(start + BATCH_IMAGES, len(samples)))
        rows = np.concatenate([predictions[image] for image in numbers]).astype(np.float64)
        owners = np.repeat(numbers, [len(predictions[image]) for image in numbers])
        images = [{"id": n, "width": samples[n].size_wh[0], "height": samples[n].size_wh[1]} for n in numbers]
        yield images, coco_annotations(samples, numbers), np.column_stack([owners, _xywh(rows[:, :4]), rows[:, 4:]])


def coco_annotations(samples: Sequence[Sample], numbers: range) -> Records:
    """The labels of some of `samples`, with each image's and each class's number as its id."""
    truth = np.concatenate([_truth_rows(image, samples[image]) for image in numbers])
    labels = zip(truth[:, :3].astype(int).tolist(), _xywh(truth[:, 3:]).tolist(), strict=True)
    return [
        {"id": n, "image_id": image, "category_id": c, "iscrowd": crowd, "bbox": box, "area": box[2] * box[3]}
        for n, ((image, c, crowd), box) in enumerate(labels, start=1)
    ]


def not_ignored(sample: Sample, rows: Rows) -> Rows:
    """The rows that are on an object, or else not half inside a region that hides their class."""
    boxes, truth = torch.from_numpy(rows[:, None, :4]), torch.from_numpy(_truth_rows(0, sample))
    crowd, own_class = truth[:, 2] > 0, torch.from_numpy(rows[:, 5:]) == truth[:, 1]
    hidden = (crowd & own_class & (intersection(boxes, truth[:, 3:]) >= area(boxes) / 2)).any(1)
    return rows[(~hidden | (~crowd & (iou(boxes, truth[:, 3:]) >= 0.5)).any(1)).numpy()]


def mean(values: NDArray[np.float64]) -> float:
    """The mean over the classes that have objects; NaN if none has."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else float("nan")


def _truth_rows(image: int, sample: Sample) -> NDArray[np.float64]:
    """Rows of (image, class, is crowd, x1, y1, x2, y2). A class that was not labelled has a crowd over the image."""
    classes = np.arange(len(sample.names))
    regions, hidden = sample.ignored_classes.nonzero()
    unlabelled = np.setdiff1d(classes, list(sample.labelled))
    class_ids = np.concatenate([sample.class_ids, hidden, unlabelled])
    everywhere = np.tile([0, 0, *sample.size_wh], (len(unlabelled), 1))
    boxes = np.concatenate([sample.boxes_xyxy, sample.ignored_xyxy[regions], everywhere])
    is_crowd = np.arange(len(boxes)) >= len(sample.class_ids)
    return np.column_stack([np.full(len(boxes), image), class_ids, is_crowd, boxes]).astype(np.float64)


def _xywh(boxes_xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
