"""DOTA (Xia et al., "DOTA: A Large-scale Dataset for Object Detection in Aerial Images", CVPR 2018).

    train/images/P0000.png
    train/labelTxt/P0000.txt    `imagesource:` and `gsd:` lines, then rows of x1 y1 x2 y2 x3 y3 x4 y4 class difficult

Each oriented box becomes the upright box around it. A difficult object is an ignored region of its class.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ultralytics.utils import LOGGER

from yolo_uav.data.formats.labels import Entry, Row, Scan, around, fields

_FORM = "x1 y1 x2 y2 x3 y3 x4 y4 class difficult"
_LABEL_FOLDERS = ("labelTxt", "labelTxt-v1.0/labelTxt", "labelTxt-v1.0")
_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:\s*(\d+(?:\.\d+)?$)?", re.IGNORECASE)


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    for source in sources:
        yield from _read_folder(scan, source)
    LOGGER.info(f"{scan.split}: DOTA's oriented boxes are read as the upright boxes around them")


def _read_folder(scan: Scan, source: Path) -> Iterator[Entry]:
    images = scan.files.walk(scan.files.require(source / "images"))
    folders = scan.folders("labels") or [source / name for name in _LABEL_FOLDERS]
    pairs = scan.pair(images, ".txt", lambda _: folders)
    scan.report_strays(pairs)
    for image, label in pairs:
        if label:
            flight: dict[str, float] = {}
            yield Entry(image, scan.rows(label, partial(_parse, flight=flight), _FORM), flight=flight)


def _parse(line: str, flight: dict[str, float]) -> Row | None:
    """Parse a row, or note the ground sample distance in `flight`."""
    if header := _HEADER.match(line):
        if header[1].lower() == "gsd" and float(header[2] or 0):
            flight["gsd_m"] = float(header[2])
        return None
    values = fields(line)
    words = values[8:]
    difficult = words.pop() != "0" if len(words) > 1 and words[-1].isdecimal() else False
    if not words or words[0].isdecimal():
        raise ValueError(line)
    return Row(" ".join(words), around([float(value) for value in values[:8]]), difficult)
