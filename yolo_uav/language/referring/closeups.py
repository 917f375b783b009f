"""Close-ups: a square around each box, all of one size, so that an object of 12 px gets the work of one of 200."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from hotcoco import mask as coco_masks
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import box_iou

from yolo_uav.data.augment import Augmentation
from yolo_uav.data.masks import mask_of
from yolo_uav.data.scaling import pixel_matrix
from yolo_uav.records import Sample

MARGIN, MARGIN_PX = 1.2, 4
JITTER = 0.045
"""How far a training box's edges stray, as a share of its side, as a finder's do."""
ROW_SHARE = 0.12
"""Objects within this share of the image's height are about equally far from a tilted camera."""
BACKGROUND_SHARE, BACKGROUND_IOU = 0.1, 0.25


def squares_around(boxes_xyxy: NDArray[Any]) -> NDArray[np.float64]:
    """(N, 3): each square's centre and side."""
    sides = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max(1) * MARGIN + MARGIN_PX
    return np.column_stack([(boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, sides]).astype(float)


def closeup(image: NDArray[Any], square: NDArray[Any], side_px: int, turn: Any = None) -> Any:
    """`turn` is a 2x2 map about the square's centre. Beyond the image it is black."""
    # A large object is drawn larger and then averaged, so that it keeps its thin lines.
    drawn_px = side_px * max(round(square[2] / side_px), 1)
    linear = (np.eye(2) if turn is None else turn) * drawn_px / square[2]
    drawn = cv2.warpAffine(image, pixel_matrix(linear, drawn_px / 2 - linear @ square[:2]), (drawn_px, drawn_px))
    return cv2.resize(drawn, (side_px, side_px), interpolation=cv2.INTER_AREA)


def extents(boxes_xyxy: NDArray[Any]) -> NDArray[np.float32]:
    """(N, 2): each box's width and height as shares of its square."""
    return ((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / squares_around(boxes_xyxy)[:, 2:]).astype(np.float32)


def relative_sizes(boxes_xyxy: NDArray[Any], peers_xyxy: NDArray[Any], height_px: int) -> NDArray[np.float32]:
    """(N, 2): the logarithm of each box's size against the others in its row, and how far to trust that."""
    own, peers = squares_around(boxes_xyxy)[:, None], squares_around(peers_xyxy)
    offsets = own[..., :2] - peers[:, :2]
    apart = np.linalg.norm(offsets, axis=-1) > own[..., 2] / 5
    weights = np.exp(-np.abs(offsets[..., 1]) / (ROW_SHARE * height_px)) * apart
    total = weights.sum(1) + 0.2
    larger = (weights * np.log(own[..., 2] / peers[:, 2])).sum(1) / total
    return np.column_stack([4 * larger, weights.sum(1) / total]).astype(np.float32)


def training_closeups(
    sample: Sample, image: NDArray[np.uint8], count: int, side_px: int, change: Augmentation, rng: np.random.Generator
) -> list[dict[str, Tensor]]:
    """Close-ups of objects with their classes and masks. The class after the last is the background."""
    weights = np.bincount(sample.class_ids)[sample.class_ids] ** -0.5
    chosen = rng.choice(len(weights), min(count, len(weights)), replace=False, p=weights / weights.sum())
    made = []
    for index in np.resize(chosen, count).tolist():
        box = sample.boxes_xyxy[index]
        background = _background_box(sample, box, rng) if rng.random() < BACKGROUND_SHARE else None
        if background is None:
            box = box + rng.normal(0, JITTER, 4).clip(-0.2, 0.2) * np.tile(box[2:] - box[:2], 2)
        else:
            box = background
        square, turn = squares_around(box[None])[0], change.linear_map(rng)
        mask = np.zeros((side_px, side_px), np.uint8)
        if background is None:
            # Run lengths decode column by column, so the transpose is what OpenCV can read without a copy.
            across = coco_masks.decode(mask_of(sample, [index])).T * np.uint8(255)
            mask = closeup(across, square[[1, 0, 2]], side_px, turn[:, ::-1])
        extent = extents(box[None])[0]
        made.append(
            {
                "images": torch.from_numpy(change.recolour(closeup(image, square, side_px, turn), rng)),
                "extents": torch.from_numpy(extent[np.abs(turn).argmax(1)]),
                "sizes": torch.from_numpy(relative_sizes(box[None], sample.boxes_xyxy, len(image))[0]),
                "classes": torch.tensor(sample.class_ids[index] if background is None else len(sample.names)),
                "masks": torch.from_numpy(mask),
            }
        )
    return made


def _background_box(sample: Sample, near: Sequence[Any], rng: np.random.Generator) -> NDArray[Any] | None:
    """A box like an object's, beside it or anywhere, unless it may hold an object."""
    size = np.subtract(near[2:], near[:2]) * np.exp(rng.normal(0, 0.4, 2))
    beside = np.add(near[:2], near[2:]) / 2 + rng.normal(0, 0.7, 2) * size
    centre = (beside if rng.random() < 0.5 else rng.uniform(0, sample.size_wh)).clip(0, sample.size_wh)
    box = np.concatenate([centre - size / 2, centre + size / 2])
    others = torch.from_numpy(np.concatenate([sample.boxes_xyxy, sample.ignored_xyxy]))
    return box if box_iou(torch.from_numpy(box[None]).float(), others).max() < BACKGROUND_IOU else None
