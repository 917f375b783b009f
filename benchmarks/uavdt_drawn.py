"""Train and validate with `data=uavdt.yaml` on UAVDT's real label files, with frames drawn from those labels.

Usage: python benchmarks/uavdt_drawn.py GT_FOLDER NEW_FOLDER TRAINING_SEQUENCE OTHER_SEQUENCE [key=value ...]

OTHER_SEQUENCE is laid out under the name of a published test sequence, so that the shipped YAML validates on it.
Ignored regions are filled with vehicles that have no labels, as the real ones are.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

from yolo_uav.cli import main as yolo_uav

FRAME_WH, TEST_SEQUENCE = (1024, 540), "M0203"
COLOURS = {1: (40, 60, 200), 2: (200, 120, 40), 3: (40, 200, 220)}
"""Of cars, trucks and buses."""


def draw_vehicle(frame: np.ndarray, box_xywh: np.ndarray, category: int, rng: np.random.Generator) -> None:
    x, y, width, height = box_xywh.tolist()
    cv2.rectangle(frame, (x, y, width, height), (np.array(COLOURS[category]) * rng.uniform(0.7, 1.1)).tolist(), -1)
    cv2.rectangle(frame, (x + width // 4, y + height // 4, width // 2, height // 4), (30, 30, 30), -1)
    cv2.rectangle(frame, (x, y, width, height), (20, 20, 20))


def lay_out(truth: Path, sequence: str, root: Path, name: str) -> None:
    frames, labels = root / "UAV-benchmark-M" / name, root / "UAV-benchmark-MOTD_v1.0" / "GT"
    frames.mkdir(parents=True)
    labels.mkdir(parents=True, exist_ok=True)
    copies = [
        shutil.copyfile(truth / f"{sequence}_gt_{k}.txt", labels / f"{name}_gt_{k}.txt") for k in ("whole", "ignore")
    ]
    objects, regions = (np.loadtxt(path, int, delimiter=",").reshape(-1, 9) for path in copies)
    rng = np.random.default_rng(0)
    for number in range(1, max(objects[:, 0].max(), regions[:, 0].max(initial=0)) + 1):
        frame = cv2.resize(rng.integers(70, 140, (17, 32, 3), np.uint8), FRAME_WH)
        for region in regions[regions[:, 0] == number, 2:6]:
            for corner in region[:2] + rng.integers(
                np.maximum(region[2:] - 20, 1), size=(region[2:].prod() // 4000, 2)
            ):
                draw_vehicle(frame, np.array([*corner, 18, 18]), 1, rng)
        for row in objects[objects[:, 0] == number]:
            draw_vehicle(frame, row[2:6], row[8], rng)
        cv2.imwrite(str(frames / f"img{number:06}.jpg"), frame)


def main(truth: str, folder: str, training: str, other: str, *arguments: str) -> int:
    out = Path(folder).resolve()
    lay_out(Path(truth), training, out / "UAVDT", training)
    lay_out(Path(truth), other, out / "UAVDT", TEST_SEQUENCE)
    common = ["data=uavdt.yaml", f"root={out / 'UAVDT'}", f"project={out}"]
    failed = yolo_uav(["train", "model=uav-yolo-n.yaml", *common, *arguments])
    return failed or yolo_uav(["val", f"model={out / 'train/weights/best.pt'}", *common])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
