"""xView (Lam et al., "xView: Objects in Context in Overhead Imagery", 2018).

    train_images/10.tif
    xView_train.geojson     features with `image_id`, `type_id` and `bounds_imcoords` ("x1,y1,x2,y2")

The published validation images have no labels, so where `train` and `val` name the same file, a seeded fifth of its
images is for validation.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats.labels import BAD_ROW, NO_IMAGE, NO_LABELS, Entry, Row, Scan, numbers
from yolo_uav.data.formats.pairing import seeded_split
from yolo_uav.errors import BadFileError
from yolo_uav.files import read_json

VAL_SHARE = 0.2
_UNUSED_IDS = {14, 16, 22, 30, 31, 39, 43, 46, 48, 58, 67, 68, 69, 70, 75, 78, 80, 81, 82, 85, 87, 88, 90, 92}
TYPE_IDS = tuple(type_id for type_id in range(11, 95) if type_id not in _UNUSED_IDS)
"""The `type_id` of each of the 60 classes, in the order of `names`."""
_INDEXES = {type_id: index for index, type_id in enumerate(TYPE_IDS)}


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    files, spec = scan.files, scan.spec
    paths = [files.require(source) for source in sources]
    folders = scan.folders("images") or [files.require(spec.root / "train_images")]
    rows: dict[str, list[Row]] = defaultdict(list)
    for path in paths:
        _add_rows(scan, path, rows)
    images = {name: files.image(name, folders) for name in rows}
    for image in sorted({image for folder in folders for image in files.walk(folder)} - set(images.values())):
        scan.report(NO_LABELS, image)
    shared = scan.split != "test" and spec.sources.get("train") == spec.sources.get("val")
    for name in seeded_split(rows, scan.split, VAL_SHARE) if shared else sorted(rows):
        if found := images[name]:
            yield Entry(found, rows[name])
        else:
            scan.report(NO_IMAGE, paths[0], f"'{name}' is not in {folders[0]}")


def _add_rows(scan: Scan, path: Path, rows: dict[str, list[Row]]) -> None:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("features"), list):
        raise BadFileError(f"{path} has no `features` list, so it is not xView's GeoJSON. Check the file.")
    for index, feature in enumerate(content["features"]):
        where = f"{path}: features[{index}]"
        try:
            values = feature["properties"]
            found, type_id = rows[str(values["image_id"])], int(values["type_id"])
            x1, y1, x2, y2 = numbers(values["bounds_imcoords"], 4)
        except (KeyError, TypeError, ValueError, OverflowError):
            scan.report(BAD_ROW, where, "it lacks `image_id`, `type_id` or four numbers in `bounds_imcoords`")
            continue
        if type_id in _INDEXES:
            found.append(Row(_INDEXES[type_id], (x1, y1, x2, y2), where=where))
        else:
            scan.report(BAD_ROW, where, f"`type_id` {type_id} is none of xView's 60 classes")
