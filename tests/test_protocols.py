"""VisDrone's and UAVDT's own scores, against values worked out by hand."""

import cv2
import numpy as np
import pytest
from drawn_scenes import draw_scene
from made_samples import sample_of

from yolo_uav.metrics.detection import all_point_ap
from yolo_uav.metrics.protocols import uavdt_scores, visdrone_scores
from yolo_uav.records import EVERY_CLASS

A, B, C, NOWHERE = [0, 0, 20, 20], [50, 0, 70, 20], [100, 0, 120, 20], [200, 200, 220, 220]


def ranked(*boxes, class_ids=None):
    scores = np.linspace(0.9, 0.1, len(boxes))
    return np.column_stack([np.reshape(boxes, (-1, 4)), scores, class_ids or [0] * len(boxes)]).astype(np.float32)


def test_all_point_ap_is_the_area_under_the_envelope():
    samples = [sample_of([A, B, C, A], [0, 0, 0, 1])]
    found = ranked(A, NOWHERE, NOWHERE, B, NOWHERE, A, class_ids=[0, 0, 0, 0, 1, 1])
    np.testing.assert_allclose(all_point_ap(samples, [found], [0.5]), [[(1 + 2 / 4 + 0) / 3, 1 / 2, np.nan]])


def test_visdrone_weighs_classes_by_their_images():
    samples = [sample_of([A, B], [0, 1]), sample_of([A], [0]), sample_of([A], [0])]
    assert visdrone_scores(samples, [ranked(A)] * 3)["VisDrone AP"] == pytest.approx(3 / 4)


def test_visdrone_deletes_what_lies_half_in_the_union_of_the_regions():
    regions = [[50, 0, 55, 20], [65, 0, 70, 20], [200, 200, 210, 220], [100, 0, 109, 20]]
    samples = [sample_of([A, B, C], [0, 0, 0], ignored=[[*region, EVERY_CLASS] for region in regions])]
    # B and the false box go. C is only 45% covered, so it stays, and is missed.
    assert visdrone_scores(samples, [ranked(NOWHERE, A)])["VisDrone AP50"] == pytest.approx(1 / 2)


def test_visdrone_counts_500_boxes_an_image():
    boxes = [[x, y, x + 8, y + 8] for x, y in np.argwhere(np.ones((25, 24))) * 10]
    assert visdrone_scores([sample_of(boxes, [0] * 600)], [ranked(*boxes)])["VisDrone AP"] == pytest.approx(500 / 600)


@pytest.mark.parametrize(("region", "ap"), [([199, 199, 221, 221], 1 / 2), ([200, 199, 221, 221], 1 / 4)])
def test_uavdt_ignores_classes_and_only_boxes_strictly_inside_a_region(region, ap):
    samples = [sample_of([A, B], [1, 2], ignored=[[*region, EVERY_CLASS]])]
    two_thirds_of_b = [54, 0, 74, 20]
    assert uavdt_scores(samples, [ranked(NOWHERE, A, two_thirds_of_b)]) == pytest.approx({"UAVDT AP70": ap})


def test_uavdt_counts_a_box_with_two_classes_once():
    found = ranked(A, A, B, class_ids=[0, 1, 0])
    assert uavdt_scores([sample_of([A, B], [0, 0])], [found]) == pytest.approx({"UAVDT AP70": 1})


def test_val_reports_visdrones_score_and_writes_its_files(model, tmp_path):
    image, objects = draw_scene((320, 240), np.random.default_rng(1))
    names = list(model.names.values())
    for folder in ("images", "annotations"):
        (tmp_path / "val" / folder).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "val/images/1_2.png"), image)
    rows = [f"{x},{y},{x2 - x},{y2 - y},1,{names.index(name) + 1},0,0\n" for name, (x, y, x2, y2) in objects]
    (tmp_path / "val/annotations/1_2.txt").write_text("".join(rows))
    (tmp_path / "data.yaml").write_text(f"format: visdrone\nval: val\nnames: {names}")
    metrics = model.val(data=tmp_path / "data.yaml", save_visdrone=True, plots=False, project=tmp_path)
    assert metrics.results_dict["metrics/VisDrone AP50"] > 0.5
    judged = model.val(data=tmp_path / "data.yaml", unknown=True, plots=False, project=tmp_path)
    assert judged.official.keys() == metrics.official.keys() and judged.official["VisDrone AP50"] > 0.3
    written = np.loadtxt(metrics.save_dir / "visdrone/1_2.txt", delimiter=",")
    best = model.predict(image)[0].boxes[0]
    x1, y1, x2, y2 = best.xyxy[0].tolist()
    assert written[0] == pytest.approx(
        [x1, y1, x2 - x1, y2 - y1, best.conf.item(), best.cls.item() + 1, -1, -1], abs=0.01
    )
    assert (np.diff(written[:, 4]) <= 0).all()
