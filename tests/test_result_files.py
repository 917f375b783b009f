import json
import shutil

import numpy as np
import pytest
from made_samples import sample_of
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_uav.engine.val_files import distinct_names
from yolo_uav.errors import ArgumentError
from yolo_uav.metrics.detection import not_ignored


def test_pycocotools_scores_the_saved_files_as_val_does(model, tmp_path):
    metrics = model.val(save_json=True, plots=False, project=tmp_path, max_det=100)
    truth = COCO(metrics.save_dir / "labels.json")
    evaluation = COCOeval(truth, truth.loadRes(str(metrics.save_dir / "predictions.json")), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[1] == pytest.approx(metrics.box.map50, abs=1e-3)


def test_images_of_one_name_keep_their_own_results(model, image_path, tmp_path):
    for flight in ("a", "b"):
        (tmp_path / "val" / flight).mkdir(parents=True)
        shutil.copy(image_path, tmp_path / "val" / flight / "1.jpg")
        (tmp_path / "val" / flight / "1.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "mine.yaml").write_text("val: val\nnames: [ship]\n")
    saving = dict.fromkeys(("save_json", "save_txt", "save_visdrone"), True)
    folder = model.val(data=tmp_path / "mine.yaml", plots=False, project=tmp_path / "runs", **saving).save_dir
    assert {row["image_id"] for row in json.loads((folder / "predictions.json").read_text())} == {"a/1", "b/1"}
    texts = {path.relative_to(folder).as_posix() for path in folder.rglob("*.txt")}
    assert texts == {f"{kind}/{flight}/1.txt" for kind in ("labels", "visdrone") for flight in "ab"}
    assert distinct_names([sample_of([], [], path=name) for name in ("d/x.jpg", "d/x.png")])[1] == ("x.png", "x.png")


def test_predict_writes_a_visdrone_submission(model, image_path, tmp_path):
    (result,) = model.predict(
        image_path, prompts="car,Bus", conf=0.0, max_det=400, save_visdrone=True, project=tmp_path
    )
    rows = np.loadtxt(tmp_path / "predict/visdrone/00097.txt", delimiter=",", ndmin=2)
    np.testing.assert_allclose(rows[:, :2] + rows[:, 2:4], result.boxes.xyxy[:, 2:], atol=0.02)
    assert rows[:, 5].tolist() == [(4, 9)[int(prompt)] for prompt in result.boxes.cls]
    with pytest.raises(ArgumentError, match="'storage tank' is not one of the classes"):
        model.predict(image_path, save_visdrone=True, project=tmp_path)
    with pytest.raises(ArgumentError, match="came twice"):
        model.predict([image_path] * 2, prompts="car", save_visdrone=True, project=tmp_path)


def test_a_box_in_an_ignored_region_counts_only_if_it_is_on_an_object():
    sample = sample_of([[10, 10, 20, 20]], [0], ignored=[[0, 0, 100, 100, -1]], labelled=[0, 1])
    on_object, in_region, outside = [10, 10, 20, 20, 1, 1], [50, 50, 60, 60, 1, 0], [200, 10, 220, 20, 1, 0]
    rows = np.array([on_object, in_region, outside, [*outside[:5], 2]], np.float32)
    assert not_ignored(sample, rows).tolist() == [on_object, outside]
