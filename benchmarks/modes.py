"""CPU seconds of each mode of one model: a whole command, and in Python its first call and its second.

Usage: python benchmarks/modes.py CHECKPOINT PHOTO WORK_FOLDER [key=value ...]

PHOTO gives a small image, a 4K frame and a folder of 500 small crops. The arguments are for `predict`, except `data`
and `root`, which are by default the checkpoint's own. The other modes run only as commands, on a few images.
"""

import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from usage import usage_of

from yolo_uav import YOLOUAV
from yolo_uav.cli import parse
from yolo_uav.engine.checkpoint import read_weights_file

SMALL_WH, FRAME_WH, FOLDER_WH, FOLDER_IMAGES = (640, 512), (3840, 2160), (192, 128), 500
DATASET = ("data=", "root=")


def write_sources(photo: str, work: Path) -> dict[str, Path]:
    sources = {"small": work / "small.jpg", "4K": work / "4k.jpg", "folder": work / "folder"}
    if not sources["folder"].exists():
        frame, (width, height) = cv2.resize(cv2.imread(photo), FRAME_WH), FOLDER_WH
        sources["folder"].mkdir(parents=True)
        cv2.imwrite(str(sources["4K"]), frame)
        cv2.imwrite(str(sources["small"]), frame[: SMALL_WH[1], : SMALL_WH[0]])
        for number, (x, y) in enumerate(np.linspace(0, np.subtract(FRAME_WH, FOLDER_WH), FOLDER_IMAGES, dtype=int)):
            cv2.imwrite(str(sources["folder"] / f"{number:03}.jpg"), frame[y : y + height, x : x + width])
    return sources


def main(checkpoint: str, photo: str, folder: str, *typed: str) -> None:
    sources, words = write_sources(photo, work := Path(folder)), [w for w in typed if not w.startswith(DATASET)]
    model, arguments = YOLOUAV(own := shutil.copy(checkpoint, work / "model.pt")), parse(["predict", *words])[1]
    trained = [f"{key}={value}" for key, value in read_weights_file(Path(own))["train_args"].items() if value]
    data = [word for word in typed if word not in words] or [word for word in trained if word.startswith(DATASET)]
    common = f"model={own}", f"project={work}"

    def command(*given: str) -> str:
        return f"{usage_of(*given, *common, quiet=True)[0]:.1f}"

    def call(source: Path) -> str:
        began = time.process_time()
        model.predict(source, verbose=False, **arguments)
        return f"{time.process_time() - began:.2f}"

    row = {"first call": call(sources["small"])}
    for size, source in sources.items():
        row[size] = f"{command('predict', f'source={source}', *words)} / {call(source)}"
    row["val of 4"] = command("val", *data, "fraction=[1.0,4]", "plots=False")
    row["train on 2"] = command("train", *data, "fraction=[2,2]", "epochs=1", "plots=False")
    if not model.language_model:
        row["track"] = command("track", f"source={sources['small']}", *words)
        row["export"] = command("export")
    print(checkpoint, *(f"{name}: {figure}" for name, figure in row.items()), sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
