from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_datasets import coco_json, image, objects, scan, voc_xml, write

from yolo_uav.errors import YOLOUAVError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=15)
NAMES = ("car", "boat")
LAYOUTS = {
    "yolo": ("images", "images/a.jpg", "labels/a.txt"),
    "coco": ("a.json", "a.jpg", "a.json"),
    "voc": ("JPEGImages", "JPEGImages/a.jpg", "Annotations/a.xml"),
    "nwpu": ("train.txt", "positive image set/a.jpg", "ground truth/a.txt"),
    "visdrone": ("set", "set/images/a.jpg", "set/annotations/a.txt"),
    "uavdt": ("frames", "frames/M1/img1.jpg", "UAV-benchmark-MOTD_v1.0/GT/M1_gt_whole.txt"),
    "xview": ("a.geojson", "train_images/a.jpg", "a.geojson"),
    "dota": ("set", "set/images/a.jpg", "set/labelTxt/a.txt"),
}
ROWS = {
    "yolo": lambda k, x, y, w, h: f"{k} {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}",
    "nwpu": lambda k, x, y, w, h: f"({x},{y}),({x + w},{y + h}),{k + 1}",
    "visdrone": lambda k, x, y, w, h: f"{x},{y},{w},{h},1,{k + 1},0,0",
    "uavdt": lambda k, x, y, w, h: f"1,1,{x},{y},{w},{h},1,1,{k + 1}",
    "dota": lambda k, x, y, w, h: f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} {NAMES[k]} 0",
}
boxes = st.tuples(st.integers(0, 1), st.integers(0, 199), st.integers(0, 99), st.integers(1, 90), st.integers(1, 90))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=6,
)


def encode(kind, rows):
    if kind == "coco":
        return coco_json(*({"category_id": 7 + k, "bbox": box} for k, *box in rows))
    if kind == "voc":
        return voc_xml(*((NAMES[k], x, y, x + w, y + h, 0) for k, x, y, w, h in rows))
    if kind == "xview":
        values = [{"type_id": 11 + k, "bounds_imcoords": f"{x},{y},{x + w},{y + h}"} for k, x, y, w, h in rows]
        return {"features": [{"properties": {"image_id": "a.jpg", **value}} for value in values]}
    return "\n".join(ROWS[kind](*row) for row in rows)


def read(kind, content):
    source, picture, label = LAYOUTS[kind]
    with TemporaryDirectory() as folder:
        root = Path(folder)
        image(root / picture)
        write(root / label, content)
        (sample,), _ = scan(write(root / "data.yaml", f"format: {kind}\ntrain: {source}\nnames: [car, boat]"))
    return sample


def check_valid_or_refused(kind, content):
    try:
        sample = read(kind, content)
    except YOLOUAVError as error:
        assert "\n" not in str(error)
        return
    for name, x1, y1, x2, y2 in objects(sample):
        assert name in NAMES and 0 <= x1 < x2 <= 200 and 0 <= y1 < y2 <= 100


@pytest.mark.parametrize("kind", LAYOUTS)
@seeded
@given(rows=st.lists(boxes, min_size=1, max_size=6))
def test_every_format_gives_back_the_same_clipped_boxes(kind, rows):
    expected = {(NAMES[k], x, y, min(x + w, 200), min(y + h, 100)) for k, x, y, w, h in rows}
    assert set(objects(read(kind, encode(kind, rows)))) == expected


@pytest.mark.parametrize("kind", ROWS)
@seeded
@given(row=boxes, junk=st.lists(st.text("0123456789 ,;.-()naife#", max_size=30), max_size=4))
def test_junk_rows_never_cost_a_good_one(kind, row, junk):
    good = encode(kind, [row])
    assert objects(read(kind, good))[0] in objects(read(kind, "\n".join([*junk, good, *junk])))


@pytest.mark.parametrize("kind", ["voc", *ROWS])
@seeded
@given(start=st.integers(0, 250), length=st.integers(0, 9), patch=st.binary(max_size=4) | st.text().map(str.encode))
def test_a_damaged_file_is_read_validly_or_refused(kind, start, length, patch):
    whole = encode(kind, [(0, 10, 20, 30, 40), (1, 5, 5, 5, 5)]).encode()
    start %= len(whole)
    check_valid_or_refused(kind, whole[:start] + patch + whole[start + length :])


@settings(seeded, max_examples=60)
@given(data=st.data(), value=json_values)
def test_any_value_anywhere_in_coco_is_read_validly_or_refused(data, value):
    content = encode("coco", [(0, 10, 20, 30, 40), (1, 5, 5, 5, 5)])
    item = content[data.draw(st.sampled_from(sorted(content)))][0]
    item[data.draw(st.sampled_from([*item, "width", "segmentation", "iscrowd", "supercategory"]))] = value
    check_valid_or_refused("coco", content)
