"""What a data YAML says about a simulator's masks and depth images, and reading them by it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_uav.data.imagery import read_values
from yolo_uav.data.spec import DataSpec
from yolo_uav.errors import BadFileError
from yolo_uav.synth.labelling.depth import FARTHEST_M, Depth
from yolo_uav.synth.labelling.recordings import DEPTH_PERSPECTIVE, DEPTH_VIS
from yolo_uav.text.names import name_key
from yolo_uav.text.synonyms import match_class

MAX_CLASSES, STRANGER = 254, 255
DEFAULT_FOV_DEG = 90.0
"""AirSim's."""
VIS_RANGE_M = 100.0
DEFAULT_RANGES_M = {np.dtype(np.uint8): VIS_RANGE_M, np.dtype(np.uint16): 655.35}


class Legend:
    """Classes are numbered from 1, in the order of `names` and then of the ignored labels that have a colour."""

    def __init__(self, spec: DataSpec) -> None:
        self.spec, options = spec, spec.options
        self._by_key = {name_key(name): name for name in (*spec.texts("ignore"), *spec.names)}
        self._by_key |= {name_key(label): name for name, labels in spec.merge.items() for label in labels}
        palette = self._table("palette", _colour, "[red, green, blue], each from 0 to 255")
        if not palette:
            raise BadFileError(f"{spec.yaml_path} has no `palette`. Add one as uemm-air.yaml has it, or use that file.")
        self.names = list(dict.fromkeys([*spec.names, *(name for name, _ in palette)]))
        if len(self.names) > MAX_CLASSES:
            raise BadFileError(f"{spec.yaml_path} has over {MAX_CLASSES} classes, which is the limit of `annotate`.")

        background = options.get("background", [])
        any_other = str(background).lower() == "any"
        self._classes = np.full(1 << 24, 0 if any_other else STRANGER, np.uint8)
        try:
            listed = [] if any_other else [background] if background and isinstance(background[0], str) else background
            self._classes[[0, *map(_colour, listed)]] = 0
        except (ValueError, TypeError, KeyError):
            raise BadFileError(f"{spec.yaml_path}: `background` must be `any` or a list of colours.") from None
        owners: dict[int, str] = {}
        for name, colour in palette:
            if owners.setdefault(colour, name) != name:
                raise BadFileError(f"{spec.yaml_path}: '{owners[colour]}' and '{name}' share a colour. Change one.")
            self._classes[colour] = self.names.index(name) + 1

        self.sizes_m = np.full((len(self.names) + 1, 3), np.nan, np.float32)
        for name, size in self._table("sizes", _size, "[length, width, height] in metres"):
            self.sizes_m[self.names.index(name) + 1] = np.fmax(self.sizes_m[self.names.index(name) + 1], size)
        self.fov_deg = spec.fov_deg or DEFAULT_FOV_DEG
        self._range_m = self._number("depth_max_m", FARTHEST_M)

    def _table(self, key: str, parse: Callable[[Any], Any], form: str) -> list[tuple[str, Any]]:
        where, rows = f"{self.spec.yaml_path}: `{key}`", self.spec.options.get(key, {})
        if not isinstance(rows, dict):
            raise BadFileError(f"{where} must have a line for each class, with its name and then {form}.")
        found = []
        for label, values in rows.items():
            try:
                value = parse(values.split(",") if isinstance(values, str) else values)
            except (ValueError, TypeError):
                raise BadFileError(f"{where}: '{label}' must have {form}.") from None
            found.append((match_class(label, self._by_key, where), value))
        return found

    def _number(self, key: str, most: float) -> float | None:
        try:
            values = list(map(float, self.spec.texts(key)))
            if len(values) <= 1 and all(0 < value <= most for value in values):
                return values[0] if values else None
        except ValueError:
            pass
        raise BadFileError(f"{self.spec.yaml_path}: `{key}` must be a number over 0 and up to {most:g}.")

    def read_mask(self, path: Path) -> tuple[NDArray[np.uint8], str | None]:
        """Each pixel's class or 0, and what is wrong if it has colours that are not in the palette."""
        blue_green_red = cv2.cvtColor(_decoded(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2BGRA)
        colours = blue_green_red.view("<u4")[..., 0] & 0xFFFFFF
        classes = self._classes.take(colours)
        if classes.max() < STRANGER:
            return classes, None
        strangers = classes == STRANGER
        found, counts = np.unique(colours[strangers], return_counts=True)
        classes[strangers] = 0
        shown = [f"{list(int(found[i]).to_bytes(3, 'big'))} in {counts[i]} pixels" for i in np.argsort(-counts)[:3]]
        more = f" and {len(found) - 3} more" * (len(found) > 3)
        return classes, f"{', '.join(shown)}{more}. Add to `palette` or `background` in {self.spec.yaml_path.name}"

    def read_depth(self, path: Path, kind: str) -> Depth:
        """`kind` is AirSim's image type."""
        values, radial = _decoded(path, cv2.IMREAD_UNCHANGED), kind == DEPTH_PERSPECTIVE
        if values.ndim == 3:
            if values.shape[2] > 1 and (values[::7, ::7, 0] != values[::7, ::7, 1]).any():
                raise BadFileError(f"{path} is in colour, and a depth image is grey. Record the depth itself.")
            values = cv2.extractChannel(values, 0)
        if path.suffix.lower() == ".pfm":  # AirSim writes the top row first, against the format's rule.
            values = np.ascontiguousarray(values[::-1])
        if values.dtype in DEFAULT_RANGES_M:
            range_m = self._range_m or DEFAULT_RANGES_M[values.dtype]
            step_m = range_m / np.iinfo(values.dtype).max
            if values.min() == np.iinfo(values.dtype).max:
                raise BadFileError(f"{path} is all white, so it shows no depth. Record it with PixelsAsFloat.")
            return Depth(values, step_m, step_m, range_m, radial)
        if kind == DEPTH_VIS:
            return Depth(values, VIS_RANGE_M, 0.0, VIS_RANGE_M)
        return Depth(values, 1.0, 0.0, math.inf, radial)


def _decoded(path: Path, flags: int) -> NDArray[Any]:
    if not path.is_file():
        raise BadFileError(f"{path} does not exist. Put it there, or remove the frame's other images.")
    return read_values(path, flags)


def _colour(values: Any) -> int:
    red, green, blue = bytes(map(int, values))
    return red << 16 | green << 8 | blue


def _size(values: Any) -> list[float]:
    length, width, height = map(float, values)
    if not all(0 < side < FARTHEST_M for side in (length, width, height)):
        raise ValueError(values)
    return [max(length, width), min(length, width), height]
