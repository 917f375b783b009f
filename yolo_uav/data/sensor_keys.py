"""The `modalities:` key of a data YAML. docs/modalities.md describes it."""

from collections import Counter
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from yolo_uav.data.modalities import Kind, Modality
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.errors import BadFileError, suggest
from yolo_uav.text.names import name_key

MAX_MODALITIES = 16
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KEYS = ("folder", "suffix", "kind", "bands", "resize", "homography", "range", "crop")
_NAMES: dict[Kind, tuple[str, ...]] = {
    "colour": ("rgb", "colour", "color", "visible", "vis"),
    "intensity": ("thermal", "infrared", "ir", "lwir", "tir"),
    "bands": ("multispectral", "bands"),
    "depth": ("depth",),
    "normals": ("normals", "normal", "surface normals"),
    "segmentation": ("segmentation", "seg", "mask", "masks"),
}
_KINDS = {name_key(name): kind for kind, names in _NAMES.items() for name in (kind, *names)}


def read_sensors(listed: Any, path: Path) -> Sensors:
    """`listed` is the key's value, with every number still as text."""
    if not listed:
        return PLAIN
    if not isinstance(listed, dict) or len(listed) > MAX_MODALITIES:
        raise BadFileError(
            f"{path}: `modalities` must name up to {MAX_MODALITIES} folders, as in `{{rgb: images, thermal: thermal}}`."
        )
    modalities = [_modality(name.strip(), keys, f"{path}: `modalities`: {name}") for name, keys in listed.items()]
    for tell, what in ((lambda m: name_key(m.name), "name"), (lambda m: (m.folder, m.suffix, m.bands), "files")):
        if twice := [m.name for m in modalities if Counter(map(tell, modalities))[tell(m)] > 1]:
            raise BadFileError(f"{path}: the modalities {' and '.join(twice)} have the same {what}. Change one.")
    return Sensors(tuple(modalities))


def _modality(name: str, keys: Any, where: str) -> Modality:
    if isinstance(keys, str):
        keys = {"suffix" if keys.startswith(("_", "-")) else "folder": keys}
    if not isinstance(keys, dict) or not name_key(name):
        raise BadFileError(f"{where} must be a folder, or a mapping such as `{{folder: thermal, resize: true}}`.")
    keys = {key.strip().lower(): value for key, value in keys.items()}
    for key, value in keys.items():
        if key not in _KEYS:
            hint = suggest(key, _KEYS) or f" Use {', '.join(_KEYS)}."
            raise BadFileError(f"{where}: `{key}` is not a key.{hint}")
        if key in ("folder", "suffix", "kind", "resize") and not isinstance(value, str):
            raise BadFileError(f"{where}: `{key}` must be a single value.")
    bands, crop = _numbers(keys, "bands", None, where), _numbers(keys, "crop", 4, where)
    homography, levels = _numbers(keys, "homography", 9, where), _numbers(keys, "range", 2, where)
    kind = _KINDS.get(name_key(keys.get("kind", name)), None if "kind" in keys else "bands" if bands else "intensity")
    resize = TRUTH.get(keys.get("resize", "false").lower())
    rules = [
        (kind is not None, f"`kind` must be one of {', '.join(get_args(Kind))}"),
        (resize is not None, "`resize` must be true or false"),
        (not (resize and homography), "give `resize` or `homography`, not both"),
        (all(band >= 1 and band.is_integer() for band in bands), "`bands` count from 1"),
        (kind in ("bands", "intensity") or len(bands) in (0, 1, 3), "`bands` must list one band or three"),
        (min(crop, default=0) >= 0, "`crop` must hold margins of 0 or more"),
        (not levels or levels[0] < levels[1], "`range` must go from low to high"),
        (not homography or np.linalg.matrix_rank(np.reshape(homography, (3, 3))) == 3, "`homography` has no inverse"),
    ]
    for holds, rule in rules:
        if not holds:
            raise BadFileError(f"{where}: {rule}.")
    return Modality(
        name,
        cast(Kind, kind),
        folder="/".join(Path(keys.get("folder", "").strip().replace("\\", "/")).parts),
        suffix=keys.get("suffix", "").strip(),
        bands=tuple(map(int, bands)),
        resize=bool(resize),
        homography=homography,
        border_px=tuple(map(int, crop)),
        levels=(levels[0], levels[1]) if levels else None,
    )


def _numbers(keys: dict[str, Any], key: str, count: int | None, where: str) -> tuple[float, ...]:
    if key not in keys:
        return ()
    try:
        values = np.array(keys[key], float).ravel()
    except (TypeError, ValueError):
        values = np.zeros(0)
    if not values.size or values.size != (count or values.size) or not np.isfinite(values).all():
        raise BadFileError(f"{where}: `{key}` must be a list of {f'{count} ' if count else ''}numbers.")
    return tuple(values.tolist())
