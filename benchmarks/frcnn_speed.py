"""Whole `predict` calls of two checkpoints on the same frames, in turn.

python benchmarks/frcnn_speed.py OURS BASELINE IMAGES
"""

import sys
import time
from pathlib import Path

import numpy as np

from yolo_uav import YOLOUAV

if __name__ == "__main__":
    models, seconds = [YOLOUAV(path) for path in sys.argv[1:3]], []
    for image in sorted(Path(sys.argv[3]).iterdir())[:5]:
        for model in models:
            began = time.perf_counter()
            model.predict(image, verbose=False)
            seconds.append(time.perf_counter() - began)
    ours, baseline = np.reshape(seconds, (-1, 2))[1:].mean(0) * 1000
    print(f"{ours:.0f} ms against {baseline:.0f} ms: {baseline / ours:.1f}x")
