"""What `yolo_uav synth` writes. docs/generated-data.md describes the format, which every later release must read.

images/train/s0000_0000.jpg
records/train/s0000_0000.json   the scene, the flight and the objects
"""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any, TypedDict

from yolo_uav.data.formats.labels import Entry, Row, Scan, from_xywh
from yolo_uav.data.formats.pairing import mirrors
from yolo_uav.errors import BadFileError
from yolo_uav.files import read_json

FORMAT_VERSION = 1
RECORDS = "records"


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    images = [image for source in sources for image in scan.files.walk(scan.files.require(source))]
    for image, path in scan.pair(images, ".json", lambda image: mirrors(image, [RECORDS]) or [image.parent]):
        if path:
            entry = Entry(image)
            entry.rows = _rows(path, entry)
            yield entry


class Record(TypedDict):
    sequence: str
    flight: dict[str, float]
    scene: dict[str, str]
    rows: list[Row]


def read_record(path: Path) -> Record:
    content, remedy = read_json(path), "Delete it, and run `synth` again."
    if not isinstance(content, dict) or not isinstance(version := content.get("format_version"), int):
        raise BadFileError(f"{path} is no record of a generated frame. {remedy}")
    if version > FORMAT_VERSION:
        raise BadFileError(f"{path} has format {version}. Upgrade yolo_uav to read it.")
    try:
        flight = {key: float(value) for key, value in content["flight"].items()}
        if not all(map(isfinite, flight.values())) or not 0 < flight.get("fov_deg", 90) < 180:
            raise ValueError("a number in `flight` is out of range")
        rows = [_row(item, f"{path}: objects[{index}]") for index, item in enumerate(content["objects"])]
        scene = {key: str(value) for key, value in content["scene"].items()}
        return Record(sequence=str(content["sequence"]), flight=flight, scene=scene, rows=rows)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise BadFileError(f"{path} is damaged ({error!r}). {remedy}") from None


def _row(item: Any, where: str) -> Row:
    box = from_xywh(*map(float, item["bbox"]))
    return Row(str(item["class"]), box, bool(item["ignore"]), item["segmentation"], where)


def _rows(path: Path, entry: Entry) -> Iterator[Row]:
    record = read_record(path)
    entry.sequence, entry.flight, entry.scene = record["sequence"], record["flight"], record["scene"]
    yield from record["rows"]
