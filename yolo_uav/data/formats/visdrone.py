"""VisDrone-DET (Zhu et al., "Detection and Tracking Meet Drones Challenge", TPAMI 2021).

    VisDrone2019-DET-train/images/0000002_00448_d_0000015.jpg
    VisDrone2019-DET-train/annotations/0000002_00448_d_0000015.txt

Rows are `left,top,width,height,score,category,truncation,occlusion`. Category 0 is an ignored region and 1 to 10 are
the classes in the order of `names`. Category 11, "others", is dropped: the official toolkit neither scores nor protects
it. An object with score 0 is an ignored region of its class. A file's name starts with its sequence.
"""

from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats.labels import Entry, Row, Scan, from_xywh, numbers

_FORM = "left,top,width,height,score,category,truncation,occlusion"
_REGION, _OTHERS = 0, 11


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    for folder in [scan.files.require(source / "images", source / source.name / "images") for source in sources]:
        pairs = scan.pair(scan.files.walk(folder, deep=False), ".txt", lambda image: [image.parents[1] / "annotations"])
        scan.report_strays(pairs)
        for image, label in pairs:
            if label:
                yield Entry(image, scan.rows(label, _parse, _FORM), sequence=image.stem.partition("_")[0])


def _parse(line: str) -> Row | None:
    left, top, width, height, score, category, *_ = numbers(line, 8)
    if category == _OTHERS:
        return None
    return Row(None if category == _REGION else category - 1, from_xywh(left, top, width, height), ignored=score == 0)
