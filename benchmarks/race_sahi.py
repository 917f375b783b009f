"""Race tiled `predict` against SAHI, with the same weights and tiles. Needs the `benchmarks` extra.

Usage: python benchmarks/race_sahi.py speed CHECKPOINT.pt PHOTO [DATA.yaml ROOT]
       python benchmarks/race_sahi.py accuracy CHECKPOINT.pt VISDRONE_FOLDER

SAHI runs a stock YOLO in stock Ultralytics. It runs any other model through our `predict`, one tile at a time, which
compares only the ways of joining tiles. With a dataset, our OpenVINO exports run too.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from turns import race

from yolo_uav import YOLOUAV
from yolo_uav.data.headers import upright_size
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.engine.hardware import cores
from yolo_uav.inference.tiling import tile_grid
from yolo_uav.metrics.detection import coco_scores, mean

TILE_PX, OVERLAP = 640, 0.2
ROUNDS = 3
SCORED_CONFIDENCE = 0.01
Run = Callable[[str], np.ndarray]


def ours(weights: str, conf: float, **arguments: Any) -> Run:
    model, settings = YOLOUAV(weights), {"tile": TILE_PX, "overlap": OVERLAP, "conf": conf, "verbose": False}
    return lambda path: model.predict(path, **settings, **arguments)[0].boxes.data.numpy()


def for_sahi(weights: str) -> Any:
    """The weights in stock Ultralytics' `YOLO` if they are of a stock YOLO, whoever trained them."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    model = YOLOUAV(weights)
    network = model.model
    if network.config.family != "stock":
        return model
    stock = DetectionModel(network.config.architecture, verbose=False)
    stock.names, head = network.names, stock.model[-1]
    head.nc, head.cv2, head.cv3 = len(stock.names), network.head.cv2, network.head.cv3
    stock.model[:-1].load_state_dict(network.trunk.stages.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        torch.save({"model": stock}, Path(folder, "stock.pt"))
        return YOLO(Path(folder, "stock.pt"))


def our_tiles(path: str) -> dict[str, float]:
    """Our tiles are made no larger than they must be. These arguments give SAHI the same ones."""
    tiles, arguments = tile_grid(upright_size(Path(path)), TILE_PX, OVERLAP, 32), {}
    for axis, name in enumerate(("width", "height")):
        starts, side = tiles[:, axis].unique(), int(tiles[0, axis + 2])
        step = int(starts.diff().max()) if len(starts) > 1 else side
        arguments |= {f"slice_{name}": side, f"overlap_{name}_ratio": (side - step + 0.5) / side}
    return arguments


def sahi(weights: str, conf: float, threads: int, low_precision: bool = False, **arguments: Any) -> Run:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = for_sahi(weights)
    if not isinstance(model, YOLOUAV):
        model.overrides |= {"max_det": 100_000, "channels_last": low_precision or None}
    scaling = YOLOUAV(weights).checkpoint.scaling
    assert scaling.factor_for((1, 1)) == 1, "SAHI would see the tiles at another scale"
    peer = AutoDetectionModel.from_pretrained("ultralytics", model=model, confidence_threshold=conf, device="cpu")
    arguments["perform_standard_pred"] = bool(scaling.large_px)

    def run(path: str) -> np.ndarray:
        tiles = our_tiles(path)
        peer.image_size = max(tiles["slice_width"], tiles["slice_height"])
        torch.set_num_threads(threads)
        with torch.autocast("cpu", torch.bfloat16, enabled=low_precision):
            found = get_sliced_prediction(path, peer, **tiles, **arguments, verbose=0)
        rows = [[*box.bbox.to_xyxy(), box.score.value, box.category.id] for box in found.object_prediction_list]
        return np.array(rows, np.float32).reshape(-1, 6)

    return run


def speed(weights: str, photo: str, *dataset: str) -> None:
    from ultralytics.utils import NUM_THREADS

    runs = {
        "ours, defaults": ours(weights, 0.25),
        f"SAHI, defaults ({NUM_THREADS} thread)": sahi(weights, 0.25, NUM_THREADS),
        "SAHI, every core": sahi(weights, 0.25, cores()),
        "SAHI, every core, 8 tiles a batch": sahi(weights, 0.25, cores(), batch_size=8),
    }
    if torch.cpu._is_avx512_bf16_supported():
        runs["SAHI, every core, bf16 as ours, 8 a batch"] = sahi(weights, 0.25, cores(), True, batch_size=8)
    with tempfile.TemporaryDirectory() as folder:
        if dataset:
            YOLOUAV(weights).save(copy := Path(folder, "model.pt"))
            export = partial(YOLOUAV(copy).export, format="openvino")
            runs["ours, OpenVINO"] = ours(export(), 0.25)
            runs["ours, OpenVINO INT8"] = ours(export(quantize=8, data=dataset[0], root=dataset[1]), 0.25)
        race(Path(photo).name, runs, photo, ROUNDS)


def accuracy(weights: str, root: str) -> None:
    samples = read_split(load_spec("visdrone.yaml", root), "val")
    runs = {
        "ours": ours(weights, SCORED_CONFIDENCE),
        "SAHI": sahi(weights, SCORED_CONFIDENCE, cores()),  # At this confidence it joins by NMS, its better way.
    }
    for name, run in runs.items():
        began = time.perf_counter()
        ap = coco_scores(samples, [run(str(sample.path)) for sample in samples]).ap
        print(f"{name:<28}AP50 {mean(ap[0]):.4f}  AP50-95 {mean(ap):.4f}  in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    {"speed": speed, "accuracy": accuracy}[sys.argv[1]](*sys.argv[2:])
