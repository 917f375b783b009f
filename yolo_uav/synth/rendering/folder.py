"""The files of a generated dataset. A frame's record is written last, so a frame that has one is whole."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_uav.data.formats.synth import FORMAT_VERSION, RECORDS
from yolo_uav.data.imagery import read_image
from yolo_uav.data.masks import outline_objects
from yolo_uav.errors import YOLOUAVError
from yolo_uav.files import read_yaml, replacing, shipped_folder, write_bytes, write_yaml
from yolo_uav.geo.camera import Camera
from yolo_uav.synth.rendering.blender import Passes
from yolo_uav.text.names import name_key

MODALITIES = {"rgb": "images", "depth": "depth", "normals": "normals", "segmentation": "segmentation"}
DEPTH_STEPS_PER_M, NO_DEPTH = 100, 65535
MIN_OBJECT_PIXELS = 20
"""An object of which less shows is marked `ignore`."""
JPEG_QUALITY = 95


class Frame(NamedTuple):
    split: str
    sequence: str
    number: int

    def path(self, root: Path, folder: str, suffix: str) -> Path:
        return root / folder / self.split / f"{self.sequence}_{self.number:04d}{suffix}"


class Folder:
    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root, self.names = root, list(names)
        published = read_yaml(shipped_folder("datasets_yaml") / "uemm-air.yaml")["palette"]
        known = {name_key(name): colour for name, colour in published.items()}
        self.palette = {name: known.get(name_key(name)) or _colour_of(name) for name in names}

    def describe(self, nadir: bool, sizes_m: Mapping[str, Sequence[float]]) -> Path:
        """Write `data.yaml`, unless an earlier run did and the user may have edited it."""
        content = {
            "format": "synth",
            "train": "images/train",
            "val": "images/val",
            "names": self.names,
            "nadir": nadir,
            "modalities": MODALITIES,
            "palette": self.palette,
            "sizes": {name: [round(side, 2) for side in size] for name, size in sizes_m.items()},
        }
        if not (path := self.root / "data.yaml").exists():
            write_yaml(path, content)
        return path

    def has(self, frame: Frame) -> bool:
        return frame.path(self.root, RECORDS, ".json").exists()

    def write(
        self,
        frame: Frame,
        photo: NDArray[np.uint8],
        passes: Passes,
        camera: Camera,
        class_ids: Sequence[int],
        facts: Mapping[str, Any],
    ) -> None:
        """`class_ids` has an entry for each number in `passes.instances`, from 1."""
        numbers, (width, height) = passes.instances.astype(np.uint16), camera.size_wh
        colours = np.array([(0, 0, 0), *(self.palette[self.names[i]][::-1] for i in class_ids)], np.uint8)
        # Rows in reverse give blue, green and red the camera's back, up and right.
        normals = cv2.transform(cv2.merge(list(passes.normals)), np.ascontiguousarray(camera.axes[::-1]))
        normals = normals / (np.sqrt(np.einsum("ijk,ijk->ij", normals, normals))[..., None] + 1e-9)
        images = {
            "depth": (passes.depth_m * DEPTH_STEPS_PER_M).round().clip(max=NO_DEPTH).astype(np.uint16),
            "normals": cv2.convertScaleAbs(normals, alpha=127.5, beta=127.5),
            "segmentation": colours.take(numbers, 0),
            "instances": numbers,
        }
        for folder, image in images.items():
            write_bytes(frame.path(self.root, folder, ".png"), cv2.imencode(".png", image)[1].tobytes())

        objects, lines = [], []
        for number, shape in outline_objects(numbers).items():
            class_id, ignore, (x, y, w, h) = class_ids[number - 1], shape["area"] < MIN_OBJECT_PIXELS, shape["bbox"]
            objects.append({"track": number, "class": self.names[class_id], "ignore": ignore, **shape})
            if not ignore:
                shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
                lines.append(f"{class_id} {' '.join(f'{share:.6f}' for share in shares)}\n")
        record = {"format_version": FORMAT_VERSION, "sequence": frame.sequence, **facts, "objects": objects}
        jpeg = cv2.imencode(".jpg", photo, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1]
        write_bytes(frame.path(self.root, "labels", ".txt"), "".join(lines).encode())
        write_bytes(frame.path(self.root, "images", ".jpg"), jpeg.tobytes())
        write_bytes(frame.path(self.root, RECORDS, ".json"), json.dumps(record).encode())

    def video_path(self, frame: Frame) -> Path:
        return self.root / "videos" / frame.split / f"{frame.sequence}.mp4"

    def write_video(self, frames: Sequence[Frame], fps: float, size_wh: tuple[int, int], scratch: Path) -> None:
        path = self.video_path(frames[0])
        writer = cv2.VideoWriter(str(scratch / path.name), cv2.VideoWriter.fourcc(*"mp4v"), fps, size_wh)
        if not writer.isOpened():
            raise YOLOUAVError(f"OpenCV cannot write {path.name} at {fps} frames a second. The frames are all there.")
        for frame in frames:
            writer.write(read_image(frame.path(self.root, "images", ".jpg")))
        writer.release()
        with replacing(path) as partial:
            shutil.move(scratch / path.name, partial)


def _colour_of(name: str) -> list[int]:
    """Never black, and the same in every dataset."""
    return [32 + byte % 224 for byte in hashlib.sha256(name_key(name).encode()).digest()[:3]]
