"""What `val` leaves in its folder: the predictions in other tools' formats, and the plots."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ultralytics.utils.metrics import ConfusionMatrix

from yolo_uav.data.sensors import Sensors
from yolo_uav.data.subsets import spread
from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.findings import Findings
from yolo_uav.engine.plots import SHEET_IMAGES, names_as_text, save_labelled_sheet, save_sheet
from yolo_uav.engine.result_files import distinct_names, write_coco, write_visdrone, write_yolo_text
from yolo_uav.metrics.detection import not_ignored


def save_predictions(folder: Path, findings: Findings, args: Any) -> None:
    if args.save_json:
        write_coco(folder, findings.samples, findings.rows, findings.masks)
    for (_, stem), sample, rows in zip(distinct_names(findings.samples), findings.samples, findings.rows, strict=True):
        if args.save_visdrone:
            write_visdrone(folder / "visdrone" / f"{stem}.txt", rows)
        if args.save_txt:
            write_yolo_text(folder / "labels" / f"{stem}.txt", sample, rows, args.save_conf)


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
    shown, found, masks = (spread(part, SHEET_IMAGES) for part in (samples, confident, findings.shown_masks))
    save_labelled_sheet(path := folder / "val_batch0_labels.jpg", shown, sensors)
    on_plot(path)
    stacks = map(sensors.stack_of, shown)
    save_sheet(path := folder / "val_batch0_pred.jpg", stacks, found, samples[0].names, sensors, masks)
    on_plot(path)
