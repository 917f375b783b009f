"""Score the runs of train_stock.py and of `yolo_uav train` with one scorer, and plot accuracy against time.

Usage: python benchmarks/race_training.py VISDRONE_FOLDER STOCK_OUT PLOT.png OUR_RUN_FOLDER ...

Stock is scored after each epoch, from the predictions of its own `val` with its cap raised to 1,000 boxes. Its clock
starts at its first step. Each point of ours is a whole run, timed from its start to its last validation.
"""

import csv
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from yolo_uav import YOLOUAV
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.engine.hardware import cores
from yolo_uav.metrics.detection import coco_scores, mean
from yolo_uav.records import Sample

PEERS = {"yolo26n": "Stock: YOLO26n from scratch", "resnet18": "Stock: ImageNet ResNet-18"}


def minutes(run: Path) -> list[float]:
    with (run / "results.csv").open() as table:
        return [float(row["time"]) / 60 for row in csv.DictReader(table)]


def stock_ap50(weights: Path, data: Path, samples: list[Sample]) -> float:
    from ultralytics import YOLO

    model, found = YOLO(weights), defaultdict(list)
    model.add_callback("on_val_batch_start", lambda _: torch.set_num_threads(cores()))
    with tempfile.TemporaryDirectory() as folder:
        run = model.val(data=data, max_det=1000, save_json=True, plots=False, verbose=False, project=folder).save_dir
        results = run / "predictions.json"
        for box in json.loads(results.read_text()) if results.exists() else ():
            x, y, width, height = box["bbox"]
            found[box["file_name"]].append([x, y, x + width, y + height, box["score"], box["category_id"] - 1])
    rows = [np.array(found[sample.path.name], np.float32).reshape(-1, 6) for sample in samples]
    return mean(coco_scores(samples, rows).ap[0])


def main(root: str, stock: str, plot: str, *ours: str) -> None:
    samples, curves = read_split(load_spec("visdrone.yaml", root), "val"), defaultdict(list)
    for peer, title in PEERS.items():
        for epoch, spent in enumerate(minutes(Path(stock, peer))):
            weights = Path(stock, peer, "weights", f"epoch{epoch}.pt")
            curves[title].append((spent, stock_ap50(weights, Path(stock, "data", "data.yaml"), samples)))
    for run in map(Path, ours):
        model = YOLOUAV(run / "weights" / "best.pt")
        amp = model.checkpoint.train_args["amp"]
        ap50 = model.val(data="visdrone.yaml", root=root, amp=amp, plots=False).box.map50
        curves["uav-yolo-n" if amp else "uav-yolo-n in float32"].append((minutes(run)[-1], ap50))

    _, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for title, points in curves.items():
        print(f"{title}:", ", ".join(f"{ap50:.3f} after {spent:.1f} min" for spent, ap50 in sorted(points)))
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=title)
    axes.set(xlabel="Minutes on two CPU cores", ylabel="AP50 on the VisDrone subset", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    plt.savefig(plot, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
