import cv2
import numpy as np
import pytest
from made_samples import sample_of

from yolo_uav.data.augment import Augmentation
from yolo_uav.data.crops import CropKey, Crops, collate
from yolo_uav.data.scaling import Scaling
from yolo_uav.data.subsets import keep_classes
from yolo_uav.errors import ArgumentError
from yolo_uav.records import EVERY_CLASS

BOXES = [[20, 30, 60, 50], [200, 100, 230, 160], [300, 220, 380, 280]]


@pytest.fixture
def sample(tmp_path):
    """Each class is a box filled with one colour channel."""
    image = np.zeros((300, 400, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(BOXES):
        image[y1:y2, x1:x2, channel] = 255
    cv2.imwrite(str(tmp_path / "x.png"), image)
    return sample_of(BOXES, [0, 1, 2], path=tmp_path / "x.png")


@pytest.mark.parametrize("factor", [0.4, 1.0])
@pytest.mark.parametrize("mosaic", [0.0, 1.0])
def test_labels_follow_the_pixels_and_no_object_becomes_background(sample, factor, mosaic):
    augmentation = Augmentation(scale=0.4, translate=0.1, fliplr=0.5, flipud=0.5, mosaic=mosaic)
    crops, labelled = Crops([sample] * 30, Scaling(factor), 128, augmentation, {}, seed=1), 0
    for crop in (crops[CropKey(0, index)] for index in range(30)):
        painted = crop["images"].numpy() > 180
        for (x1, y1, x2, y2), class_id in zip(crop["boxes_xyxy"].round().int(), crop["class_ids"], strict=True):
            assert painted[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1, class_id].all()
            labelled += 1
        for (x1, y1, x2, y2), class_id in zip(crop["boxes_xyxy"].round().int(), crop["class_ids"], strict=True):
            painted[y1:y2, x1:x2, class_id] = False
        for (x1, y1, x2, y2), classes in zip(crop["ignored_xyxy"].round().int(), crop["ignored_classes"], strict=True):
            painted[y1:y2, x1:x2, classes.numpy()] = False
        assert not painted.any()
    assert labelled >= 20


def test_an_epoch_covers_the_area_once_and_repeats_exactly(sample):
    crops = Crops([sample] * 5, Scaling(0.5), 100, Augmentation(scale=0.5), {}, seed=0)
    assert len(crops) == 5 * 200 * 150 / 100**2
    first, later, again = (crops[CropKey(epoch, 3)]["images"] for epoch in (0, 1, 0))
    assert not later.equal(first)
    assert again.equal(first)


def test_relatives_and_unlabelled_classes_are_not_negatives(sample):
    partial = sample_of(BOXES[:1], [0], path=sample.path, labelled=[0, 1])
    crop = Crops([partial], Scaling(), 416, Augmentation(), {"b": ("a",)}, seed=0)[CropKey(0, 0)]
    assert crop["ignored_classes"].tolist() == [[False, True, False], [False, False, True]]
    assert crop["ignored_xyxy"].tolist() == [crop["boxes_xyxy"][0].tolist(), [0, 0, 416, 416]]


def test_images_with_a_rare_class_are_visited_more_often(sample):
    samples = [sample_of(BOXES[:1], [0], path=sample.path)] * 98 + [sample_of(BOXES[1:2], [1], path=sample.path)] * 2
    visits = []
    for strength in (0.0, 0.5):
        crops = Crops(samples, Scaling(), 400, Augmentation(), {}, seed=0, rare_class_sampling=strength)
        assert len(crops) == 100
        visits.append(sum(1 in crops[CropKey(0, number)]["class_ids"] for number in range(100)))
    # The class is 25 times too rare, so its two images weigh 5 each, out of 108.
    assert visits == [2, pytest.approx(100 * 10 / 108, abs=2)]


def test_the_cache_is_bounded(sample):
    crops = Crops([sample] * 20, Scaling(), 400, Augmentation(), {}, seed=0, cache_bytes=3 * 400 * 300 * 3)
    for index in range(len(crops)):
        crops[CropKey(0, index)]
    assert len(crops._cache) == 3


def test_a_batch_of_backgrounds_is_padded(sample):
    crops = Crops([sample_of([], [], path=sample.path)], Scaling(), 64, Augmentation(), {}, seed=0)
    assert collate([crops[CropKey(0, 0)], crops[CropKey(0, 1)]])["class_ids"].tolist() == [[-1], [-1]]


@pytest.mark.parametrize(("side", "factor", "crop_px"), [(8, 1.0, 256), (40, 0.5, 256), (2000, 0.05, 224)])
def test_the_scale_follows_the_small_objects(side, factor, crop_px):
    samples = [sample_of([[0, 0, side, side]], [0], size_wh=(4000, 3000))]
    scaling = Scaling.for_objects(samples)
    assert (scaling.factor, scaling.crop_px(samples, 32)) == (factor, crop_px)


def test_a_whole_view_is_planned_only_for_a_class_that_outgrows_the_crops():
    cars = [[0, 0, 10, 10]] * 99
    small, mixed = (
        Scaling.for_objects([sample_of([*cars, [0, 0, side, 50]], [0] * 99 + [1], size_wh=(4000, 3000))])
        for side in (250, 1000)
    )
    assert small.large_px == 0
    assert (mixed.large_px, mixed.whole_factor) == (256, round(256 / 1.5 / 1000, 3))


def test_weather_follows_the_seed_and_moves_nothing():
    image = np.full((64, 64, 3), 60, np.uint8)
    image[20:30, 40:50] = 250
    changed = [Augmentation(weather=1.0).recolour(image, np.random.default_rng(seed % 30)) for seed in range(60)]
    np.testing.assert_array_equal(changed[:30], changed[30:])
    assert len({result.tobytes() for result in changed}) > 20
    for result in changed:
        assert abs(np.argwhere(result[..., 0] > result.max() * 0.5 + np.median(result) * 0.5) - [24.5, 44.5]).max() < 7


def test_a_large_jpeg_that_is_decoded_small_keeps_its_labels_in_place(tmp_path):
    image = np.zeros((1203, 1601, 3), np.uint8)
    image[900:1100, 1300:1500] = 255
    cv2.imwrite(str(tmp_path / "large.jpg"), image)
    sample = sample_of([[1300, 900, 1500, 1100]], [0], size_wh=(1601, 1203), path=tmp_path / "large.jpg")
    crop = Crops([sample], Scaling(0.1), 192, Augmentation(), {}, seed=0)[CropKey(0, 0)]
    ys, xs = (crop["images"][..., 0] > 185).nonzero().T
    np.testing.assert_allclose(crop["boxes_xyxy"][0], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=1)


def test_imgsz_and_gsd_override_the_scale():
    trained = Scaling(0.5, working_gsd_m=0.4)
    assert trained.overridden(None, 0.1).factor_for((4000, 3000)) == 0.25
    assert trained.overridden(800, 0.1).factor_for((4000, 3000)) == 0.2
    with pytest.raises(ArgumentError, match="trained with gsd"):
        Scaling().overridden(None, 0.1)


def test_holding_a_class_out():
    samples = [sample_of(BOXES, [0, 1, 2]), sample_of(BOXES[:1], [2]), sample_of([], [], ignored=[[*BOXES[0], 1]])]
    assert [s.class_ids.tolist() for s in keep_classes(samples, ["a", "c"], "drop")] == [[1]]
    first = keep_classes(samples, ["a", "c"], "ignore")[0]
    assert (first.names, first.class_ids.tolist(), first.labelled) == (("a", "c"), [0, 1], {0, 1})
    assert (first.ignored_xyxy.tolist(), first.ignored_class_ids.tolist()) == ([BOXES[1]], [EVERY_CLASS])
    assert not any(len(s.ignored_xyxy) for s in keep_classes(samples, ["a", "c"], "background"))
