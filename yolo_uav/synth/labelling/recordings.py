"""Finding the colour image, class mask and depth image of each frame, in the layouts of three simulators."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yolo_uav.data.formats import synth, uemm_air
from yolo_uav.data.formats.labels import numbered_lines
from yolo_uav.data.formats.pairing import IMAGE_SUFFIXES, Finder
from yolo_uav.errors import BadFileError, MissingFileError

SUFFIXES = (*IMAGE_SUFFIXES, ".pfm", ".ppm")
_DEPTH_FOLDERS = ("DepthPlanarImage", "DepthVisImage", "DepthPerspectiveImage")
AIRSIM_LOG = "airsim_rec.txt"
_AIRSIM_NAME = re.compile(r"img_(?P<camera>[^\t;,\"]*)_(?P<type>\d+)_\d+\.(?:png|pfm|ppm|jpg)", re.IGNORECASE)
SCENE, DEPTH_PLANAR, DEPTH_PERSPECTIVE, DEPTH_VIS, SEGMENTATION = "0", "1", "2", "3", "5"
"""AirSim's image types."""


@dataclass(frozen=True)
class Shot:
    """A path may not exist; it then says where the file should be."""

    image: Path
    mask: Path
    depth: Path
    sequence: str
    radial: bool = False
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
    return shots


def _names(root: Path, files: Finder, *folders: str) -> list[Path]:
    """Every frame in any of the folders, as a path below it, so that one without a mask is reported too."""
    found = filter(None, (files.find(root / folder) for folder in folders))
    names = (path.relative_to(folder) for folder in found for path in files.walk(folder, SUFFIXES))
    return sorted({str(name.with_suffix("")).casefold(): name for name in names}.values())


def _partner(root: Path, files: Finder, name: Path, folder: str) -> Path:
    return files.named(name.stem, [root / folder / name.parent], SUFFIXES) or root / folder / name.with_suffix(".png")


def _uemm_air(root: Path, files: Finder) -> Iterator[Shot]:
    names = _names(root, files, "SceneImage", "SegmentationImage")
    depths = next((folder for folder in _DEPTH_FOLDERS if files.find(root / folder)), _DEPTH_FOLDERS[0])
    for name, sequence in zip(names, uemm_air.groups_of(names), strict=True):
        image, mask = (_partner(root, files, name, folder) for folder in ("SceneImage", "SegmentationImage"))
        facts = dict(zip(("flight", "scene"), uemm_air.named_facts(name), strict=True))
        yield Shot(image, mask, _partner(root, files, name, depths), sequence, "Perspective" in depths, facts)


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
            depth = next((kind for kind in (DEPTH_PLANAR, DEPTH_PERSPECTIVE, DEPTH_VIS) if kind in types), None)
            if depth is None:
                raise BadFileError(f"{log}:{number}: that camera has no depth image. Record ImageType 1 as well.")
            mask, any_mask = types[SEGMENTATION], True
            yield Shot(types.get(SCENE, mask), mask, types[depth], log.parent.name, depth == DEPTH_PERSPECTIVE)
    if not any_mask:
        raise BadFileError(f"{log} lists no segmentation image. Record ImageType 5 and 1 with the same camera.")
