"""COCO-style average precision of instance masks. Shapes are those of `detection`."""

from collections.abc import Sequence

import hotcoco
import numpy as np
from numpy.typing import NDArray

from yolo_uav.data.masks import RunLengths, box_polygon, mask_of, united
from yolo_uav.metrics.detection import (
    ANY_SIZE,
    Records,
    Rows,
    categories,
    coco_annotations,
    coco_params,
    finished,
    no_cap,
)
from yolo_uav.records import Sample


def mask_ap(
    samples: Sequence[Sample], predictions: Sequence[Rows], masks: Sequence[Sequence[RunLengths]]
) -> NDArray[np.float64] | None:
    """(T, C), from a mask for each predicted row. An image whose objects have no masks is left out; None if all are."""
    if not any(sample.masks for sample in samples):
        return None
    params = coco_params(samples, iou_type="segm", max_dets=[no_cap(predictions)], **ANY_SIZE)
    stream = hotcoco.StreamingEval(categories(samples), "segm", params=params)
    for number, (sample, rows, drawn) in enumerate(zip(samples, predictions, masks, strict=True)):
        if len(sample.class_ids) and not sample.masks:
            continue
        truth, (width, height) = coco_annotations(samples, range(number, number + 1)), sample.size_wh
        found = [
            {"image_id": number, "category_id": int(row[5]), "score": row[4], "segmentation": mask}
            for row, mask in zip(rows.tolist(), drawn, strict=True)
        ]
        stream.update([{"id": number, "width": width, "height": height}], with_masks(sample, truth), found)
    return np.asarray(finished(stream)["precision"][..., 0, 0].mean(axis=1))


def with_masks(sample: Sample, truth: Records) -> Records:
    """One image's annotations, of which the objects come first. What has no mask of its own fills its box."""
    for place, item in enumerate(truth):
        x, y, across, down = item["bbox"]
        box = box_polygon(x, y, x + across, y + down)
        item["segmentation"] = united([box], sample.size_wh[::-1]) if item["iscrowd"] else mask_of(sample, [place])
    return truth
