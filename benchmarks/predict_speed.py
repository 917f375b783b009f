"""Time whole `predict` calls of UAV-OVD and of stock YOLO-World-L at 800 px with ten prompts, taking turns.

Usage: python benchmarks/predict_speed.py [CHECKPOINT [IMAGE ...]]

Without a checkpoint ours has random weights, as the peer always has. Both run on a GPU if there is one.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from yolo_uav import YOLOUAV
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.hardware import cores
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.families import build_network
from yolo_uav.text.vocabulary import Vocabulary

ROUNDS, WARM_UP = 10, 3
NAMES = tuple(f"class {number}" for number in range(10))
Run = Callable[[object], object]


def random_model() -> YOLOUAV:
    vocabulary = Vocabulary(NAMES, torch.nn.functional.normalize(torch.randn(len(NAMES), 1024)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "random.pt"
        Checkpoint(build_network(ModelConfig.from_yaml("uav-ovd.yaml"), vocabulary), trained_on=NAMES).save(path)
        return YOLOUAV(path)


def ours(model: YOLOUAV, **arguments: object) -> Run:
    return lambda source: model.predict(source, imgsz=800, verbose=False, **arguments)


def peer(threads: int, low_precision: bool = False) -> Run:
    from ultralytics import YOLOWorld

    model = YOLOWorld("yolov8l-worldv2.yaml")
    network = model.model
    network.txt_feats, network.names = torch.randn(1, len(NAMES), 512), dict(enumerate(NAMES))
    network.model[-1].nc = len(NAMES)
    on_gpu = torch.cuda.is_available()
    arguments = {"channels_last": True, "quantize": 16 if on_gpu else None} if low_precision else {}

    def run(source: object) -> object:
        torch.set_num_threads(threads)
        with torch.autocast("cpu", torch.bfloat16, enabled=low_precision and not on_gpu):
            return model.predict(source, imgsz=800, verbose=False, **arguments)

    return run


def main(checkpoint: str | None = None, *images: str) -> None:
    from ultralytics.utils import NUM_THREADS

    load = (lambda: YOLOUAV(checkpoint)) if checkpoint else random_model
    runs = {
        "UAV-OVD, defaults": ours(load()),
        "UAV-OVD, fp32": ours(load(), amp=False),
        "YOLO-World-L, defaults": peer(NUM_THREADS),
        "YOLO-World-L, every core, fp32": peer(cores()),
        "YOLO-World-L, every core, our precision": peer(cores(), low_precision=True),
    }
    sources = {"800x800 array": np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8)}
    for title, source in (sources | {Path(path).name: path for path in images}).items():
        times: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(WARM_UP + ROUNDS):
            for name, run in runs.items():
                began = time.perf_counter()
                run(source)
                times[name].append(time.perf_counter() - began)
        medians = {name: statistics.median(seconds[WARM_UP:]) * 1000 for name, seconds in times.items()}
        print(f"\n{title}: median of {ROUNDS}, and its ratio to ours at defaults")
        for name, milliseconds in medians.items():
            print(f"  {name:<42}{milliseconds:7.0f} ms{milliseconds / medians['UAV-OVD, defaults']:7.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
