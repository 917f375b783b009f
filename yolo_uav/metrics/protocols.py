"""The scores that VisDrone's and UAVDT's own toolkits report, which differ from COCO's in several small ways."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from yolo_uav.data.subsets import as_single_class
from yolo_uav.metrics.detection import Rows, all_point_ap, eleven_point_ap, mean
from yolo_uav.records import EVERY_CLASS, Sample

VISDRONE_BOXES = 500
UAVDT_IOU = 0.7
UAVDT_WITHOUT_REGIONS = ("M0209", "M0801")


def visdrone_scores(samples: Sequence[Sample], predictions: Sequence[Rows]) -> dict[str, float]:
    """Score each image's rows, which are best first, as the VisDrone toolkit does.

    The first 500 count, as in a submission. Objects and boxes that lie half or more in ignored regions are deleted. AP
    takes all points, and each class weighs as much as the number of images that hold it.
    """
    truth, found = [], []
    for sample, rows in zip(samples, predictions, strict=True):
        rows = rows[:VISDRONE_BOXES]
        share = _share_in_regions(sample, np.concatenate([sample.boxes_xyxy, rows[:, :4]]))
        objects, boxes = np.split(share < 0.5, [len(sample.class_ids)])
        kept = replace(sample, boxes_xyxy=sample.boxes_xyxy[objects], class_ids=sample.class_ids[objects])
        truth.append(_without_regions(kept))
        found.append(rows[boxes])
    images = np.bincount(np.concatenate([np.unique(s.class_ids) for s in truth]), minlength=len(samples[0].names))
    if not images.any():
        return {}
    ap = np.nan_to_num(all_point_ap(truth, found, np.linspace(0.5, 0.95, 10).tolist())) @ images / images.sum()
    return {"VisDrone AP": float(ap.mean()), "VisDrone AP50": float(ap[0]), "VisDrone AP75": float(ap[5])}


def uavdt_scores(samples: Sequence[Sample], predictions: Sequence[Rows]) -> dict[str, float]:
    """All-point AP at IoU 0.7, whatever the class. Only a box strictly inside one ignored region is deleted."""
    from torchvision.ops import nms

    found = []
    for sample, rows in zip(samples, predictions, strict=True):
        # With the classes gone, a box that answers two of them would be its own duplicate.
        rows = rows[nms(torch.from_numpy(rows[:, :4]), torch.from_numpy(rows[:, 4]), UAVDT_IOU).numpy()]
        regions = sample.ignored_xyxy[: 0 if sample.sequence in UAVDT_WITHOUT_REGIONS else None]
        inside = (rows[:, None, :2] > regions[:, :2]) & (rows[:, None, 2:4] < regions[:, 2:])
        found.append(rows[~inside.all(axis=2).any(axis=1)] * np.array([1, 1, 1, 1, 1, 0], np.float32))
    truth = as_single_class([_without_regions(sample) for sample in samples])
    return {"UAVDT AP70": float(all_point_ap(truth, found, [UAVDT_IOU])[0, 0])}


def voc2007_scores(samples: Sequence[Sample], predictions: Sequence[Rows]) -> dict[str, float]:
    """The open-set paper's measure. Like its table 8, the mean counts `unknown` as a class."""
    at_50, at_70 = eleven_point_ap(samples, predictions, [0.5, 0.7])
    return {"VOC2007 AP50": mean(at_50), "VOC2007 AP70": mean(at_70)}


PROTOCOLS: dict[str, Callable[[Sequence[Sample], Sequence[Rows]], dict[str, float]]] = {
    "visdrone": visdrone_scores,
    "uavdt": uavdt_scores,
}
"""By the `format` of a data YAML."""


def _without_regions(sample: Sample) -> Sample:
    """Keep only the ignored objects of one class, which both toolkits treat as COCO treats a crowd."""
    own = sample.ignored_class_ids != EVERY_CLASS
    return replace(sample, ignored_xyxy=sample.ignored_xyxy[own], ignored_class_ids=sample.ignored_class_ids[own])


def _share_in_regions(sample: Sample, boxes_xyxy: NDArray[Any]) -> NDArray[Any]:
    """How much of each box the union of the image's ignored regions covers, in whole pixels."""
    regions = sample.ignored_xyxy[sample.ignored_class_ids == EVERY_CLASS]
    if not len(regions):
        return np.zeros(len(boxes_xyxy))
    mask = np.zeros(sample.size_wh[::-1], np.uint8)
    for left, top, right, bottom in regions.round().astype(int):
        mask[top:bottom, left:right] = 1
    sums = cv2.integral(mask)
    x1, y1, x2, y2 = boxes_xyxy.round().astype(int).clip(0, sample.size_wh * 2).T
    return (sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]) / np.maximum((x2 - x1) * (y2 - y1), 1)
