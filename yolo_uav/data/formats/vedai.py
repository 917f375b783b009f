"""VEDAI (Razakarivony and Jurie, "Vehicle detection in aerial imagery: a small target detection benchmark", 2016).

    Vehicules1024/00000000_co.png       colour, with its near-infrared partner in 00000000_ir.png
    Annotations1024/annotation.txt      every object of every image; also as annotation1024.txt
    Annotations1024/fold01.txt          an image's number on each line; fold01test.txt has the others

Each oriented box becomes the upright box around it. The few motorcycles and buses are ignored regions.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats.labels import Entry, Row, Scan, around, numbers

CLASS_CODES = (1, 2, 4, 5, 9, 10, 11, 23, 31)
"""The number that the labels give each class, in the order of `names`."""
_INDEXES = {code: index for index, code in enumerate(CLASS_CODES)} | dict.fromkeys((7, 8, 201))
_FORM = "image x_centre y_centre angle x1 x2 x3 x4 y1 y2 y3 y4 class whole occluded"
_TABLES = ("annotation.txt", "annotation1024.txt", "annotation512.txt")


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    files = scan.files
    folds = [files.require(source) for source in sources]
    folders = scan.folders("images") or [files.require(scan.spec.root / "Vehicules1024")]
    table = files.require(
        *(folder / name for folder in scan.folders("labels") or [folds[0].parent] for name in _TABLES)
    )
    rows: dict[float, list[Row]] = defaultdict(list)
    for where, (number, row) in scan.parsed(table, _parse, _FORM):
        rows[number].append(row.at(where))
    for image in sorted({image for fold in folds for image in scan.listed_images(fold, folders, _colour_name)}):
        yield Entry(image, rows[int(image.stem.partition("_")[0])])


def _colour_name(line: str) -> str:
    """A spreadsheet drops a number's leading zeros. What is no number names no image."""
    number = re.match(r"\d{1,8}(?!\d)", line)
    return f"{int(number[0]):08}_co" if number else ""


def _parse(line: str) -> tuple[float, Row]:
    values = numbers(line, 15)
    if values[12] not in _INDEXES:
        raise ValueError(line)
    corners = [value for corner in zip(values[4:8], values[8:12], strict=True) for value in corner]
    return values[0], Row(_INDEXES[int(values[12])], around(corners))
