"""Each unknown score on a checkpoint that was trained with `holdout=`, and what `unknown=True` costs.

    python benchmarks/open_set.py CHECKPOINT [SCORE ...]
    python benchmarks/open_set.py CHECKPOINT time IMAGES

The second form times whole `predict` calls, with and without unknowns in turn.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from yolo_uav import YOLOUAV


def scores(model: YOLOUAV, names: list[str]) -> None:
    with TemporaryDirectory() as work:
        closed = model.val(classes=list(model.names.values()), plots=False, project=work).box.map50
        print(f"without unknowns: known AP50 {closed:.3f}")
        for name in names or ("margin", "energy", "distance", "objectness", "msp"):
            figures = model.val(unknown=name, plots=False, project=work).open_set.figures
            print(f"{name}: " + ", ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


def cost(model: YOLOUAV, folder: Path) -> None:
    paths, seconds = sorted(folder.iterdir()), []
    for image in (cv2.imread(str(path)) for path in paths[:: max(len(paths) // 20, 1)]):
        for unknown in (False, True, True, False):
            began = time.perf_counter()
            model.predict(image, unknown=unknown, verbose=False)
            seconds.append(time.perf_counter() - began)
    first, second, third, fourth = np.reshape(seconds, (-1, 4))[1:].mean(0) * 1000
    print(f"{(first + fourth) / 2:.0f} ms without unknowns, {(second + third) / 2:.0f} ms with")


if __name__ == "__main__":
    loaded = YOLOUAV(sys.argv[1])
    cost(loaded, Path(sys.argv[3])) if sys.argv[2:3] == ["time"] else scores(loaded, sys.argv[2:])
