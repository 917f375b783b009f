"""VisDrone's submissions, from `val` and from `predict`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from ultralytics.engine.results import Results

from yolo_uav.data.subsets import find_classes
from yolo_uav.errors import ArgumentError
from yolo_uav.files import read_yaml, shipped_folder


def write_visdrone(path: Path, rows: NDArray[np.float32]) -> None:
    """One image's best boxes, which `rows` has first, as the challenge's server takes them."""
    from yolo_uav.metrics.protocols import VISDRONE_BOXES

    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        f"{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{confidence:.6f},{int(class_id) + 1},-1,-1\n"
        for x1, y1, x2, y2, confidence, class_id in rows[:VISDRONE_BOXES].tolist()
    ]
    path.write_text("".join(lines))


class Submission:
    """VisDrone's files for what `predict` finds, whose classes are numbered by its prompts."""

    def __init__(self, prompts: Sequence[str]) -> None:
        names = read_yaml(shipped_folder("datasets_yaml") / "visdrone.yaml")["names"]
        asked = [names.index(*find_classes([word], names, "save_visdrone")) for word in prompts]
        self.class_ids = np.array([*asked, len(names)])  # An unknown is one of VisDrone's "others".
        self.stems: set[str] = set()

    def write(self, folder: Path, result: Results) -> None:
        if (stem := Path(result.path).stem) in self.stems:
            raise ArgumentError(f"save_visdrone needs images of distinct names, but {stem} came twice. Leave it out.")
        self.stems.add(stem)
        rows = result.boxes.data.numpy().copy()
        rows[:, 5] = self.class_ids[rows[:, 5].astype(int)]
        write_visdrone(folder / f"{stem}.txt", rows)
