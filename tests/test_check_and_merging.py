import re
import shutil

import pytest
import yaml

from yolo_uav import YOLOUAV, check
from yolo_uav.cli import main
from yolo_uav.data.merging import Datasets
from yolo_uav.data.subsets import held_out_classes
from yolo_uav.errors import ArgumentError


@pytest.fixture
def other_yaml(image_path, tmp_path):
    """A dataset in YOLO text that shares one class with the drawn one, and has one of its synonyms as a class."""
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        shutil.copy(image_path, tmp_path / split / f"{split}.jpg")
        (tmp_path / split / f"{split}.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.2 0.2\n")
    content = {"train": "train", "val": "val", "names": ["Car", "SHIP"], "synonyms": {"ship": ["Vessel", "yacht"]}}
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(content))
    return tmp_path / "other.yaml"


def test_datasets_merge_by_name_and_label_only_their_own_classes(data_yaml, other_yaml):
    datasets = Datasets.load(f"{data_yaml},{other_yaml}", None)
    assert datasets.spec.names == ("storage tank", "tennis court", "ship", "vehicle", "Car")
    assert datasets.spec.synonyms["ship"] == ("boat", "vessel", "yacht")
    assert datasets.spec.synonyms["vehicle"] == ()
    *drawn, other = datasets.read("train")
    assert (drawn[0].labelled, other.labelled, other.class_ids.tolist()) == ({0, 1, 2, 3}, {2, 4}, [4, 2])
    with pytest.raises(ArgumentError, match="one root for each"):
        Datasets.load(f"{data_yaml},{other_yaml}", "somewhere")


def test_several_datasets_train_and_validate_together(tiny_yaml, data_yaml, dior_root, other_yaml, quick):
    model = YOLOUAV(tiny_yaml())
    model.train(**quick | {"data": [data_yaml, other_yaml]}, root=[dior_root, other_yaml.parent])
    assert model.val(plots=False).nt_per_class[4] == 1


def test_check_finds_every_kind_of_fault(other_yaml, dior_root, tmp_path):
    (tmp_path / "train/train.txt").write_text("0 0.5 0.5 0.2 0.2\n7 0.5 0.5 0.2 0.2\n1 1 1 0.2 0.2\n")
    (tmp_path / "train/stray.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "train/cut.jpg").write_bytes((dior_root / "JPEGImages-trainval/00001.jpg").read_bytes()[:3000])
    found = check(data=other_yaml, project=tmp_path / "runs")
    faults = {(problem.kind, problem.where.removeprefix(f"{tmp_path}/")) for problem in found.problems}
    assert faults == {
        ("label rows skipped", "train/train.txt:2"),
        ("rows repaired (clipped, reordered or repeated)", "train/train.txt:3"),
        ("labelled or listed images that are missing", "train/stray.txt"),
        ("images with no label file, taken as backgrounds", "train/cut.jpg"),
        ("images that cannot be decoded", "train/cut.jpg"),
        ("images that are in two splits", "val/val.jpg"),
    }
    assert "train.txt:2" in (found.save_dir / "report.txt").read_text()


def test_check_of_a_sound_dataset(data_yaml, tmp_path):
    assert main(["check", f"data={data_yaml}", f"project={tmp_path}"]) == 0
    report = (tmp_path / "check/report.txt").read_text()
    assert ["images", "96", "12"] in [line.split() for line in report.splitlines()]
    assert "No problems were found." in report
    assert "images resized by 1, in crops of 160 px" in report
    assert (tmp_path / "check/samples.jpg").is_file()


def test_check_goes_on_past_unreadable_label_files_and_finds_labels_of_a_missing_folder(image_path, tmp_path):
    for name in ("images/train/a", "labels/train/a", "labels/train/b"):
        (tmp_path / name).mkdir(parents=True)
    for stem, encoding in (("good", "utf-8"), ("one", "utf-16"), ("two", "utf-16")):
        shutil.copy(image_path, tmp_path / f"images/train/a/{stem}.jpg")
        (tmp_path / f"labels/train/a/{stem}.txt").write_text("0 0.5 0.5 0.2 0.2\n", encoding)
    (tmp_path / "labels/train/b/lost.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "mine.yaml").write_text("train: images/train\nnames: [car]\n")
    found = check(data=tmp_path / "mine.yaml", project=tmp_path)
    assert [re.search(r"(\w+)\.txt", problem.where)[1] for problem in found.problems] == ["lost", "one", "two"]
    assert len(found.samples["train"]) == 1


def test_the_leak_free_split_holds_out_the_novel_classes_of_both_datasets(tmp_path):
    spec = Datasets.load("dior.yaml,dota.yaml", f"{tmp_path},{tmp_path}").spec
    novel = {"airport", "basketball court", "ground track field", "windmill", "helicopter", "swimming pool"}
    assert set(held_out_classes(["leak-free"], spec)) == novel


def test_a_class_trained_under_another_datasets_name_is_not_called_unseen(tiny_yaml, data_yaml, other_yaml, quick):
    """The other dataset's Car is what the drawn one calls a vehicle."""
    both = {"data": [data_yaml, other_yaml], "fraction": [1.0, 1.0], "holdout_mode": "ignore"}
    assert (
        not YOLOUAV(tiny_yaml("uav-yolo-n.yaml")).train(**quick | both, pretrained=False, holdout="vehicle").zero_shot
    )
