"""`save_dataset`: predictions as labels in the layout that CVAT imports as "Ultralytics YOLO", and that `train` reads.

data.yaml, train.txt, val.txt, images/{train,val}/a.jpg, labels/{train,val}/a.txt
"""

import shutil
from contextlib import suppress
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ultralytics.utils import LOGGER, colorstr

from yolo_uav.data.rasters import kept_open
from yolo_uav.engine.file_names import DistinctNames
from yolo_uav.engine.results import UAVResults
from yolo_uav.errors import BadFileError
from yolo_uav.files import replacing, write_bytes, write_yaml
from yolo_uav.geo.places import Floats

VAL_SHARE = 0.2
"""The last images, and not a random few, since neighbours in a flight or a video are nearly the same."""
PIECE_PX = 2048
LEAST_SHARE = 0.25
"""Of a box that the edge of an orthomosaic's piece cuts."""
JPEG_QUALITY = 95
COPIED = (".jpg", ".jpeg", ".png")


class DatasetFiles:
    """Images are copied and never linked, so that no edit of the dataset can reach the originals."""

    def __init__(self, root: Path, names: dict[int, str], verbose: bool) -> None:
        self.root, self.names, self.verbose = root, names, verbose
        self.distinct = DistinctNames()
        self.files: list[str] = []

    def add(self, result: UAVResults) -> None:
        origin, path = result.origin, Path(result.path)
        labels = _Labels(result)
        if result.full_image is not None:
            self._add_pieces(path.stem, result.full_image, labels)
            return
        text, suffix = labels.text((0, 0, *origin.size_wh)), path.suffix.lower()
        if origin.frame is not None:
            self._write(f"{path.stem}_{origin.frame + 1:06d}", ".jpg", result.orig_img, text)
        elif origin.on_disk and suffix in COPIED:
            self._write(path.stem, suffix, path, text)
        else:
            self._write(path.stem, ".png", result.orig_img, text)

    def close(self) -> None:
        if not self.files:
            return
        cut = len(self.files) - max(round(len(self.files) * VAL_SHARE), len(self.files) > 1)
        for name in self.files[cut:]:
            for old, new in zip(self._paths("train", name), self._paths("val", name), strict=True):
                new.parent.mkdir(exist_ok=True)
                old.rename(new)
        splits = {"train": self.files[:cut], "val": self.files[cut:]}
        for split, names in splits.items():
            if names:
                write_bytes(self.root / f"{split}.txt", "".join(f"./images/{split}/{n}\n" for n in names).encode())
        content = {"train": "train.txt", **({"val": "val.txt"} if splits["val"] else {}), "names": self.names}
        write_yaml(self.root / "data.yaml", content)
        if not splits["val"]:
            LOGGER.warning(f"One image leaves {self.root} no val split, which training needs.")
        if self.verbose:
            LOGGER.info(f"{len(self.files)} labelled images saved as {colorstr('bold', self.root / 'data.yaml')}")

    def _add_pieces(self, stem: str, image: Any, labels: "_Labels") -> None:
        """An orthomosaic is too large to label or train on whole. Pieces without data are left out."""
        edges = [np.linspace(0, side, -(-side // PIECE_PX) + 1, dtype=int).tolist() for side in image.shape[:2]]
        with kept_open(image):
            for (y1, y2), (x1, x2) in product(*map(pairwise, edges)):
                with suppress(BadFileError):  # The search has reported the damage.
                    pixels = image[y1:y2, x1:x2]
                    if (text := labels.text((x1, y1, x2, y2))) or (pixels != pixels[0, 0]).any():
                        self._write(f"{stem}_x{x1}_y{y1}", ".jpg", pixels, text)

    def _write(self, stem: str, suffix: str, image: Any, text: str) -> None:
        name = self.distinct(stem) + suffix
        image_path, label_path = self._paths("train", name)
        if isinstance(image, Path):
            with replacing(image_path) as scratch:
                shutil.copyfile(image, scratch)
        else:
            options = (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY) if suffix == ".jpg" else ()
            write_bytes(image_path, cv2.imencode(suffix, image, options)[1].tobytes())
        write_bytes(label_path, text.encode())
        self.files.append(name)

    def _paths(self, split: str, name: str) -> tuple[Path, Path]:
        return self.root / "images" / split / name, self.root / "labels" / split / f"{Path(name).stem}.txt"


class _Labels:
    def __init__(self, result: UAVResults) -> None:
        boxes = result.boxes.numpy()
        self.boxes_xyxy, self.class_ids = boxes.xyxy.astype(float), boxes.cls.astype(int)
        self.outlines = None if result.masks is None else result.masks.xy

    def text(self, window_xyxy: tuple[int, ...]) -> str:
        """The rows for a part of the image: polygons if there are masks, else boxes."""
        corner, size = np.array(window_xyxy[:2]), np.subtract(window_xyxy[2:], window_xyxy[:2])
        whole = (self.boxes_xyxy.reshape(-1, 2, 2) - corner) / size
        boxes = whole.clip(0, 1)
        areas, whole_areas = (np.prod(box[:, 1] - box[:, 0], 1) for box in (boxes, whole))
        lines = []
        for index in np.flatnonzero(areas > LEAST_SHARE * whole_areas):
            (x1, y1), (x2, y2) = box = boxes[index]
            values: Floats = np.array([box.mean(0), box[1] - box[0]])
            if self.outlines is not None:
                values = ((self.outlines[index] - corner) / size).clip(0, 1)
                if len(values) < 3 or not np.ptp(values, axis=0).all():
                    values = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
            lines.append(f"{self.class_ids[index]} {' '.join(f'{value:.6f}' for value in values.ravel())}\n")
        return "".join(lines)
