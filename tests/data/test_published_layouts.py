from made_datasets import image, objects, one_line_error, places, regions, scan, write

from yolo_uav.data.formats.xview import TYPE_IDS
from yolo_uav.records import EVERY_CLASS


def stems(data, root, split, folder=""):
    return {sample.path.stem for sample in scan(data, root, split)[0] if folder in sample.path.parent.name}


def test_nwpu_uses_lists_where_they_exist_and_a_seeded_split_otherwise(tmp_path):
    names = {f"{number:03}" for number in range(1, 9)}
    for name in names:
        image(tmp_path / f"positive image set/{name}.jpg")
        image(tmp_path / f"negative image set/{name}.jpg")
        write(tmp_path / f"ground truth/{name}.txt", "( 10,20),(30, 40),3 \r\n")
    train, val = (stems("nwpu.yaml", tmp_path, split, "positive") for split in ("train", "val"))
    assert (train | val, len(train), len(val)) == (names, 6, 2)

    write(tmp_path / "val.txt", "001\n")
    assert stems("nwpu.yaml", tmp_path, "train", "positive") == names - {"001"}
    samples, problems = scan("nwpu.yaml", tmp_path, "val")
    assert [objects(sample) for sample in samples] == [[("storage tank", 10, 20, 30, 40)], [], []]
    assert not problems


def test_visdrone(tmp_path):
    folder = tmp_path / "VisDrone2019-DET-train"
    image(folder / "images/0000002_00448_d_0000015.jpg")
    image(folder / "images/unlabelled.jpg")
    rows = ["10,20,30,40,1,4,0,0,", "1,2,3,4,0,0,0,0", "5,5,5,5,1,11,0,0", "5,5,5,0,1,1,0,0", "1,1,1,1,0,10,0,0"]
    write(folder / "annotations/0000002_00448_d_0000015.txt", "\n".join([*rows, ",20,30,40,1,2,0,0"]))
    (sample,), problems = scan("visdrone.yaml", tmp_path)
    assert objects(sample) == [("car", 10, 20, 40, 60)]
    assert regions(sample) == [(EVERY_CLASS, 1, 2, 4, 6), (9, 1, 1, 2, 2)]
    assert sample.sequence == "0000002"
    assert places(problems) == ["unlabelled.jpg", "0000002_00448_d_0000015.txt:4", "0000002_00448_d_0000015.txt:6"]


def test_ultralytics_converted_layouts(tmp_path):
    image(tmp_path / "images/train/a.jpg")
    write(tmp_path / "labels/train/a.txt", "3 0.5 0.5 0.2 0.4")
    write(tmp_path / "images/autosplit_train.txt", "./train/a.jpg")
    for data, name in (("visdrone.yaml", "car"), ("xview.yaml", "helicopter"), ("dota.yaml", "baseball diamond")):
        assert objects(scan(data, tmp_path)[0][0]) == [(name, 80, 30, 120, 70)]


def test_uavdt_samples_training_frames_only(tmp_path):
    truth = tmp_path / "UAV-benchmark-MOTD_v1.0/GT"
    for sequence in ("M0101", "M0203"):
        for frame in range(1, 13):
            image(tmp_path / f"UAV-benchmark-M/{sequence}/img{frame:06}.jpg")
        write(truth / f"{sequence}_gt_whole.txt", "\n".join(f"{n},1,{n},0,5,5,1,1,3" for n in range(1, 14)))
    write(truth / "M0101_gt_ignore.txt", "11,2,50,50,10,10,1,-1,-1")
    samples, problems = scan("uavdt.yaml", tmp_path)
    assert [(sample.sequence, objects(sample), regions(sample)) for sample in samples] == [
        ("M0101", [("bus", 1, 0, 6, 5)], []),
        ("M0101", [("bus", 11, 0, 16, 5)], [(EVERY_CLASS, 50, 50, 60, 60)]),
    ]
    assert places(problems) == ["M0101_gt_whole.txt:13"]
    samples, problems = scan("uavdt.yaml", tmp_path, "val")
    assert [sample.sequence for sample in samples] == ["M0203"] * 12
    assert "M0203_gt_ignore.txt" in places(problems)
    with one_line_error("`frame_step` must be"):
        scan(write(tmp_path / "my.yaml", "format: uavdt\ntrain: UAV-benchmark-M\nnc: 3\nframe_step: 0"))


def test_hit_uav(tmp_path):
    image(tmp_path / "normal_json/train/0_100_30_0_03280.jpg")
    content = {
        "images": [{"id": 0, "filename": "0_100_30_0_03280.jpg"}],
        "categories": [{"id": 3, "name": "OtherVehicle"}, {"id": 4, "name": "DontCare"}],
        "annotation": [{"image_id": 0, "category_id": number, "bbox": [number, 2, 3, 4]} for number in (3, 4)],
    }
    write(tmp_path / "normal_json/annotations/train.json", content)
    (sample,), _ = scan("hit-uav.yaml", tmp_path)
    assert objects(sample) == [("other vehicle", 3, 2, 6, 6)]
    assert regions(sample) == [(EVERY_CLASS, 4, 2, 7, 6)]
    assert sample.flight == {"altitude_m": 100, "pitch_deg": -30}


def test_xview(tmp_path):
    rows = [(f"{number}.tif", 73, "-5,10,30,40") for number in range(5)]
    rows += [("0.tif", 75, "1,2,3,4"), ("0.tif", 11, ""), ("1395.tif", 94, "1,2,3,4")]
    keys = ("image_id", "type_id", "bounds_imcoords")
    features = [{"properties": dict(zip(keys, row, strict=True))} for row in rows]
    write(tmp_path / "xView_train.geojson", {"features": features})
    for number in range(5):
        image(tmp_path / f"train_images/{number}.tif")
    (train, problems), (val, more) = (scan("xview.yaml", tmp_path, split) for split in ("train", "val"))
    assert sorted(sample.path.stem for sample in train + val) == list("01234")
    assert all(objects(sample) == [("building", 0, 10, 30, 40)] for sample in train + val)
    assert all(text in str(problems + more) for text in ("features[5]", "features[6]", "1395.tif"))
    assert len(TYPE_IDS) == 60


def test_dota_boxes_become_upright(tmp_path):
    image(tmp_path / "train/images/P0000.png")
    rows = ["imagesource:GoogleEarth", "gsd:0.25", "20 10 30 20 20 30 10 20 small-vehicle 0", "1 1 5 1 5 5 1 5 ship 1"]
    write(tmp_path / "train/labelTxt/P0000.txt", "\n".join([*rows, "1 1 5 1 5 5 1 5 plane", "1 2 3 ship 0"]))
    (sample,), problems = scan("dota.yaml", tmp_path)
    assert objects(sample) == [("small vehicle", 10, 10, 30, 30), ("plane", 1, 1, 5, 5)]
    assert regions(sample) == [(1, 1, 1, 5, 5)]
    assert sample.flight == {"gsd_m": 0.25}
    assert places(problems) == ["P0000.txt:6"]
