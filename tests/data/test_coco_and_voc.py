import pytest
from made_datasets import coco_json, image, objects, one_line_error, places, regions, scan, snapshot, voc_xml, write

from yolo_uav.data.spec import load_spec
from yolo_uav.errors import BadFileError

BOX = {"bbox": [10, 20, 30, 40]}
CAR = ("car", 10, 20, 40, 60)


def coco_set(root, content, extra="", picture="images/train2017/a.jpg"):
    image(root / picture)
    write(root / "annotations/instances_train2017.json", content)
    return write(root / "data.yaml", f"train: annotations/instances_train2017.json\n{extra}")


def voc_set(root, xml, extra=""):
    image(root / "JPEGImages/a.jpg")
    write(root / "Annotations/a.xml", xml)
    write(root / "ImageSets/Main/train.txt", "a\n")
    return write(root / "data.yaml", f"format: voc\ntrain: ImageSets/Main/train.txt\n{extra}")


def test_coco_classes_match_by_name_and_crowds_are_ignored(tmp_path):
    polygon = [[1, 2, 9, 2, 9, 8]]
    content = coco_json(
        {**BOX, "segmentation": polygon, "image_id": "1"},
        {"segmentation": polygon, "category_id": 8.0},
        {**BOX, "iscrowd": 1},
    )
    (sample,), problems = scan(coco_set(tmp_path, content, "names: [boat, car]"))
    assert objects(sample) == [CAR, ("boat", 1, 2, 9, 8)]
    assert regions(sample) == [(1, *CAR[1:])]
    assert (sample.masks, problems) == ((polygon, polygon), [])


def test_coco_names_come_from_the_file_without_roboflows_heading(tmp_path):
    content = coco_json({**BOX, "category_id": 9}, names=("my-project", "van", "car"))
    content["categories"][2]["supercategory"] = "my-project"
    assert load_spec(coco_set(tmp_path, content)).names == ("van", "car")


@pytest.mark.parametrize(
    ("name", "picture", "extra"),
    [
        ("a.jpg", "annotations/a.jpg", ""),
        ("a.jpg", "train2017/A.JPG", ""),
        ("day/a.jpg", "images/day/a.jpg", ""),
        ("C:\\work\\a.jpg", "images/a.jpg", ""),
        ("a.jpg", "odd/a.jpg", "images: {train: odd}"),
    ],
)
def test_coco_images_are_found(name, picture, extra, tmp_path):
    (sample,), _ = scan(coco_set(tmp_path, coco_json(BOX, files=[name]), extra, picture))
    assert sample.path == tmp_path / picture


def test_coco_faults_are_reported(tmp_path):
    faults = [{"bbox": [1, 2, 3]}, {"bbox": "1234"}, {**BOX, "image_id": 9}, {**BOX, "category_id": 99}, {}]
    (sample,), problems = scan(coco_set(tmp_path, coco_json(BOX, *faults, files=["a.jpg", "gone.jpg"])))
    assert objects(sample) == [CAR]
    assert [problem.where.rpartition(" ")[2] for problem in problems[:5]] == [f"annotations[{n}]" for n in range(1, 6)]
    assert "gone.jpg" in problems[5].detail


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"images": [', r"json:2: invalid JSON"),
        ("[]", "has no `images` list"),
        ({**coco_json(), "images": [{"id": 1}]}, "lacks `id` or `file_name`"),
        ({**coco_json(), "images": [{"id": 1, "file_name": name} for name in "ab"]}, "repeats the id"),
        (coco_json({"bbox": None}), "no other annotation can be read"),
        (coco_json(BOX, files=["elsewhere.jpg"]), "Give their folder as `images:`"),
    ],
)
def test_unusable_coco_files(content, message, tmp_path):
    with one_line_error(message):
        scan(coco_set(tmp_path, content))


def test_voc_repairs_ignores_and_reports(tmp_path):
    xml = voc_xml(
        ("CAR", 40, 60, 10, 20, 0), ("boat", 1, 2, 3, 4, 1), ("car", "x", 2, 3, 4, 0), ("baot", 1, 2, 3, 4, 0)
    )
    (sample,), problems = scan(voc_set(tmp_path, xml, "names: [car, boat]"))
    assert objects(sample) == [CAR]
    assert regions(sample) == [(1, 1, 2, 3, 4)]
    assert places(problems) == ["a.xml:5", "a.xml:6"]
    assert "Did you mean 'boat'" in problems[1].detail


def test_voc_names_come_from_the_labels(tmp_path):
    xml = voc_xml(*((name, 1, 2, 3, 4, 0) for name in ("van", "Car", "car", "DontCare")))
    assert load_spec(voc_set(tmp_path, xml, "ignore: [dontcare]")).names == ("Car", "van")


def test_voc_image_without_xml_is_no_background_and_another_size_is_noticed(tmp_path):
    image(tmp_path / "train/a.jpg")
    image(tmp_path / "train/bare.jpg")
    write(tmp_path / "train/a.xml", voc_xml((*CAR, 0), size=(400, 200)))
    (sample,), problems = scan(write(tmp_path / "data.yaml", "format: voc\ntrain: train"))
    assert objects(sample) == [CAR]
    assert places(problems) == ["bare.jpg", "a.jpg"]
    assert "not 400x200" in problems[1].detail


def test_voc_folders_may_share_one_annotations_folder(tmp_path):
    for split in ("train", "val"):
        image(tmp_path / f"{split}/{split}.jpg")
        write(tmp_path / f"Annotations/{split}.xml", voc_xml((*CAR, 0)))
    (sample,), problems = scan(write(tmp_path / "data.yaml", "format: voc\ntrain: train"))
    assert (objects(sample), problems) == ([CAR], [])


@pytest.mark.parametrize(
    "xml", ["<annotation>\n<object></annotation>", '\n<!DOCTYPE a [<!ENTITY e "x">]><annotation/>', "\n<html/>", "\n"]
)
def test_unusable_xml_stops_the_run(xml, tmp_path):
    with one_line_error(r"a\.xml:2: ", BadFileError):
        scan(voc_set(tmp_path, xml, "names: [car]"))


@pytest.mark.parametrize(
    ("labels", "trainval", "test"),
    [
        ("Annotations/Horizontal Bounding Boxes", "JPEGImages-trainval", "JPEGImages-test"),
        ("Annotations", "JPEGImages", "JPEGImages"),
    ],
)
def test_dior(labels, trainval, test, tmp_path):
    for split, folder, name in (("train", trainval, "00001"), ("val", trainval, "00002"), ("test", test, "11726")):
        image(tmp_path / folder / f"{name}.jpg")
        write(tmp_path / f"ImageSets/Main/{split}.txt", f"{name}\r\n")
        xml = voc_xml(("Expressway-Service-area", 1, 2, 3, 4, 0), ("storagetank", 5, 6, 7, 8, 0))
        write(tmp_path / labels / f"{name}.xml", xml)
        before = snapshot(tmp_path)
        (sample,), problems = scan("dior.yaml", tmp_path, split)
        assert sample.path == tmp_path / folder / f"{name}.jpg"
        assert objects(sample) == [("expressway service area", 1, 2, 3, 4), ("storage tank", 5, 6, 7, 8)]
        assert (problems, snapshot(tmp_path)) == ([], before)
