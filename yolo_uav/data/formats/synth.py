"""What `yolo_uav synth` writes. docs/generated-data.md describes the format, which every later release must read.

images/train/s0000_0000.jpg
records/train/s0000_0000.json   the scene, the flight and the objects
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yolo_uav.data.formats.labels import Entry, Row, Scan, from_xywh, read_json
from yolo_uav.data.formats.pairing import mirrors
from yolo_uav.errors import BadFileError

FORMAT_VERSION = 1
RECORDS = "records"


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    images = [image for source in sources for image in scan.files.walk(scan.files.require(source))]
    for image, path in scan.pair(images, ".json", lambda image: mirrors(image, [RECORDS]) or [image.parent]):
        if path:
            entry = Entry(image)
            entry.rows = _rows(path, entry)
            yield entry


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(version := record.get("format_version"), int):
        raise BadFileError(f"{path} is no record of a generated frame. Delete it, and run `synth` again.")
    if version > FORMAT_VERSION:
        raise BadFileError(f"{path} has format {version}. Upgrade yolo_uav to read it.")
    return record


def _rows(path: Path, entry: Entry) -> Iterator[Row]:
    record = read_record(path)
    try:
        entry.sequence, entry.scene = str(record["sequence"]), {k: str(v) for k, v in record["scene"].items()}
        entry.flight = {key: float(value) for key, value in record["flight"].items()}
        for index, item in enumerate(record["objects"]):
            box, where = from_xywh(*map(float, item["bbox"])), f"{path}: objects[{index}]"
            yield Row(str(item["class"]), box, bool(item["ignore"]), item["segmentation"], where)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadFileError(f"{path} is damaged ({error!r}). Delete it, and run `synth` again.") from None
