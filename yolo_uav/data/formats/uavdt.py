"""UAVDT (Du et al., "The Unmanned Aerial Vehicle Benchmark: Object Detection and Tracking", ECCV 2018).

    UAV-benchmark-M/M0101/img000001.jpg
    UAV-benchmark-MOTD_v1.0/GT/M0101_gt_whole.txt   frame,track,left,top,width,height,out_of_view,occlusion,category
    UAV-benchmark-MOTD_v1.0/GT/M0101_gt_ignore.txt  ignored regions, in the same columns

Categories count from 1 in the order of `names`. The YAML's `test_sequences` are val and test, and the others are train.
Neighbouring frames are nearly the same, so `frame_step` keeps every nth.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats.labels import NO_IMAGE, NO_LABELS, Entry, Row, Scan, from_xywh, numbers
from yolo_uav.errors import BadFileError

NO_REGIONS = "sequences with no file of ignored regions"
_FORM = "frame,track,left,top,width,height,out_of_view,occlusion,category"
_LABELS = "_gt_whole.txt"


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    files, step = scan.files, _frame_step(scan)
    folders = {path.name: path for source in sources for path in files.require(source).iterdir() if path.is_dir()}
    truth = (scan.folders("labels") or [files.require(scan.spec.root / "UAV-benchmark-MOTD_v1.0" / "GT")])[0]
    labelled = {path.name.removesuffix(_LABELS) for path in truth.glob(f"[!.]*{_LABELS}")}
    for_test = {name.upper() for name in scan.spec.texts("test_sequences")}
    for name in sorted(folders.keys() | labelled):
        if (name.upper() in for_test) == (scan.split == "train"):
            continue
        labels = files.find(truth / f"{name}{_LABELS}")
        if not labels:
            scan.report(NO_LABELS, folders[name], f"{truth / name}{_LABELS} does not exist")
        elif name not in folders:
            scan.report(NO_IMAGE, labels, f"{sources[0] / name} does not exist")
        else:
            yield from _sequence(scan, folders[name], labels, step)


def _sequence(scan: Scan, folder: Path, labels: Path, step: int) -> Iterator[Entry]:
    rows: dict[float, list[Row]] = defaultdict(list)
    for where, (frame, row) in scan.parsed(labels, _parse, _FORM):
        rows[frame].append(row.at(where))
    regions = labels.with_name(f"{folder.name}_gt_ignore.txt")
    if found := scan.files.find(regions):
        for where, (frame, row) in scan.parsed(found, _parse, _FORM):
            rows[frame].append(row._replace(label=None, where=where))
    else:
        scan.report(NO_REGIONS, regions)
    images = {}
    for image in scan.files.walk(folder):
        if number := re.search(r"(?<!\d)\d+$", image.stem):
            images[int(number[0])] = image
        else:
            scan.report(NO_LABELS, image, "its name ends in no frame number")
    for frame in sorted(rows.keys() - images.keys()):
        scan.report(NO_IMAGE, rows[frame][0].where, f"frame {frame:g} is not in {folder}")
    for frame in sorted(images)[::step]:
        yield Entry(images[frame], rows[frame], sequence=folder.name)


def _frame_step(scan: Scan) -> int:
    text = ",".join(scan.spec.texts("frame_step", scan.split)) or "1"
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise BadFileError(f"{scan.spec.yaml_path}: `frame_step` must be a whole number from 1, not '{text}'.")
    return int(text)


def _parse(line: str) -> tuple[float, Row]:
    frame, _, left, top, width, height, _, _, category = numbers(line, 9)
    return frame, Row(category - 1, from_xywh(left, top, width, height))
