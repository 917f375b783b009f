"""Seconds from starting `yolo_uav predict`, and stock `yolo predict`, until the line with the first result.

Usage: python benchmarks/cold_start.py STOCK_CHECKPOINT.pt PHOTO

The checkpoint is one that Ultralytics wrote. Neither command looks for a network.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3


def seconds(program: str, *arguments: str) -> tuple[float, float]:
    """Until the first result, and until the program has ended."""
    command, began = [str(Path(sys.executable).with_name(program)), "predict", *arguments], time.perf_counter()
    environment = os.environ | {"YOLO_OFFLINE": "true", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        (first,) = [time.perf_counter() - began for line in process.stdout if line.startswith("image 1/")]
    return first, time.perf_counter() - began


def main(stock: str, photo: str) -> None:
    commands = {
        "yolo predict": ("yolo", f"model={stock}"),
        "yolo_uav predict, bundled weights": ("yolo_uav",),
        "yolo_uav predict, the same stock weights": ("yolo_uav", f"model={stock}"),
    }
    with tempfile.TemporaryDirectory() as folder:
        common = f"source={photo}", f"project={folder}"
        rounds = [[seconds(*command, *common) for command in commands.values()] for _ in range(ROUNDS)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        first, ended = map(statistics.median, zip(*times, strict=True))
        print(f"{name:<44}first result {first:.2f} s, ended {ended:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
