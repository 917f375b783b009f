"""The slow path: painted shapes, the proposer, CLIP's naming, and the heat maps."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from drawn_scenes import draw_scene
from made_clips import ABSENT, OTHER_WORD_FOR_SHIP
from torchvision.ops import box_iou

from yolo_uav import YOLOUAV
from yolo_uav.data.shapes import _limbed, paint_shapes
from yolo_uav.engine.heat_maps import TITLE_PX, heat_map
from yolo_uav.inference import naming
from yolo_uav.inference.crop_embeddings import embed_boxes
from yolo_uav.nn.targets import Targets
from yolo_uav.text.rivals import RIVALS, competing


@pytest.fixture(scope="module")
def without_tanks(learn, tiny_yaml):
    return learn(tiny_yaml("uav-yolo-n.yaml", trunk_stride=8), epochs=14, batch=4, holdout="novel")


@pytest.fixture(scope="module")
def scene():
    image, objects = draw_scene((480, 320), np.random.default_rng(3))
    return image, {name: torch.tensor([b for n, b in objects if n == name]).float() for name, _ in objects}


def share_found(result, truth):
    return float((box_iou(truth, result.boxes.xyxy) > 0.5).any(1).float().mean())


def test_a_class_that_training_never_saw_is_found(without_tanks):
    table = without_tanks.metrics.zero_shot
    assert table["ZSD recall"] > 0.8
    assert min(table["ZSD AP50"], table["GZSD harmonic mean AP50"]) > 0.6


def test_zsd_is_what_the_held_out_prompts_alone_score(without_tanks):
    """`max_det` lets prompts crowd each other out in GZSD, which must not reach ZSD."""
    crowded = without_tanks.val(max_det=2, plots=False).zero_shot
    alone = without_tanks.val(max_det=2, plots=False, classes="storage tank").zero_shot
    assert crowded["ZSD recall"] == alone["ZSD recall"] >= crowded["GZSD novel recall"]


def test_an_absent_word_finds_nothing_and_an_unseen_synonym_finds_its_class(without_tanks, scene):
    image, truth = scene
    assert not len(without_tanks.predict(image, prompts=ABSENT)[0])
    assert not without_tanks.checkpoint.has_seen(OTHER_WORD_FOR_SHIP)
    (result,) = without_tanks.predict(image, prompts=OTHER_WORD_FOR_SHIP)
    assert share_found(result, truth["ship"]) > 0.7
    assert share_found(result, truth["tennis court"]) == 0


def test_fine_tuning_on_one_class_keeps_the_others(without_tanks, data_yaml, tmp_path):
    model = YOLOUAV(without_tanks.trainer.best)
    model.train(data=data_yaml, classes="ship", epochs=2, val=False, plots=False, project=tmp_path)
    assert model.names == {0: "ship"}
    assert model.val(data=data_yaml, classes="tennis court,vehicle", plots=False).box.map50 > 0.5


def test_a_working_scale_for_large_objects_loses_no_small_new_word(without_tanks, scene):
    model = YOLOUAV(without_tanks.trainer.best)
    model.checkpoint = replace(model.checkpoint, scaling=replace(model.checkpoint.scaling, factor=0.05))
    assert share_found(model.predict(scene[0], prompts="oil tank")[0], scene[1]["storage tank"]) > 0.5


def test_conf_only_cuts_the_list_short(without_tanks, scene):
    """In one pass. At a seam between tiles, a faint box can also join a clear one, and so change it."""
    settings = {"prompts": "oil tank", "amp": False, "tile": False}
    faint, clear = (without_tanks.predict(scene[0], conf=conf, **settings)[0] for conf in (0.0, 0.25))
    assert 0 < len(clear) < len(faint)
    torch.testing.assert_close(clear.boxes.data, faint.boxes.data[: len(clear)], atol=1e-3, rtol=0)
    assert faint.boxes.conf[len(clear)] <= 0.25


def test_ultralytics_filters_cover_both_paths(without_tanks, scene):
    def classes(**arguments):
        found = without_tanks.predict(scene[0], prompts=["oil tank", "ship", OTHER_WORD_FOR_SHIP], **arguments)[0].boxes
        assert found.conf.diff().le(0).all()
        return found.cls.long().bincount(minlength=3).tolist()

    tanks, ships, freighters = classes()
    assert min(tanks, ships, freighters) > 0
    assert classes(classes="oil tank") == [tanks, 0, 0]
    assert classes(classes="ship") == [0, ships, 0]
    assert sum(classes(max_det=3)) == 3
    assert sum(classes(agnostic_nms=True)[1:]) < ships + freighters


@pytest.mark.parametrize("size_wh", [(1, 1), (7, 300), (900, 500)])
def test_new_words_stay_inside_an_image_of_any_size(without_tanks, size_wh):
    image = np.random.default_rng(0).integers(256, size=(*size_wh[::-1], 3), dtype=np.uint8)
    boxes = without_tanks.predict(image, prompts="pond", conf=0.0)[0].boxes.xyxy
    assert ((boxes >= 0) & (boxes <= torch.tensor(size_wh * 2))).all()


def test_scores_follow_the_documented_formula():
    def unit(degrees):
        return [math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]

    def power(degrees):
        return math.exp(100 * unit(degrees)[0])

    word, rivals, trained = (
        torch.tensor([unit(10)]),
        torch.tensor([unit(5), unit(0), unit(-15)]),
        torch.tensor([unit(-8)]),
    )
    score = naming.Naming(word, rivals, trained, torch.tensor([[True, False, True]]))
    scores = score(torch.tensor([unit(0)] * 2), torch.tensor([0.5, 0.8]), torch.tensor([-1, 0]))
    among_rivals = power(10) / (power(10) + power(5) + power(-15))
    odds = power(10) / power(-8) * math.exp(100 * (unit(18)[0] - 0.93))
    expected = [0.5**0.75 * among_rivals**0.5, 0.8**0.75 * (0.2 * among_rivals + 0.8 * odds / (1 + odds)) ** 0.5]
    assert scores[:, 0].tolist() == pytest.approx(expected, rel=1e-3)


def test_a_word_does_not_compete_with_itself_or_its_synonyms():
    def spared(word):
        return [rival for rival, competes in zip(RIVALS, competing(word), strict=True) if not competes]

    assert (spared("Swimming_Pool"), spared("aeroplane"), spared("llama")) == (["swimming pool"], ["airplane"], [])
    assert (spared("swimming pools"), spared("buses"), spared("tree")) == (
        ["swimming pool"],
        ["bus"],
        ["trees", "tree"],
    )


def test_a_small_box_is_seen_with_its_surroundings_and_a_large_one_alone():
    image = np.zeros((600, 1200, 3), np.uint8)
    image[:, :600, 0], image[:, 600:, 1] = 200, 200
    image[100:200, 100:200], image[200:500, 800:1100] = (0, 0, 200), (0, 0, 200)
    boxes = torch.tensor([[114.0, 114, 186, 186], [850, 250, 1050, 450]])
    small, large = embed_boxes(image, boxes, lambda crops: torch.from_numpy(crops).float().mean((1, 2)), 32)
    red_share = 100 * 100 / 256**2
    assert small.tolist() == pytest.approx([100 * (1 - red_share), 0, 100 * (1 + red_share)], abs=1)
    assert large.tolist() == [0, 0, 200]


@pytest.mark.parametrize("side", [64, 256])
def test_shapes_are_painted_at_their_boxes_and_spare_the_objects(side):
    taken, count = torch.tensor([[0.3, 0.3, 0.6, 0.6]]) * side, 0
    for seed in range(100):
        canvas = np.full((side, side, 3), (90, 0, 255), np.uint8)
        boxes = torch.from_numpy(paint_shapes(canvas, taken.numpy(), np.random.default_rng(seed)))
        changed = (canvas != (90, 0, 255)).any(-1)
        assert ((boxes >= 0) & (boxes <= side)).all()
        assert all(changed[y1:y2, x1:x2].any() for x1, y1, x2, y2 in boxes.int().tolist())
        assert (box_iou(boxes, taken) <= 0.15).all()
        assert changed.any() == bool(len(boxes))
        count += len(boxes)
    assert count > 50


def test_a_shape_with_limbs_spans_its_length_and_is_far_from_solid():
    outlines = [_limbed(np.array([120.0, 70.0]), np.random.default_rng(seed)).astype(np.float32) for seed in range(50)]
    assert all(np.ptp(outline[:, 1]) == pytest.approx(70) and np.ptp(outline[:, 0]) >= 120 for outline in outlines)
    assert all(0.1 < cv2.contourArea(outline) / cv2.contourArea(cv2.convexHull(outline)) < 0.85 for outline in outlines)


def test_the_proposers_targets_are_objects_and_shapes_alike():
    box, shape, none = [1.0, 1, 9, 9], [20.0, 20, 40, 30], [0.0] * 4
    targets = Targets(
        torch.tensor([[box, none], [box, box], [none, none]]),
        torch.tensor([[1, -1], [0, 1], [-1, -1]]),
        torch.tensor([[[0.0, 0, 64, 64]]] * 3),
        torch.tensor([[[True, False]], [[False, False]], [[True, True]]]),
        torch.tensor([[shape], [none], [shape]]),
    ).as_objects(slice(None, None, 2))
    assert targets.boxes_xyxy.tolist() == [[box, shape], [shape, none]]
    assert targets.class_ids.tolist() == [[0, 0], [0, -1]]
    assert targets.ignored_classes.flatten().tolist() == [False, True]


def test_a_heat_map_is_the_highest_bell():
    heat = heat_map(np.array([[5.5, 4.5, 35.5, 16.5, 0.8], [5.5, 4.5, 35.5, 16.5, 0.3]], np.float32), (100, 40))
    assert [heat[10, 20], heat[10, 30], heat[14, 20]] == pytest.approx([0.8, *[0.8 * math.exp(-0.5)] * 2])
    assert not heat[:, 60:].any()


@pytest.mark.parametrize(("prompt", "name"), [("boat", "ship"), ("oil tank", "storage tank")])
def test_visualize_colours_the_prompts_objects_and_changes_no_result(without_tanks, scene, tmp_path, prompt, name):
    image, truth = scene
    results = without_tanks.predict([image, image], prompts=prompt, visualize=True, project=tmp_path)
    assert results[0].boxes.data.equal(without_tanks.predict([image, image], prompts=prompt)[0].boxes.data)
    first, _ = sorted((tmp_path / "predict").glob("*_cam.jpg"))
    colourfulness = np.ptp(cv2.imread(str(first))[TITLE_PX:, 1:], axis=-1)

    def at_centres(boxes):
        return np.median([colourfulness[(y1 + y2) // 2, (x1 + x2) // 2] for x1, y1, x2, y2 in boxes.int().tolist()])

    assert at_centres(truth[name]) > 100 > 2 * at_centres(truth["tennis court"])


@pytest.mark.parametrize("tile", [False, 160])
def test_a_held_out_class_is_unknown_until_a_prompt_names_it(without_tanks, scene, tile):
    image, truth = scene
    prompts = ["ship", "vehicle", "tennis court"]
    (before,) = without_tanks.predict(image, prompts=prompts, unknown=True, tile=tile)
    assert share_found(before[before.boxes.cls == 3], truth["storage tank"]) > 0.7
    assert share_found(before[before.boxes.cls == 0], truth["ship"]) > 0.7
    named = {"prompts": [*prompts, "storage tank"], "unknown": True, "tile": tile, "agnostic_nms": bool(tile)}
    (after,), (rest,) = (without_tanks.predict(image, classes=classes, **named) for classes in (None, "unknown"))
    assert len(rest) == (after.boxes.cls == 4).sum()
    assert share_found(after[after.boxes.cls == 3], truth["storage tank"]) > 0.7
    assert share_found(after[after.boxes.cls == 4], truth["storage tank"]) < 0.3
