"""From images to boxes, the same for `predict` and `val`: resize, tile, detect, select, join."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_uav.data.scaling import PADDING_GREY, Scaling, resize, round_up
from yolo_uav.inference.selection import Selection
from yolo_uav.inference.tiling import join_tiles, tile_grid
from yolo_uav.records import Detections

MIN_TILE_PX = 64
AUTO_TILE_SLACK = 1.3
"""With `tile=auto`, an image up to this many tiles long is left whole: its overlaps would cost more than it does."""


@dataclass(frozen=True)
class Tiling:
    tile: int | bool
    """A tile's side in source pixels, or whether to use `auto_px`."""
    auto_px: int
    """The side, in working pixels, that the network is made for."""
    overlap: float

    def side_px(self, factor: float, working_wh: tuple[int, int]) -> int | None:
        if isinstance(self.tile, bool):
            return self.auto_px if self.tile and max(working_wh) > self.auto_px * AUTO_TILE_SLACK else None
        return max(round(self.tile * factor), MIN_TILE_PX)

    def __str__(self) -> str:
        if isinstance(self.tile, bool):
            return f"tiled if still over {self.auto_px * AUTO_TILE_SLACK:.0f} px" if self.tile else "not tiled"
        return f"in tiles of {self.tile} source px"


@dataclass(frozen=True, eq=False)
class Prepared:
    """An image at the working scale."""

    pixels: NDArray[np.uint8]
    tiles_xyxy: Tensor
    source_wh: tuple[int, int]


@dataclass(frozen=True)
class Pipeline:
    detect: Callable[[Tensor], list[Detections]]
    """Takes (B, height, width, 3) BGR bytes."""
    stride: int
    batch_pixels: int
    scaling: Scaling
    tiling: Tiling
    selection: Selection

    def prepare(self, image: NDArray[np.uint8]) -> Prepared:
        source_wh = image.shape[1], image.shape[0]
        factor = self.scaling.factor_for(source_wh)
        pixels = resize(image, factor)
        working_wh = pixels.shape[1], pixels.shape[0]
        side_px = self.tiling.side_px(factor, working_wh)
        return Prepared(pixels, tile_grid(working_wh, side_px, self.tiling.overlap, self.stride), source_wh)

    def infer(self, images: Sequence[Prepared]) -> list[list[Tensor]]:
        """What each tile of each image holds. Only tiles of one shape share a batch, so none affects another."""
        by_shape = defaultdict(list)
        for index, image in enumerate(images):
            for x1, y1, x2, y2 in image.tiles_xyxy.tolist():
                shape = round_up(y2 - y1, self.stride), round_up(x2 - x1, self.stride)
                by_shape[shape].append((index, image.pixels[y1:y2, x1:x2]))
        found: list[list[Tensor]] = [[] for _ in images]
        for shape, tiles in by_shape.items():
            count = max(self.batch_pixels // (shape[0] * shape[1]), 1)
            for batch in (tiles[start : start + count] for start in range(0, len(tiles), count)):
                padded = np.full((len(batch), *shape, 3), PADDING_GREY, np.uint8)
                for slot, (_, tile) in zip(padded, batch, strict=True):
                    slot[: tile.shape[0], : tile.shape[1]] = tile
                for (index, tile), detections in zip(batch, self.detect(torch.from_numpy(padded)), strict=True):
                    found[index].append(self.selection(detections, (tile.shape[1], tile.shape[0])).cpu())
        return found

    def finish(self, image: Prepared, found: Sequence[Tensor]) -> Tensor:
        """Rows of (x1, y1, x2, y2, confidence, class) in the image's own pixels, best first."""
        rows = join_tiles(found, image.tiles_xyxy, self.selection.rivals)[: self.selection.max_det]
        source = torch.tensor(image.source_wh * 2)
        boxes = rows[:, :4] * (source / torch.tensor(image.pixels.shape[1::-1] * 2))
        return torch.column_stack([boxes.minimum(source), rows[:, 4:]])

    def __str__(self) -> str:
        return f"{self.scaling}, {self.tiling}"
