"""The open-set paper's tables 2 to 6, at equal steps.

    python benchmarks/frcnn_ablation.py RENDERS WORK STEPS [ROW ...]

So few steps cannot teach ten classes, so every row learns the vehicles as one. That is the part which anchors and
backbone decide. The time is that of a whole `predict` call on one frame.
"""

import sys
import time
from pathlib import Path

import yaml

from yolo_uav import YOLOUAV

OURS = {"backbone": "r4", "se": True, "downsample": True, "anchors": "square"}
ROWS = {
    "ours": (OURS, 960),
    "ours-640": (OURS, 640),
    "ours-480": (OURS, 480),
    "ours-auto": (OURS | {"anchors": "auto"}, 960),
    "r4": ({"backbone": "r4"}, 960),
    "r5": ({"backbone": "r5"}, 960),
    "r7": ({"backbone": "r7"}, 960),
    "vgg16": ({}, 960),
    "anchors": ({"anchors": "square"}, 960),
    "se": ({"se": True}, 960),
    "dsn": ({"downsample": True}, 960),
}
BATCH, CROP_PX, VAL_IMAGES = 8, 96, 10


def main(renders: Path, work: Path, steps: int, rows: list[str]) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for row in rows or ROWS:
        switches, width_px = ROWS[row]
        (config := work / f"{row}.yaml").write_text(yaml.safe_dump({"extends": "uav-frcnn-vgg16.yaml", **switches}))
        model, common = YOLOUAV(config), {"imgsz": width_px, "plots": False, "project": work, "name": row}
        model.add_callback("on_pretrain_routine_end", lambda run: setattr(run.schedule, "steps_per_epoch", steps))
        crop = round(CROP_PX * 960 / width_px)
        model.train(data=renders, epochs=1, batch=BATCH, single_cls=True, tile=crop, fraction=[1.0, 2], **common)
        metrics = model.val(voc07=True, fraction=[1.0, VAL_IMAGES], **common)
        image, seconds = next((renders / "images" / "val").iterdir()), []
        for _ in range(3):
            began = time.perf_counter()
            model.predict(image, verbose=False)
            seconds.append(time.perf_counter() - began)
        scores = " | ".join(f"{value:.3f}" for value in metrics.official.values())
        print(f"| {row} | {scores} | {1000 * min(seconds):.0f} ms |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
