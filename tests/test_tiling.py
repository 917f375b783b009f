"""The pipeline around a perfect detector, which reports each patch of one colour channel that it sees."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from yolo_uav.data.scaling import Scaling
from yolo_uav.inference.pipeline import Batching, Pipeline, Tiling
from yolo_uav.inference.selection import Selection
from yolo_uav.inference.tiling import tile_grid
from yolo_uav.records import Detections


def perfect(tiles):
    found = []
    for tile in tiles.numpy():
        patches = [
            (c, *place) for c in range(3) for place in ndimage.find_objects(ndimage.label(tile[..., c] > 200)[0])
        ]
        boxes = torch.tensor([[x.start, y.start, x.stop, y.stop] for _, y, x in patches]).float().view(-1, 4)
        scores = torch.eye(3)[[channel for channel, *_ in patches]] * 0.9
        found.append(Detections(boxes, scores, scores.sum(1)))
    return found


def short_sighted(tiles):
    """Like a network that was trained on crops, it does not see what is over 100 px long."""
    found = []
    for all_of in perfect(tiles):
        seen = (all_of.boxes_xyxy[:, 2:] - all_of.boxes_xyxy[:, :2]).amax(1) <= 100
        found.append(Detections(all_of.boxes_xyxy[seen], all_of.class_scores[seen], all_of.objectness[seen]))
    return found


def detect(objects, size_wh, overlap=0.2, detector=perfect, **scale):
    image = np.zeros((*size_wh[::-1], 3), np.uint8)
    for x1, y1, x2, y2, channel in objects:
        image[y1:y2, x1:x2, channel] = 255
    pipeline = Pipeline(
        detector, 32, Batching(10**5), Scaling(**scale), Tiling(True, 128, overlap), Selection(0.25, 0.7, 10**5)
    )
    prepared = pipeline.prepare(image)
    rows = pipeline.finish(prepared, pipeline.infer([prepared])[0])
    return sorted(rows[:, [0, 1, 2, 3, 5]].round().int().tolist())


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 2000), st.integers(1, 2000), st.integers(64, 900), st.floats(0, 0.75))
def test_tiles_cover_the_image_and_keep_to_their_size(width, height, tile_px, overlap):
    tiles = tile_grid((width, height), tile_px, overlap, 32)
    for axis, length in enumerate((width, height)):
        starts, ends = tiles[:, axis].unique(), tiles[:, axis + 2].unique()
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends - starts <= tile_px).all()
        assert (ends[:-1] - starts[1:] >= max(tile_px * overlap, 16) - 2).all()


@pytest.mark.parametrize("overlap", [0, 0.2, 0.6])
@pytest.mark.parametrize("seed", range(15))
def test_each_object_is_reported_once_and_whole_wherever_the_seams_fall(seed, overlap):
    rng = np.random.default_rng(seed)
    objects = []
    for channel, cell in enumerate((25, 100, 300)):  # Small objects lie on large ones, which outgrow a tile.
        for corner in np.argwhere(rng.random((300 // cell, 300 // cell)) < 0.8) * cell:
            low = corner + rng.integers(1, cell // 3, 2)
            objects.append([*low.tolist(), *(corner + cell - rng.integers(1, cell // 3, 2)).tolist(), channel])
    assert detect(objects, (int(rng.integers(300, 400)), int(rng.integers(300, 400))), overlap=overlap) == sorted(
        objects
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_whole_view_finds_a_large_object_once_and_leaves_the_small_ones_on_it(seed):
    rng = np.random.default_rng(seed)
    (x, y), (width, height) = (rng.integers(1, 40, 2) * 4).tolist(), (rng.integers(17, 80, 2) * 4).tolist()
    objects = [[x, y, x + width, y + height, 0], [x + 20, y + 20, x + 36, y + 32, 1], [490, 490, 500, 498, 0]]
    for detector in (perfect, short_sighted):
        assert detect(objects, (512, 512), detector=detector, large_px=64) == sorted(objects)


def test_an_image_of_one_tile_gets_a_whole_view_only_if_the_scale_asks_for_it():
    objects = [[8, 8, 148, 120, 0], [20, 20, 30, 30, 1]]
    assert detect(objects, (160, 160), detector=short_sighted) == objects[1:]
    assert detect(objects, (160, 160), detector=short_sighted, large_px=100, whole_factor=0.5) == objects


def test_boxes_come_back_in_source_pixels():
    objects = [[0, 0, 40, 20, 0], [200, 210, 300, 260, 1], [760, 380, 800, 400, 2]]
    assert detect(objects, (800, 400), factor=0.5) == objects


def test_a_dense_scene_is_not_cut_off_and_an_empty_one_is_empty():
    objects = [[x, y, x + 6, y + 6, 0] for x, y in (np.argwhere(np.ones((40, 40))) * 10).tolist()]
    assert detect(objects, (400, 400)) == objects
    assert detect([], (400, 400)) == []


def test_one_box_answers_each_prompt_unless_nms_is_agnostic():
    found = Detections(torch.tensor([[-5.0, 2, 30, 99]]), torch.tensor([[0.5, 0.75, 0.1]]), torch.ones(1))
    assert Selection(0.25, 0.7, 9)(found, (40, 40)).tolist() == [[0, 2, 30, 40, 0.75, 1], [0, 2, 30, 40, 0.5, 0]]
    assert Selection(0.25, 0.7, 9, agnostic_nms=True)(found, (40, 40))[:, 5].tolist() == [1]
    assert Selection(0.25, 0.7, 9, classes=(0, 2))(found, (40, 40))[:, 5].tolist() == [0]


def test_a_box_that_is_inside_out_is_not_reported():
    found = Detections(torch.tensor([[20.0, 20, 10, 10]]), torch.ones(1, 1), torch.ones(1))
    assert not len(Selection(0.25, 0.7, 9)(found, (40, 40)))
