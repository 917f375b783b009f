import numpy as np
import pytest
from made_samples import sample_of
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_uav.engine.report import UAVMetrics
from yolo_uav.metrics.detection import coco_scores, hits
from yolo_uav.metrics.zero_shot import zero_shot_scores
from yolo_uav.records import EVERY_CLASS

BOX, OTHER = [10, 10, 50, 50], [100, 100, 160, 160]


def rows(*values):
    return np.array(values, np.float32).reshape(-1, 6)


def random_boxes(rng, count):
    corner = rng.uniform(0, 200, (count, 2))
    return np.column_stack([corner, corner + rng.uniform(5, 150, (count, 2))])


def xywh(box):
    x1, y1, x2, y2 = map(float, box)
    return [x1, y1, x2 - x1, y2 - y1]


def reference(samples, predictions):
    truth, annotations = COCO(), []
    for image, s in enumerate(samples):
        for crowd, boxes, ids in ((0, s.boxes_xyxy, s.class_ids), (1, s.ignored_xyxy, s.ignored_class_ids)):
            for box, class_id in zip(map(xywh, boxes), ids.tolist(), strict=True):
                keys = {"image_id": image, "category_id": class_id, "iscrowd": crowd, "area": box[2] * box[3]}
                annotations.append({"id": len(annotations) + 1, "bbox": box, **keys})
    images, categories = ([{"id": i} for i in range(count)] for count in (len(samples), 3))
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    truth.createIndex()
    results = [
        {"image_id": image, "category_id": int(row[5]), "bbox": xywh(row[:4]), "score": float(row[4])}
        for image, found in enumerate(predictions)
        for row in found
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_pycocotools(seed):
    rng = np.random.default_rng(seed)
    samples, predictions = [], []
    for count in rng.integers(0, 12, 15):
        boxes, class_ids = random_boxes(rng, count), rng.integers(0, 3, count)
        samples.append(sample_of(boxes, class_ids, ignored=[[*random_boxes(rng, 1)[0], rng.integers(3)]]))
        found = np.concatenate([boxes + rng.uniform(-2, 2, boxes.shape), random_boxes(rng, 9)])
        predictions.append(rows(np.column_stack([found, rng.random(len(found)), [*class_ids, *[0, 1, 2] * 3]])))
    scores, expected = coco_scores(samples, predictions), reference(samples, predictions)
    box = UAVMetrics(samples, predictions).box
    assert [box.map, box.map50, box.map75, *scores.ap_by_size.values()] == pytest.approx(expected.stats[:6], abs=1e-9)
    assert scores.recall50 == pytest.approx(expected.eval["recall"][0, :, 0, -1])


def test_a_perfect_detector_scores_one_with_900_objects_in_an_image():
    corners = np.argwhere(np.ones((30, 30))) * 10
    boxes = np.column_stack([corners, corners + 8])
    found = rows(np.column_stack([boxes, np.linspace(0.5, 1, 900), np.zeros(900)]))
    scores = coco_scores([sample_of(boxes, [0] * 900)], [found])
    assert scores.ap[:, 0] == pytest.approx(1)
    assert scores.ap_by_size["small"] == pytest.approx(1)
    assert np.isnan(scores.ap[:, 1:]).all()


@pytest.mark.parametrize(
    ("excuse", "ap"), [({}, 0.5), ({"ignored": [[*OTHER, EVERY_CLASS]]}, 1), ({"labelled": [1]}, 1)]
)
def test_a_box_in_an_ignored_region_or_of_an_unlabelled_class_is_not_wrong(excuse, ap):
    samples = [sample_of([BOX], [0]), sample_of([], [], **excuse)]
    assert coco_scores(samples, [rows([*BOX, 0.5, 0]), rows([*OTHER, 0.9, 0])]).ap[0, 0] == pytest.approx(ap)


def test_no_predictions_score_zero():
    samples = [sample_of([BOX], [1])]
    assert UAVMetrics(samples, [rows()]).mean_results() == [0, 0, 0, 0]


def test_precision_falls_with_each_false_box_that_is_not_ignored():
    samples = [sample_of([BOX, OTHER], [0, 0], ignored=[[300, 0, 400, 50, EVERY_CLASS]])]
    found = rows([*BOX, 0.9, 0], [310, 0, 330, 20, 0.8, 0], [200, 0, 220, 20, 0.2, 0], [230, 0, 250, 20, 0.1, 0])
    box = UAVMetrics(samples, [found]).box
    assert box.p_curve[0, [0, 200, 900]] == pytest.approx([1 / 3, 1 / 2, 1], abs=0.01)
    assert (box.mp, box.mr) == pytest.approx((1, 0.5), abs=0.05)


def test_zero_shot_table():
    samples = [sample_of([BOX, OTHER], [0, 2])]
    gzsd = coco_scores(samples, [rows([*BOX, 0.9, 0], [*BOX, 0.8, 2], [*OTHER, 0.7, 2])])
    zsd = coco_scores([sample_of([BOX, OTHER], [0, 2])], [rows([*BOX, 0.9, 0], [*BOX, 0.7, 2])])
    assert zero_shot_scores(gzsd, [0], [2], zsd) == pytest.approx(
        {
            "GZSD base AP50": 1,
            "GZSD novel AP50": 0.5,
            "GZSD harmonic mean AP50": 2 / 3,
            "ZSD AP50": 0,
            "GZSD base recall": 1,
            "GZSD novel recall": 1,
            "GZSD harmonic mean recall": 1,
            "ZSD recall": 0,
        }
    )


def test_many_images_are_scored_in_batches_of_which_some_are_empty():
    """40 images have a found object, 40 a missed one, and 50 nothing at all."""
    box, nothing = [10, 10, 50, 50], np.zeros((0, 6), np.float32)
    samples = [sample_of([box], [0])] * 80 + [sample_of([], [])] * 50
    predictions = [np.array([[*box, 0.9, 0]], np.float32)] * 40 + [nothing] * 90
    assert coco_scores(samples, predictions).ap[0, 0] == pytest.approx(51 / 101)
    assert hits(samples, predictions)[:, 0].tolist() == [1] * 40
