"""COCO JSON (Lin et al., "Microsoft COCO: Common Objects in Context", ECCV 2014).

    annotations/instances_train.json    `images`, `categories` and `annotations`; `bbox` is left, top, width, height
    images/train/a.jpg                  or another usual place, or the folder that the YAML's `images` key gives

Categories are matched by name, whatever their ids. A crowd is an ignored region of its class.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yolo_uav.data.formats.labels import BAD_ROW, NO_IMAGE, Entry, Row, Scan, around, from_xywh
from yolo_uav.errors import BadFileError, MissingFileError
from yolo_uav.files import read_json

_PROBES = 200
"""How many of a file's images are looked for to choose their folder."""


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    for path in [scan.files.require(source) for source in sources]:
        yield from _read_file(scan, path)


def _read_file(scan: Scan, path: Path) -> Iterator[Entry]:
    images = read_images(scan, path)
    folders, bare = _image_folders(scan, path, [name for name, _, _ in images])
    for name, item, rows in images:
        if image := scan.files.image(last_part(name) if bare else name, folders):
            entry = Entry(image, rows, stated_wh=(item.get("width"), item.get("height")))
            entry.flight, entry.scene = _facts(item.get("flight"), int, float), _facts(item.get("scene"), str)
            yield entry
        else:
            scan.report(NO_IMAGE, path, f"'{name}' is not in {folders[0]}")


def read_images(scan: Scan, path: Path) -> list[tuple[str, dict[str, Any], list[Row]]]:
    """The file name, the record and the rows of each image, in order of name."""
    content = read_json(path)
    images = _by_id(content, path, "images", "file_name", "filename")
    categories = _by_id(content, path, "categories", "name")
    rows: dict[str, list[Row]] = {image_id: [] for image_id in images}
    for index, item in enumerate(_list(content, path, "annotations", "annotation")):
        where = f"{path}: annotations[{index}]"
        try:
            rows[_id(item["image_id"])].append(_row(item, categories[_id(item["category_id"])][0], where))
        except KeyError as error:
            scan.report(BAD_ROW, where, f"the key, image id or category id {error} is missing")
        except (TypeError, ValueError, AttributeError, OverflowError):
            scan.report(BAD_ROW, where, "it has no `bbox` of four numbers")
    if not any(rows.values()) and (annotations := _list(content, path, "annotations", "annotation")):
        first = scan.problems[-len(annotations)]
        raise BadFileError(f"{first}, and no other annotation can be read. Export the file again as COCO JSON.")
    # Roboflow lists its project as a category that has no boxes and is the others' `supercategory`.
    groups = {str(item.get("supercategory")) for name, item in categories.values() if item.get("supercategory") != name}
    groups -= {row.label for found in rows.values() for row in found}
    scan.declared += [name for name, _ in categories.values() if name not in groups]
    return sorted(((name, item, rows[key]) for key, (name, item) in images.items()), key=lambda image: image[0])


def _facts(mapping: Any, *kinds: type) -> dict[str, Any]:
    """What `annotate` adds to an image. Other programs may use the same keys for something else."""
    return {key: value for key, value in mapping.items() if type(value) in kinds} if isinstance(mapping, dict) else {}


def _row(item: dict[str, Any], name: str, where: str) -> Row:
    mask = _mask(item.get("segmentation"))
    if item.get("bbox") or not mask:
        if not isinstance(item["bbox"], list):
            raise TypeError
        box = from_xywh(*map(float, item["bbox"]))
    else:
        box = around([value for polygon in mask for value in polygon])
    crowd = any(item.get(key) in (1, "1", "true") for key in ("iscrowd", "ignore"))
    return Row(name, box, crowd, mask, where)


def _mask(value: Any) -> Any:
    """A `segmentation` as polygons or run lengths, or None if it is neither. The box stands without it."""
    if isinstance(value, dict):
        size, counts = value.get("size"), value.get("counts", 0)
        if not isinstance(size, list) or [type(side) for side in size] != [int, int]:
            return None
        runs = isinstance(counts, list) and all(type(run) is int and run >= 0 for run in counts)
        return value if isinstance(counts, str) or (runs and sum(counts) == size[0] * size[1]) else None
    try:
        polygons = [list(map(float, points)) for points in (value if isinstance(value[0], list) else [value])]
        return [points for points in polygons if len(points) >= 6 and around(points)] or None
    except (TypeError, ValueError, IndexError, OverflowError):
        return None


def _list(content: Any, path: Path, *keys: str) -> list[Any]:
    for key in keys:
        if isinstance(content, dict) and isinstance(content.get(key), list):
            return list(content[key])
    raise BadFileError(f"{path} has no `{keys[0]}` list, so it is not COCO labels. Export it as COCO JSON.")


def _by_id(content: Any, path: Path, key: str, *name_keys: str) -> dict[str, tuple[str, dict[str, Any]]]:
    """The name and the whole record of each image or category."""
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    for index, item in enumerate(_list(content, path, key)):
        names = [item[name] for name in name_keys if item.get(name) is not None] if isinstance(item, dict) else []
        if not names or "id" not in item:
            raise BadFileError(f"{path}: {key}[{index}] lacks `id` or `{name_keys[0]}`. Add it.")
        name = str(names[0]).strip()
        if found.setdefault(_id(item["id"]), (name, item))[0] != name:
            raise BadFileError(f"{path}: {key}[{index}] repeats the id {item['id']!r}. Give each its own id.")
    return found


def _id(value: Any) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def last_part(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def _image_folders(scan: Scan, path: Path, names: list[str]) -> tuple[list[Path], bool]:
    """Where most of the images are, and whether the folders in their names (another machine's) must be dropped."""
    root, parts = scan.spec.root, (path.stem, path.stem.rpartition("_")[2], scan.split, "")
    bases = [path.parent / "images", path.parent, root / "images", root, path.parent.parent]
    usual = dict.fromkeys([path.parent, *(base / part for part in parts for base in bases)])
    given = scan.folders("images")
    probes = names[:: len(names) // _PROBES + 1]

    def hits(choice: tuple[list[Path], bool]) -> int:
        return sum(bool(scan.files.image(last_part(name) if choice[1] else name, choice[0])) for name in probes)

    places = [given] if given else [[folder] for folder in usual]
    best = max(((folders, bare) for bare in (False, True) for folders in places), key=hits)
    if names and not hits(best):
        looked = given[0] if given else f"the usual folders of {root}"
        remedy = "Give their folder as `images:` in the data YAML."
        raise MissingFileError(f"The images of {path}, such as '{names[0]}', are not in {looked}. {remedy}")
    return best
