"""Sheets of labelled images for a run's folder. Ultralytics' own would download a font."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from ultralytics.engine.results import Results
from ultralytics.utils.plotting import plot_labels

from yolo_uav.data.imagery import read_image
from yolo_uav.records import Sample

SHEET_IMAGES, CELL_PX = 9, 640
MAX_NAMED_BOXES = 30


def save_sheet(path: Path, images: Iterable[NDArray[np.uint8]], rows: Sequence[NDArray], names: Sequence[str]) -> None:
    """Draw each BGR image's rows of (x1, y1, x2, y2, class), or with a confidence before the class, on one page."""
    count = min(len(rows), SHEET_IMAGES)
    columns = math.ceil(math.sqrt(count))
    sheet = np.full((math.ceil(count / columns) * CELL_PX, columns * CELL_PX, 3), 255, np.uint8)
    for index, (image, boxes) in enumerate(zip(images, rows[:count], strict=False)):
        factor = (CELL_PX - 4) / max(image.shape[:2])
        scored = boxes.shape[1] == 6
        data = np.column_stack([boxes[:, :4] * factor, boxes[:, 4] if scored else np.ones(len(boxes)), boxes[:, -1]])
        cell = cv2.resize(image, [max(round(side * factor), 1) for side in image.shape[1::-1]])
        result = Results(cell, "", dict(enumerate(names)), boxes=torch.from_numpy(data))
        cell = result.plot(conf=scored, labels=len(boxes) <= MAX_NAMED_BOXES, line_width=1)
        y, x = (place * CELL_PX for place in divmod(index, columns))
        sheet[y : y + cell.shape[0], x : x + cell.shape[1]] = cell
    cv2.imencode(path.suffix, sheet)[1].tofile(path)


def save_labelled_sheet(path: Path, samples: Sequence[Sample]) -> None:
    rows = [np.column_stack([sample.boxes_xyxy, sample.class_ids]) for sample in samples]
    save_sheet(path, (read_image(sample.path) for sample in samples), rows, samples[0].names)


def save_label_statistics(folder: Path, samples: Sequence[Sample]) -> None:
    """Ultralytics' `labels.jpg`."""
    shares = np.concatenate([sample.boxes_xyxy / (sample.size_wh * 2) for sample in samples])
    boxes = np.column_stack([(shares[:, :2] + shares[:, 2:]) / 2, shares[:, 2:] - shares[:, :2]])
    class_ids = np.concatenate([sample.class_ids for sample in samples])
    plot_labels(boxes, class_ids, names=dict(enumerate(samples[0].names)), save_dir=folder)


def save_score_histograms(path: Path, known: NDArray, unknown: NDArray) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((7, 4), layout="tight")).subplots()
    for name, scores in (("known", known), ("unknown", unknown)):
        shares = np.full(len(scores), 1 / max(len(scores), 1))
        axes.hist(scores, 40, range=(0, 1), weights=shares, alpha=0.6, label=f"{len(scores)} {name} objects")
    axes.axvline(0.5, color="black", linestyle="--", label="threshold")
    axes.set(xlabel="Unknown score", ylabel="Share of the objects that were found", xlim=(0, 1))
    axes.legend()
    figure.savefig(path, dpi=150)
