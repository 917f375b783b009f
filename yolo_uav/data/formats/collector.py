"""The one place where rows of any format are checked, repaired or skipped, and become a `Sample`."""

from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from yolo_uav.data.formats.labels import BAD_ROW, Box, Entry, Problem, Row, Scan
from yolo_uav.data.formats.pairing import IMAGE_SUFFIXES
from yolo_uav.data.headers import Header, read_header, upright_size
from yolo_uav.errors import BadFileError, MissingFileError, one_line, suggest
from yolo_uav.records import EVERY_CLASS, Sample
from yolo_uav.text.names import name_key

BAD_IMAGE = "images left out because they cannot be read"
NO_PARTNER = "images left out because a modality is missing"
OTHER_SIZE = "images whose labels state another size, so check their boxes"
REPAIRED = "rows repaired (clipped, reordered or repeated)"
MAX_NORMALISED = 2.0
"""A share of the image beyond this is no overhang, but most likely a number of pixels."""
_ROUNDING_PX = 0.05


class Collector:
    """Turns the entries of one scan into samples, and counts what it had to do to their rows."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.names = scan.spec.names
        self.labelled = frozenset(range(len(self.names)))
        self.repairs: list[Problem] = []
        self._ids = {name_key(name): index for index, name in enumerate(self.names)}
        for name, labels in scan.spec.merge.items():
            self._ids |= dict.fromkeys(map(name_key, labels), self.names.index(name))
        self._ids |= {name_key(name): EVERY_CLASS for name in scan.spec.texts("ignore")}
        self._resolved: dict[str | float | None, int | str] = {None: EVERY_CLASS}
        self._sensors = scan.spec.sensors.afresh()
        self._lens = {"fov_deg": fov_deg} if (fov_deg := scan.spec.fov_deg) else {}

    def sample(self, entry: Entry) -> Sample | None:
        try:
            header = read_header(entry.image)
            images = self._paired(entry.image, size_wh := header.size_wh)
        except MissingFileError as error:
            self.scan.report(NO_PARTNER, str(error))
            return None
        except OSError as error:
            self.scan.report(BAD_IMAGE, entry.image, one_line(error))
            return None
        kept: dict[tuple[bool, int, Box], Row] = {}
        for row in entry.rows:
            try:
                class_id = self._class_id(row.label)
                box, repaired = _fit(row.xyxy, size_wh, entry.normalised)
            except ValueError as error:
                self.scan.report(BAD_ROW, row.where, str(error))
                continue
            key = (row.ignored or class_id == EVERY_CLASS, class_id, box)
            if repaired or key in kept:
                self.repairs.append(Problem(REPAIRED, row.where))
            kept.setdefault(key, row)
        self._check_stated_size(entry, size_wh)
        objects, regions = [key for key in kept if not key[0]], [key for key in kept if key[0]]
        masks = tuple(_in_pixels(kept[key].mask, size_wh) if entry.normalised else kept[key].mask for key in objects)
        if any(isinstance(mask, dict) and tuple(mask["size"]) != size_wh[::-1] for mask in masks):
            self.scan.report(OTHER_SIZE, entry.image, "its masks have another size, and are left out")
            masks = ()
        return Sample(
            images=images,
            size_wh=size_wh,
            names=self.names,
            labelled=self.labelled,
            boxes_xyxy=np.array([key[2] for key in objects], np.float32).reshape(-1, 4),
            class_ids=np.array([key[1] for key in objects], np.int64),
            ignored_xyxy=np.array([key[2] for key in regions], np.float32).reshape(-1, 4),
            ignored_class_ids=np.array([key[1] for key in regions], np.int64),
            sequence=entry.sequence,
            masks=masks if masks and all(masks) else None,
            flight=self._lens | entry.flight if entry.flight else _flight_of(header),
            scene=entry.scene or None,
        )

    def _paired(self, image: Path, size_wh: tuple[int, int]) -> dict[str, Path]:
        images = self._sensors.partners(image)
        for modality in self._sensors.running:
            path = images[modality.name]
            if path.suffix.lower() in IMAGE_SUFFIXES and path != image.absolute():
                try:
                    modality.check_size(path, upright_size(path), size_wh)
                except OSError as error:
                    raise OSError(f"its partner {path}: {one_line(error)}") from None
        return images

    def _class_id(self, label: str | float | None) -> int:
        if label not in self._resolved:
            self._resolved[label] = self._resolve(label)
        found = self._resolved[label]
        if isinstance(found, str):
            raise ValueError(found)
        return found

    def _resolve(self, label: str | float | None) -> int | str:
        """The class id, or why there is none."""
        if isinstance(label, str):
            if name_key(label) in self._ids:
                return self._ids[name_key(label)]
            return f"the class {label[:60]!r} is not in `names`.{suggest(label[:60], self.names)}".rstrip(".")
        if label is not None and label in self.labelled:
            return self._ids[name_key(self.names[int(label)])]
        return f"the class number gives index {label:g}, and `names` goes from 0 to {len(self.names) - 1}"

    def _check_stated_size(self, entry: Entry, size_wh: tuple[int, int]) -> None:
        try:
            width, height = map(float, entry.stated_wh)
        except (TypeError, ValueError, OverflowError):
            return
        if width and height and (width, height) != size_wh:
            detail = f"it is {size_wh[0]}x{size_wh[1]} upright, not {width:g}x{height:g}"
            self.scan.report(OTHER_SIZE, entry.image, detail)


def _flight_of(photo: Header) -> dict[str, float] | None:
    """What `predict` would read from the file, if that says how it looks at the ground."""
    with suppress(BadFileError):
        if (flight := photo.flight(photo.size_wh)).get("altitude_m", 0) > 0 and "pitch_deg" in flight:
            return flight
    return None


def _in_pixels(polygons: Any, size_wh: tuple[int, int]) -> Any:
    return polygons and [(np.reshape(points, (-1, 2)) * size_wh).ravel().tolist() for points in polygons]


def _fit(xyxy: Box, size_wh: tuple[int, int], normalised: bool) -> tuple[Box, bool]:
    """Return the box in pixels, ordered and clipped, and whether that changed it."""
    (x1, y1, x2, y2), (width, height) = xyxy, size_wh
    if not isfinite(x1 + y1 + x2 + y2):
        raise ValueError("a coordinate is not a finite number")
    if normalised:
        if max(map(abs, xyxy)) > MAX_NORMALISED:
            raise ValueError("coordinates must be shares of the image from 0 to 1, not pixels")
        x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
    if x1 >= 0 and y1 >= 0 and x1 + _ROUNDING_PX <= x2 <= width and y1 + _ROUNDING_PX <= y2 <= height:
        return (x1, y1, x2, y2), False  # Nearly every row ends here, much sooner.
    box = max(min(x1, x2), 0), max(min(y1, y2), 0), min(max(x1, x2), width), min(max(y1, y2), height)
    if min(box[2] - box[0], box[3] - box[1]) < _ROUNDING_PX:
        flat = min(abs(x2 - x1), abs(y2 - y1)) < _ROUNDING_PX
        raise ValueError(
            "the box has no width or no height" if flat else f"the box is outside the {width}x{height} image"
        )
    return box, abs(box[0] - x1) + abs(box[1] - y1) + abs(box[2] - x2) + abs(box[3] - y2) > _ROUNDING_PX
