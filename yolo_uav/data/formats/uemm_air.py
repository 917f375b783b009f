"""UEMM-Air (Yao et al., "UEMM-Air: Make Unmanned Aerial Vehicles Perform More Multi-modal Tasks").

    SceneImage/Scene7_20_45_Park.png    number, height in metres, angle below the horizon, map
    Annotation/Scene7_20_45_Park.xml    Pascal VOC

This follows its generator, since the released archives were not seen. It has no official split, so a seeded fifth of
the maps is for validation, or of the scene numbers if there is one map.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from yolo_uav.data.formats import voc
from yolo_uav.data.formats.labels import Entry, Scan
from yolo_uav.data.formats.pairing import seeded_split

VAL_SHARE = 0.2
_NAME = re.compile(r"scene(?P<number>\d+)_(?P<height>\d+)_(?P<angle>\d+)_(?P<map>.+)", re.IGNORECASE)


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    images = [image for source in sources for image in scan.files.walk(scan.files.require(source))]
    labels = scan.folders("labels") or [
        scan.files.require(*(scan.spec.root / n for n in ("Annotation", "Annotations")))
    ]
    groups = dict(zip(images, groups_of(images), strict=True))
    wanted = set(seeded_split(set(groups.values()), scan.split, VAL_SHARE))
    for entry in voc.entries(scan, (image for image in images if groups[image] in wanted), labels):
        entry.sequence, (entry.flight, entry.scene) = groups[entry.image], named_facts(entry.image)
        yield entry


def named_facts(image: Path) -> tuple[dict[str, float], dict[str, str]]:
    """The flight and the scene, as far as a file's name tells them."""
    if not (name := _NAME.fullmatch(image.stem)):
        return {}, {}
    return {"altitude_m": float(name["height"]), "pitch_deg": -float(name["angle"])}, {"ground": name["map"]}


def groups_of(images: Sequence[Path]) -> list[str]:
    """For each image, the broadest group that still leaves two to share out between the splits."""
    names = [_NAME.fullmatch(image.stem) for image in images]
    for part in ("map", "number"):
        groups = [name[part].lower() if name else image.stem for name, image in zip(names, images, strict=True)]
        if len(set(groups)) > 1:
            return groups
    return [image.stem for image in images]
