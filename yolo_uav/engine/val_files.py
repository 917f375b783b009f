"""What `val` leaves in its folder: the predictions in other tools' formats, and the plots."""

import json
import os
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.engine.results import Results
from ultralytics.utils.metrics import ConfusionMatrix

from yolo_uav.data.masks import RunLengths
from yolo_uav.data.sensors import Sensors
from yolo_uav.data.subsets import spread
from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.findings import Findings
from yolo_uav.engine.plots import SHEET_IMAGES, names_as_text, save_labelled_sheet, save_sheet
from yolo_uav.engine.submissions import write_visdrone
from yolo_uav.metrics.detection import Rows, coco_annotations, not_ignored
from yolo_uav.metrics.masks import with_masks
from yolo_uav.records import Sample


def save_predictions(folder: Path, findings: Findings, args: Any) -> None:
    if args.save_json:
        write_coco(folder, findings.samples, findings.rows, findings.masks)
    for (_, stem), sample, rows in zip(distinct_names(findings.samples), findings.samples, findings.rows, strict=True):
        if args.save_visdrone:
            write_visdrone(folder / "visdrone" / f"{stem}.txt", rows)
        if args.save_txt:
            write_yolo_text(folder / "labels" / f"{stem}.txt", sample, rows, args.save_conf)


def distinct_names(samples: Sequence[Sample]) -> list[tuple[str, str]]:
    """Each image's file name and stem. If stems repeat, as in UAVDT's sequences, both keep the folders that differ."""
    paths = [Path(sample.path.name) for sample in samples]
    if len({path.stem for path in paths}) < len(paths):
        common = os.path.commonpath([sample.path.parent for sample in samples])
        paths = [sample.path.relative_to(common) for sample in samples]
    stems = [path.with_suffix("") for path in paths]
    stems = stems if len(set(stems)) == len(stems) else paths
    return [(path.as_posix(), stem.as_posix()) for path, stem in zip(paths, stems, strict=True)]


def write_coco(
    folder: Path, samples: Sequence[Sample], predictions: Sequence[Rows], masks: Sequence[Sequence[RunLengths]] = ()
) -> None:
    """As Ultralytics writes them: a file's stem is its image's id, and classes count from 1.

    A dataset's own COCO file may use other ids, so the labels are written beside them with these.
    """
    names = distinct_names(samples)
    numbered = all(stem.isdecimal() for _, stem in names) and len({int(stem) for _, stem in names}) == len(names)
    ids = [int(stem) if numbered else stem for _, stem in names]
    found = [
        {
            "image_id": image_id,
            "file_name": name,
            "category_id": int(class_id) + 1,
            "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
            "score": round(confidence, 6),
        }
        for image_id, (name, _), rows in zip(ids, names, predictions, strict=True)
        for x1, y1, x2, y2, confidence, class_id in rows.tolist()
    ]
    labels = coco_annotations(samples, range(len(samples)))
    if masks:
        for item, mask in zip(found, chain(*masks), strict=True):
            item["segmentation"] = mask
        for number, own in groupby(labels, lambda item: item["image_id"]):
            with_masks(samples[number], list(own))
    truth = {
        "info": {},
        "images": [
            {"id": image_id, "file_name": name, "width": sample.size_wh[0], "height": sample.size_wh[1]}
            for image_id, (name, _), sample in zip(ids, names, samples, strict=True)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(samples[0].names, start=1)],
        "annotations": [
            box | {"image_id": ids[box["image_id"]], "category_id": box["category_id"] + 1} for box in labels
        ],
    }
    (folder / "predictions.json").write_text(json.dumps(found))
    (folder / "labels.json").write_text(json.dumps(truth))


def write_yolo_text(path: Path, sample: Sample, rows: Rows, save_conf: bool) -> None:
    path.unlink(missing_ok=True)  # Ultralytics appends.
    blank = np.broadcast_to(np.uint8(0), (*sample.size_wh[::-1], 3))
    Results(blank, sample.path, dict(enumerate(sample.names)), torch.from_numpy(rows)).save_txt(path, save_conf)


def save_plots(folder: Path, findings: Findings, sensors: Sensors, on_plot: Callable[..., None]) -> None:
    """This also gives the metrics their `confusion_matrix`."""
    samples, metrics = findings.samples, findings.metrics
    confident = [rows[rows[:, 4] > CONF] for rows in findings.rows]
    metrics.confusion_matrix = matrix = ConfusionMatrix(dict(enumerate(samples[0].names)))
    for sample, own in zip(samples, confident, strict=True):
        rows = torch.from_numpy(not_ignored(sample, own))
        truth = {"bboxes": torch.from_numpy(sample.boxes_xyxy), "cls": torch.from_numpy(sample.class_ids)}
        matrix.process_batch({"bboxes": rows[:, :4], "conf": rows[:, 4], "cls": rows[:, 5]}, truth)
    with names_as_text():
        metrics.plot(folder, on_plot)
        for normalize in (True, False):
            matrix.plot(normalize, folder, on_plot)
    shown, found = spread(samples, SHEET_IMAGES), spread(confident, SHEET_IMAGES)
    save_labelled_sheet(path := folder / "val_batch0_labels.jpg", shown, sensors)
    on_plot(path)
    stacks, masks = map(sensors.stack_of, shown), spread(findings.shown_masks, SHEET_IMAGES)
    save_sheet(path := folder / "val_batch0_pred.jpg", stacks, found, samples[0].names, sensors, masks)
    on_plot(path)
