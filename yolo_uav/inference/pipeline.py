"""From images to boxes, the same for `predict` and `val`: resize, tile, detect, select, join."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_uav.data.scaling import Flight, Scaling, round_up
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.inference.outlines import outline
from yolo_uav.inference.selection import Selection
from yolo_uav.inference.tiling import join_tiles, tile_grid
from yolo_uav.records import PADDING_GREY, Detections, MaskMaps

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
    slack: float = AUTO_TILE_SLACK

    def side_px(self, factor: float, working_wh: tuple[int, int]) -> int | None:
        if isinstance(self.tile, bool):
            return self.auto_px if self.tile and max(working_wh) > self.auto_px * self.slack else None
        return max(round(self.tile * factor), MIN_TILE_PX)

    def __str__(self) -> str:
        if isinstance(self.tile, bool):
            return f"tiled if still over {self.auto_px * self.slack:.0f} px" if self.tile else "not tiled"
        return f"in tiles of {self.tile} source px"


@dataclass(frozen=True)
class Batching:
    pixels: int
    """A batch holds as many views as have this area together, but at least `least`."""
    least: int = 1
    each: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map
    """Runs the batches of one shape, and keeps their order."""

    def split(self, views: list[int], view_pixels: int) -> list[list[int]]:
        count = max(self.pixels // view_pixels // self.least, 1) * self.least
        return [views[start : start + count] for start in range(0, len(views), count)]


@dataclass(frozen=True, eq=False)
class Prepared:
    """An image at the working scale."""

    pixels: NDArray[Any]
    tiles_xyxy: Tensor
    source: NDArray[Any]
    whole: NDArray[Any] | None
    """A resized view of all of it, for objects longer than `large_px`."""
    large_px: int
    flight: Flight | None = None
    mask_maps: list[MaskMaps] = field(default_factory=list)
    """`infer` leaves one for each view here, if the model draws masks."""

    @property
    def views(self) -> list[NDArray[Any]]:
        """What the network sees: the tiles, and last the whole view."""
        tiles = [self.pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in self.tiles_xyxy.tolist()]
        return tiles if self.whole is None else [*tiles, self.whole]


@dataclass(frozen=True)
class Pipeline:
    detect: Callable[[Tensor], list[Detections]]
    """Takes (B, height, width, 3) BGR bytes, or the stacks of `sensors`."""
    stride: int
    batching: Batching
    scaling: Scaling
    tiling: Tiling
    selection: Selection
    sensors: Sensors = field(default=PLAIN, kw_only=True)

    def __call__(self, image: NDArray[Any], flight: Flight | None = None) -> Tensor:
        """All three steps on one image."""
        prepared = self.prepare(image, flight)
        return self.finish(prepared, *self.infer([prepared]))

    def prepare(self, image: NDArray[Any], flight: Flight | None = None) -> Prepared:
        factor = self.scaling.factor_for((image.shape[1], image.shape[0]), flight)
        pixels = self.sensors.resize(image, factor)
        working_wh = pixels.shape[1], pixels.shape[0]
        side_px = self.tiling.side_px(factor, working_wh)
        tiles = tile_grid(working_wh, side_px, self.tiling.overlap, self.stride)
        large_px = min(self.scaling.large_px, side_px // 2) if side_px else self.scaling.large_px
        share = min(self.scaling.whole_factor, self.tiling.auto_px / max(working_wh))
        differs = len(tiles) > 1 or max(share, 1 / share) > AUTO_TILE_SLACK
        wanted = self.tiling.tile and differs and 0 < large_px < max(working_wh)
        return Prepared(pixels, tiles, image, self.sensors.resize(pixels, share) if wanted else None, large_px, flight)

    def infer(self, images: Sequence[Prepared]) -> list[list[Tensor]]:
        """What each view of each image holds. Only views of one shape share a batch, so none affects another."""
        views = [view for image in images for view in image.views]
        by_shape = defaultdict(list)
        for index, view in enumerate(views):
            by_shape[round_up(view.shape[0], self.stride), round_up(view.shape[1], self.stride)].append(index)
        found: dict[int, tuple[Tensor, MaskMaps | None]] = {}
        for shape, indices in by_shape.items():
            batches = [[views[index] for index in batch] for batch in self.batching.split(indices, shape[0] * shape[1])]
            done = self.batching.each(partial(self._boxes_in, shape=shape), batches)
            found.update(zip(indices, chain.from_iterable(done), strict=True))
        in_order = (found[index] for index in range(len(views)))
        by_image = [[next(in_order) for _ in image.views] for image in images]
        for image, own in zip(images, by_image, strict=True):
            image.mask_maps[:] = [maps for _, maps in own if maps]
        return [[rows for rows, _ in own] for own in by_image]

    def _boxes_in(self, views: Sequence[NDArray[Any]], shape: tuple[int, int]) -> list[tuple[Tensor, MaskMaps | None]]:
        padded = np.full((len(views), *shape, views[0].shape[2]), PADDING_GREY, np.result_type(*views))
        for slot, view in zip(padded, views, strict=True):
            slot[: view.shape[0], : view.shape[1]] = view
        found = zip(views, self.detect(torch.from_numpy(padded)), strict=True)
        return [(self.selection(own, (view.shape[1], view.shape[0])).cpu(), own.masks) for view, own in found]

    def finish(self, image: Prepared, found: Sequence[Tensor]) -> Tensor:
        """Rows of (x1, y1, x2, y2, confidence, class) in the image's own pixels, best first."""
        return self.selection.settled(self._joined(image, found))[: self.selection.max_det]

    @torch.inference_mode()
    def masks(self, image: Prepared, rows: Tensor) -> Tensor | None:
        """(N, cells, cells) logits over the boxes of `finish`'s rows, if the model draws masks."""
        if not image.mask_maps:
            return None
        source_wh, maps = image.source.shape[1::-1], image.mask_maps
        boxes = rescaled(rows[:, :4], source_wh, image.pixels.shape[1::-1])
        logits = outline(boxes, image.tiles_xyxy, maps[: len(image.tiles_xyxy)])
        if image.whole is not None:
            large, whole_wh = (boxes[:, 2:] - boxes[:, :2]).amax(1) > image.large_px, image.whole.shape[1::-1]
            shrunk = rescaled(rows[large, :4], source_wh, whole_wh)
            logits[large] = outline(shrunk, torch.tensor([[0, 0, *whole_wh]]), maps[-1:])
        return logits

    def _joined(self, image: Prepared, found: Sequence[Tensor]) -> Tensor:
        large, working_wh = None, image.pixels.shape[1::-1]
        if image.whole is not None:
            *found, large = found
            large = rescaled(large, image.whole.shape[1::-1], working_wh)
            large = large[(large[:, 2:4] - large[:, :2]).amax(1) > image.large_px]
        rows = join_tiles(found, image.tiles_xyxy, self.selection.rivals, large)
        return rescaled(rows, working_wh, image.source.shape[1::-1])

    def __str__(self) -> str:
        whole = ", and whole for large objects" if self.scaling.large_px and self.tiling.tile else ""
        return f"{self.scaling}, {self.tiling}{whole}"


def rescaled(rows: Tensor, from_wh: tuple[int, ...], to_wh: tuple[int, ...]) -> Tensor:
    limits = torch.tensor(to_wh * 2)
    return torch.column_stack([(rows[:, :4] * (limits / torch.tensor(from_wh * 2))).minimum(limits), rows[:, 4:]])
