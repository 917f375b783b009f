"""What CLIP sees in boxes of an image.

Shapes: N boxes, E embedding width.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MARGIN = 1.2
BATCH = 64
SURROUNDINGS_PX, SURROUNDINGS_STEP_PX = 256, 192
"""Small objects share windows on a grid, which therefore cost less than one more crop each."""
SMALL_PX, MAX_SURROUNDINGS_SHARE = 36, 0.7
"""A box of few pixels says little: a white disc is a tank only in a refinery. Its surroundings count for
`SMALL_PX` divided by its length."""
Embed = Callable[[NDArray[np.uint8]], Tensor]
"""Takes (N, side, side, 3) BGR bytes to (N, E) unit vectors."""


def embed_boxes(image: NDArray[np.uint8], boxes_xyxy: Tensor, embed: Embed, crop_px: int) -> Tensor:
    """(N, E), for at least one box: a weighted mean of a square around each and of its surroundings."""
    image = np.ascontiguousarray(image)  # Or OpenCV would copy all of it for each crop.
    centres, lengths = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).amax(1)
    small = lengths < SURROUNDINGS_PX / 2
    windows, window_of = _windows(centres[small], torch.tensor(image.shape[1::-1]))
    squares = torch.cat([torch.column_stack([centres, lengths * MARGIN]), windows])
    crops = (np.stack([_cut(image, square, crop_px) for square in part.tolist()]) for part in squares.split(BATCH))
    own, around = torch.cat(list(map(embed, crops))).split([len(boxes_xyxy), len(windows)])
    shares = (SMALL_PX / lengths[small, None]).clamp(max=MAX_SURROUNDINGS_SHARE)
    return own.index_put((small,), own[small].lerp(around[window_of], shares))


def _windows(points: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
    """The windows that `points` need, as rows of (x, y, side), and which of them each point has."""
    step = size_wh / (size_wh / SURROUNDINGS_STEP_PX).ceil()
    side = size_wh.min().clamp(max=SURROUNDINGS_PX)
    centres = (((points / step).floor() + 0.5) * step).clamp(min=side / 2).minimum(size_wh - side / 2)
    return torch.column_stack([centres, side.expand(len(centres))]).unique(dim=0, return_inverse=True)


def _cut(image: NDArray[np.uint8], square: list[float], crop_px: int) -> NDArray[np.uint8]:
    """Past the image's edge, its last pixels repeat."""
    x, y, side = square
    pixels = cv2.getRectSubPix(image, (max(round(side), 2),) * 2, (x - 0.5, y - 0.5))
    interpolation = cv2.INTER_AREA if side > crop_px else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (crop_px, crop_px), interpolation=interpolation))
