"""Score real VisDrone labels against themselves, then time our scorer and pycocotools on made predictions.

Usage: python benchmarks/scoring.py VISDRONE_FOLDER
"""

import contextlib
import io
import sys
import time
from dataclasses import replace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.data.subsets import spread
from yolo_uav.metrics.detection import Rows, coco_scores, mean
from yolo_uav.metrics.protocols import visdrone_scores
from yolo_uav.records import Sample

IMAGES, BOXES = 548, 500


def disturbed(sample: Sample, rng: np.random.Generator) -> Rows:
    """Copies of the image's objects; the further one is moved, the lower its score tends to be."""
    chosen, error = rng.integers(len(sample.class_ids), size=BOXES), rng.random((BOXES, 1))
    boxes = sample.boxes_xyxy[chosen]
    boxes = boxes + np.tile(rng.normal(size=(BOXES, 2)) * error * (boxes[:, 2:] - boxes[:, :2]), 2)
    return np.column_stack([boxes, (1 - error) * rng.random((BOXES, 1)), sample.class_ids[chosen]]).astype(np.float32)


def pycocotools_ap(samples: list[Sample], predictions: list[Rows]) -> float:
    truth, annotations = COCO(), []
    for image, sample in enumerate(samples):
        for (x1, y1, x2, y2), class_id in zip(sample.boxes_xyxy.tolist(), sample.class_ids.tolist(), strict=True):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": image, "category_id": class_id, **box})
    images, categories = ([{"id": number} for number in range(count)] for count in (len(samples), 10))
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    truth.createIndex()
    rows = np.concatenate(predictions).astype(float)
    rows[:, 2:4] -= rows[:, :2]
    evaluation = COCOeval(truth, truth.loadRes(np.column_stack([np.arange(len(rows)) // BOXES, rows])), "bbox")
    evaluation.params.maxDets = [100, BOXES]
    evaluation.evaluate()
    evaluation.accumulate()
    return float(evaluation.eval["precision"][..., 0, -1].mean())


def main(root: str) -> None:
    samples = spread([s for s in read_split(load_spec("visdrone.yaml", root), "train") if len(s.class_ids)], IMAGES)
    perfect = [np.column_stack([s.boxes_xyxy, np.ones(len(s.class_ids)), s.class_ids]) for s in samples]
    scores = coco_scores(samples, perfect)
    print("A perfect detector:", mean(scores.ap), scores.ap_by_size, visdrone_scores(samples, perfect))

    # The reference is given no ignored regions, so neither are we.
    plain = [replace(s, ignored_xyxy=s.ignored_xyxy[:0], ignored_class_ids=s.ignored_class_ids[:0]) for s in samples]
    rng = np.random.default_rng(0)
    predictions = [disturbed(sample, rng) for sample in plain]
    for name, score in (("ours", lambda *given: mean(coco_scores(*given).ap)), ("pycocotools", pycocotools_ap)):
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            ap = score(plain, predictions)
        print(f"{name:<12} AP {ap:.6f} in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
