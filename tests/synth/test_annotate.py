"""`annotate` on boxes that a small ray caster of this file's own draws, and the reader for UEMM-Air."""

import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from yolo_uav import YOLOUAVError, annotate
from yolo_uav.cli import main
from yolo_uav.data.masks import outline_objects
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec

SEDAN, BOX_TRUCK, NOTHING = (70, 209, 228), (85, 152, 34), (0, 0, 0)
PARKED = [(SEDAN, n, (-2.3, 14 + 2.6 * n, 0), (2.3, 15.8 + 2.6 * n, 1.45)) for n in range(3)]
LORRY = [(BOX_TRUCK, 3, (6, 12, 0), (8.3, 14, 2.2)), (BOX_TRUCK, 3, (6, 14, 0), (8.3, 19.5, 3.5))]
POLE = [(NOTHING, -1, (0, 10, 0), (0.4, 10.4, 9))]


def cast(boxes, altitude_m=10, angle_deg=30):
    """The mask, the planar depth in metres and the object numbers that a camera over the origin sees, facing +y."""
    u, v = np.meshgrid((np.arange(480) - 239.5) / 240, (np.arange(270) - 134.5) / 240)
    sin, cos = math.sin(math.radians(angle_deg)), math.cos(math.radians(angle_deg))
    rays = np.stack([u, cos - v * sin, -sin - v * cos], -1)
    depth = altitude_m / np.maximum(-rays[..., 2], 1e-4)
    mask, numbers = np.zeros(rays.shape, np.uint8), np.full(u.shape, -1)
    for colour, number, *corners in boxes:
        planes = (np.array(corners) - (0, 0, altitude_m))[:, None, None] / rays
        entry, leave = planes.min(0).max(-1), planes.max(0).min(-1)
        hit = (entry > 0) & (entry < leave) & (entry < depth)
        depth[hit], mask[hit], numbers[hit] = entry[hit], colour[::-1], number
    return mask, depth, numbers


def write_uemm(root, name, mask, depth):
    eight_bit = cv2.cvtColor((depth * 2.55).round().clip(max=255).astype(np.uint8), cv2.COLOR_GRAY2BGRA)
    for folder, image in (("SceneImage", mask), ("SegmentationImage", mask), ("DepthPlanarImage", eight_bit)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / folder / f"{name}.png"), image)


def assert_finds(path, numbers, image_id=1):
    coco = COCO(path)
    found = [coco.annToMask(item) > 0 for item in coco.imgToAnns[image_id]]
    assert len(found) == numbers.max() + 1
    for own in (numbers == number for number in range(len(found))):
        assert max((own & mask).sum() / (own | mask).sum() for mask in found) > 0.9
    return coco


@pytest.mark.parametrize(("altitude_m", "angle_deg"), [(5, 10), (10, 30), (15, 45)])
def test_parked_cars_are_split_and_what_a_pole_or_a_step_parts_is_not(tmp_path, altitude_m, angle_deg):
    mask, depth, numbers = cast(PARKED + LORRY + POLE, altitude_m, angle_deg)
    assert cv2.connectedComponents((mask == SEDAN[::-1]).all(-1).astype(np.uint8))[0] - 1 == 2
    write_uemm(tmp_path, f"Scene1_{altitude_m}_{angle_deg}_Park", mask, depth)
    coco = assert_finds(annotate(data="uemm-air.yaml", root=tmp_path, out=tmp_path / "out"), numbers)
    assert (
        sorted(coco.cats[item["category_id"]]["name"] for item in coco.anns.values()) == ["box truck"] + ["sedan"] * 3
    )


@pytest.mark.parametrize("radial", [False, True])
def test_an_airsim_recording_needs_no_pose_and_no_sizes(tmp_path, radial):
    mask, depth, numbers = cast(PARKED + LORRY)
    mask[numbers < 0] = 55, 181, 57
    if radial:
        depth *= np.hypot(1, np.hypot(*np.meshgrid(np.arange(480) - 239.5, np.arange(270) - 134.5)) / 240)
    images = tmp_path / "2026-01-01" / "images"
    images.mkdir(parents=True)
    names = [f"img_Simple_Flight_0_{kind}" for kind in ("0_11.png", "5_12.png", f"{1 + radial}_13.pfm")]
    for name in names[:2]:
        cv2.imwrite(str(images / name), mask)
    (images / names[2]).write_bytes(b"Pf\n480 270\n-1\n" + depth.astype("<f4").tobytes())
    (images.parent / "airsim_rec.txt").write_text(
        f"VehicleName\tTimeStamp\tImageFile\nSimple_Flight\t1\t{';'.join(names)}\n"
    )
    data = tmp_path / "mine.yaml"
    data.write_text(
        f"names: [car, lorry]\npalette: {{car: {list(SEDAN)}, lorry: {list(BOX_TRUCK)}}}\nbackground: any\n"
    )
    coco = assert_finds(annotate(data=data, root=tmp_path, out=tmp_path / "out"), numbers)
    assert coco.imgs[1]["file_name"] == f"2026-01-01/images/{names[0]}"


@pytest.mark.parametrize(
    ("blobs", "count"),
    [
        ([(100, 20, 18), (120, 20, 14)], 2),  # They would fit in one car, but for a step that is higher than it is.
        ([(100, 12, 18), (122, 12, 18)], 2),  # Or but for the ground that shows between them.
        ([(100, 200, np.linspace(14, 19, 200))], 1),  # Too large, but with no jump.
        ([(100, 80, 100)], 1),  # Too large and out of range, but convex.
    ],
)
def test_only_evidence_joins_or_cuts_blobs(tmp_path, blobs, count):
    mask, depth = np.zeros((180, 320, 3), np.uint8), np.full((180, 320), 20.0)
    for left, width, metres in blobs:
        mask[60:75, left : left + width], depth[60:75, left : left + width] = SEDAN[::-1], metres
    mask[0, :3] = SEDAN[::-1]
    write_uemm(tmp_path, "Scene1_20_90_Park", mask, depth)
    found = json.loads(annotate(data="uemm-air.yaml", root=tmp_path, out=tmp_path / "out").read_text())["annotations"]
    assert sorted(item["iscrowd"] for item in found) == [0] * count + [1]


def test_each_faulty_frame_is_reported_by_file_and_the_others_are_kept(tmp_path, capsys):
    mask, depth, numbers = cast(PARKED)
    for number in range(4):
        write_uemm(tmp_path, f"Scene{number}_10_30_Park", mask, depth)
    paths = [tmp_path / "SegmentationImage/Scene1_10_30_Park.png"]
    paths += [tmp_path / f"DepthPlanarImage/Scene{number}_10_30_Park.png" for number in (2, 3)]
    mask[:4, :5] = 3, 2, 1
    cv2.imwrite(str(paths[0]), mask)
    paths[1].unlink()
    cv2.imwrite(str(paths[2]), np.zeros((27, 48), np.uint8))
    assert main(["annotate", "data=uemm-air.yaml", f"root={tmp_path}", f"out={tmp_path / 'out'}"]) == 1
    assert "3 of 4 frames" in capsys.readouterr().err
    report = (tmp_path / "out" / "problems.txt").read_text()
    for path, cause in zip(
        paths, (": not in the palette: [1, 2, 3] in 20", " does not exist", " is 48x27"), strict=True
    ):
        assert f"{path}{cause}" in report
    assert len(assert_finds(tmp_path / "out" / "annotations.json", numbers).imgs) == 2


def test_the_labels_are_a_dataset_and_are_not_overwritten(tmp_path):
    for name in ("Scene1_10_30_Park", "Scene2_10_30_City"):
        write_uemm(tmp_path / "in", name, *cast(PARKED)[:2])
    out = annotate(data="uemm-air.yaml", root=tmp_path / "in", out=tmp_path / "out").parent
    (train,), (val,) = (read_split(load_spec(out), split) for split in ("train", "val"))
    assert {train.scene["ground"], val.scene["ground"]} == {"Park", "City"}
    assert (len(val.masks), val.flight) == (3, {"altitude_m": 10, "pitch_deg": -30})
    with pytest.raises(YOLOUAVError, match="exist_ok=True"):
        annotate(data="uemm-air.yaml", root=tmp_path / "in", out=out)
    (out / "data.yaml").write_text("names: [car]\npalette: {car: [70, 209, 228]}")
    with pytest.raises(YOLOUAVError, match="describes the data"):
        annotate(data=out / "data.yaml", root=tmp_path / "in", out=out, exist_ok=True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "has no `palette`"),
        ("palette: {car: [300, 0, 0]}", "'car' must have"),
        ("palette: {cra: [1, 0, 0]}", "Did you mean 'car'"),
        ("palette: {car: [1, 0, 0], van: '1,0,0'}", "share a colour"),
        ("palette: {car: [1, 0, 0]}\nsizes: {car: 4}", "length, width, height"),
        ("palette: {car: [1, 0, 0]}\nfov_deg: wide", "`fov_deg` must be"),
    ],
)
def test_a_bad_legend_names_its_cause(tmp_path, lines, message):
    (tmp_path / "mine.yaml").write_text(f"names: [car, van]\ntrain: images\n{lines}\n")
    with pytest.raises(YOLOUAVError, match=message):
        annotate(data=tmp_path / "mine.yaml", out=tmp_path / "out")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(np.int32, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.integers(0, 3)))
def test_run_lengths_are_pycocotools(numbers):
    found = outline_objects(numbers)
    assert set(found) == set(np.unique(numbers)) - {0}
    for number, shape in found.items():
        mask = coco_masks.encode(np.asfortranarray(numbers == number, np.uint8))
        assert shape["segmentation"]["counts"] == mask["counts"].decode()
        assert shape["bbox"] == list(cv2.boundingRect((numbers == number).astype(np.uint8)))


def test_uemm_air_reads_as_fine_and_coarse_classes_split_by_map(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>9</ymax></bndbox>"
    objects = [
        f"<object><name>{name}</name>{box.format(5 + n)}</object>" for n, name in enumerate(("BoxTruck", "SUV", "Car"))
    ]
    (tmp_path / "Annotation").mkdir()
    for name in (f"Scene{n}_25_40_{place}" for n in range(2) for place in ("Park", "New_Town")):
        write_uemm(tmp_path, name, np.zeros((16, 16, 3), np.uint8), np.ones((16, 16)))
        (tmp_path / "Annotation" / f"{name}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
    for data, names in (("uemm-air.yaml", ["box truck", "SUV"]), ("uemm-air-coarse.yaml", ["truck", "car", "car"])):
        train, val = (read_split(load_spec(data, tmp_path), split) for split in ("train", "val"))
        assert sorted(json.dumps([s.scene["ground"] for s in split]) for split in (train, val)) == [
            '["New_Town", "New_Town"]',
            '["Park", "Park"]',
        ]
        assert [val[0].names[i] for i in val[0].class_ids] == names
        assert val[0].flight == {"altitude_m": 25, "pitch_deg": -40}
