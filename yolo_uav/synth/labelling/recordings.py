"""Finding the colour image, class mask and depth image of each frame, in the layouts of three simulators."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from yolo_uav.data.formats import synth, uemm_air
from yolo_uav.data.formats.labels import numbered_lines
from yolo_uav.data.formats.pairing import IMAGE_SUFFIXES, Finder
from yolo_uav.errors import BadFileError, MissingFileError

SUFFIXES = (*IMAGE_SUFFIXES, ".pfm", ".ppm")
AIRSIM_LOG = "airsim_rec.txt"
_AIRSIM_NAME = re.compile(r"img_(?P<camera>[^\t;,\"]*)_(?P<type>\d+)_\d+\.(?:png|pfm|ppm|jpg)", re.IGNORECASE)
SCENE, DEPTH_PLANAR, DEPTH_PERSPECTIVE, DEPTH_VIS, SEGMENTATION = "0", "1", "2", "3", "5"
"""AirSim's image types."""
_DEPTH_FOLDERS = {
    DEPTH_PLANAR: "DepthPlanarImage",
    DEPTH_PERSPECTIVE: "DepthPerspectiveImage",
    DEPTH_VIS: "DepthVisImage",
}


@dataclass(frozen=True)
class Shot:
    """A path may not exist; it then says where the file should be."""

    image: Path | None
    """None in a recording without colour."""
    mask: Path
    depth: Path
    sequence: str
    depth_type: str = DEPTH_PLANAR
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Its `flight` and `scene`."""
    record: Path | None = None
    """A file that holds them instead."""


def find_shots(root: Path) -> list[Shot]:
    files = Finder()
    if not root.is_dir():
        raise MissingFileError(f"{root} is no folder. Give the recording as root=.")
    if files.find(root / "SegmentationImage"):
        shots = list(_uemm_air(root, files))
    elif files.find(root / "segmentation"):
        shots = list(_generated(root, files))
    else:
        logs = [log for folder in (root, *sorted(root.iterdir())) if (log := files.find(folder / AIRSIM_LOG))]
        shots = [shot for log in logs for shot in _airsim(log, files)]
    if not shots:
        raise MissingFileError(
            f"{root} holds no frames in a known layout. Give as root= the folder that has SegmentationImage/ "
            f"(UEMM-Air), segmentation/ (`synth`) or {AIRSIM_LOG} (AirSim)."
        )
    coloured = any(shot.image and shot.image.exists() for shot in shots)
    return shots if coloured else [replace(shot, image=None) for shot in shots]


def _names(root: Path, files: Finder, *folders: str) -> list[Path]:
    """Every frame in any of the folders, as a path below it, so that one without a mask is reported too."""
    found = filter(None, (files.find(root / folder) for folder in folders))
    names = (path.relative_to(folder) for folder in found for path in files.walk(folder, SUFFIXES))
    return sorted({str(name.with_suffix("")).casefold(): name for name in names}.values())


def _partner(root: Path, files: Finder, name: Path, folder: str) -> Path:
    return files.named(name.stem, [root / folder / name.parent], SUFFIXES) or root / folder / name.with_suffix(".png")


def _uemm_air(root: Path, files: Finder) -> Iterator[Shot]:
    names = _names(root, files, "SceneImage", "SegmentationImage")
    for name, sequence in zip(names, uemm_air.groups_of(names), strict=True):
        image, mask = (_partner(root, files, name, folder) for folder in ("SceneImage", "SegmentationImage"))
        facts = dict(zip(("flight", "scene"), uemm_air.named_facts(name), strict=True))
        depths = {kind: _partner(root, files, name, folder) for kind, folder in _DEPTH_FOLDERS.items()}
        kind = max(depths, key=lambda kind: (depths[kind].exists(), depths[kind].parent.exists()))
        yield Shot(image, mask, depths[kind], sequence, kind, facts)


def _generated(root: Path, files: Finder) -> Iterator[Shot]:
    for name in _names(root, files, "images", "segmentation"):
        image, mask, depth = (_partner(root, files, name, folder) for folder in ("images", "segmentation", "depth"))
        record = files.named(name.stem, [root / synth.RECORDS / name.parent], [".json"])
        yield Shot(image, mask, depth, name.stem.partition("_")[0], record=record)


def _airsim(log: Path, files: Finder) -> Iterator[Shot]:
    """Each row lists the images of one moment. Their names tell them apart, so the other columns do not matter."""
    folders, any_mask = [log.parent / "images", log.parent], False
    for number, line in numbered_lines(log):
        cameras: dict[str, dict[str, Path]] = {}
        for name in _AIRSIM_NAME.finditer(line):
            path = files.named(name[0], folders, [""]) or folders[0] / name[0]
            cameras.setdefault(name["camera"], {})[name["type"]] = path
        for types in (types for types in cameras.values() if SEGMENTATION in types):
            kind, any_mask = next((kind for kind in _DEPTH_FOLDERS if kind in types), DEPTH_PLANAR), True
            depth = types.get(kind, log.with_name(f"{log.name}:{number}: the depth image (ImageType 1)"))
            yield Shot(types.get(SCENE), types[SEGMENTATION], depth, log.parent.name, kind)
    if not any_mask:
        raise BadFileError(f"{log} lists no segmentation image. Record ImageType 5 and 1 with the same camera.")
