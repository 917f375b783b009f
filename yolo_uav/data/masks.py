"""Instance masks: as COCO's run lengths, and as the grids over their boxes that networks learn and draw."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from hotcoco import mask as coco_masks
from numpy.typing import NDArray

from yolo_uav.data.scaling import pixel_matrix
from yolo_uav.errors import BadFileError, one_line
from yolo_uav.records import MASK_CELLS, Sample

RunLengths = dict[str, Any]
"""`size` as height and width, and `counts` as compressed text."""


def outline_objects(numbers: NDArray[np.integer]) -> dict[int, dict[str, Any]]:
    """COCO's `bbox`, `area` and `segmentation` for each number but 0 in an image of object numbers."""
    down_columns = cv2.transpose(numbers).ravel()
    starts = np.concatenate([[0], np.flatnonzero(down_columns[1:] != down_columns[:-1]) + 1])
    runs, owners = np.column_stack([starts, [*starts[1:].tolist(), numbers.size]]), down_columns[starts]
    order = np.argsort(owners, kind="stable")
    present, firsts = np.unique(owners[order], return_index=True)
    found = {}
    for number, edges in zip(present.tolist(), np.split(runs[order], firsts[1:]), strict=True):
        if number:
            mask = _from_edges(edges.ravel(), numbers.shape)
            box = [int(side) for side in coco_masks.toBbox(mask)]
            found[number] = {"bbox": box, "area": int(np.diff(edges).sum()), "segmentation": mask}
    return found


def _from_edges(edges: NDArray[np.integer], size_hw: tuple[int, ...]) -> RunLengths:
    """From the places, counted down the columns, where a mask begins and ends."""
    counts = np.diff(edges, prepend=0, append=size_hw[0] * size_hw[1]).tolist()
    return united([{"size": list(size_hw), "counts": counts[: None if counts[-1] else -1]}], size_hw)


def united(segmentations: Iterable[Any], size_hw: tuple[int, ...]) -> RunLengths:
    """One mask for any of COCO's forms: polygons, plain run lengths or compressed ones."""
    parts = []
    for item in segmentations:
        if isinstance(item, dict) and not isinstance(item["counts"], list):
            parts.append(item)
        else:
            parts += coco_masks.frPyObjects([item] if isinstance(item, dict) else item, *size_hw)
    if any(tuple(part["size"]) != tuple(size_hw) for part in parts):
        raise ValueError("a mask has another size than its image")
    counts = (parts[0] if len(parts) == 1 else coco_masks.merge(parts))["counts"]
    return {"size": list(size_hw), "counts": counts if isinstance(counts, str) else counts.decode()}


def box_polygon(x1: float, y1: float, x2: float, y2: float) -> list[list[float]]:
    return [[x1, y1, x2, y1, x2, y2, x1, y2]]


def mask_of(sample: Sample, objects: Iterable[int]) -> RunLengths:
    """One mask for some of a sample's objects. Their boxes stand in if it has no masks."""
    parts = [sample.masks[n] if sample.masks else box_polygon(*sample.boxes_xyxy[n].tolist()) for n in objects]
    try:
        return united(parts, sample.size_wh[::-1])
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise BadFileError(f"{sample.path} has a mask that cannot be read ({one_line(error)}). Correct it.") from None


def over_box(sample: Sample, place: int) -> NDArray[np.uint8]:
    """An object's mask, from 0 to 255, on a grid over its box that is twice as fine as a network's, in a rim of 0."""
    box, side = sample.boxes_xyxy[place], 2 * MASK_CELLS
    x1, y1, x2, y2 = _pixel_box(box, sample.size_wh)
    pixels = np.ascontiguousarray(coco_masks.decode(mask_of(sample, [place]))[y1:y2, x1:x2]) * np.uint8(255)
    to_grid = np.diag(side / (box[2:] - box[:2]))
    return np.pad(warped(pixels, to_grid, to_grid @ ((x1, y1) - box[:2]), side), 1)


def warped(pixels: NDArray[np.uint8], linear: NDArray[Any], shift: NDArray[Any], side: int) -> NDArray[np.uint8]:
    """A square of a mask after a map of its edges' coordinates."""
    matrix = pixel_matrix(linear, shift)
    return np.asarray(cv2.warpAffine(pixels, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE))


class Patch(NamedTuple):
    """A mask's pixels, 0 or 1, around its box."""

    left: int
    top: int
    pixels: NDArray[np.uint8]

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + len(self.pixels), self.left : self.left + self.pixels.shape[1]]

    def run_lengths(self, size_wh: tuple[int, int]) -> RunLengths:
        width, height = size_wh
        columns, rows = np.diff(self.pixels.T, prepend=0, append=0).nonzero()
        edges, repeats = np.unique((columns + self.left) * height + rows + self.top, return_counts=True)
        return _from_edges(edges[repeats == 1], (height, width))


def patch_of(logits: NDArray[np.float32], box_xyxy: NDArray[Any], size_wh: tuple[int, int]) -> Patch:
    """The pixels of an image that a grid of logits over a box stands for: those whose centres are in the box."""
    x1, y1, x2, y2 = _pixel_box(box_xyxy, size_wh, np.round, np.round)
    linear = np.diag((box_xyxy[2:] - box_xyxy[:2]).clip(min=1e-3) / len(logits))
    matrix = pixel_matrix(linear, box_xyxy[:2] - (x1, y1))
    drawn = cv2.warpAffine(logits, matrix, (x2 - x1, y2 - y1), borderMode=cv2.BORDER_REPLICATE)
    return Patch(x1, y1, (drawn > 0).view(np.uint8))


def _pixel_box(box_xyxy: NDArray[Any], size_wh: tuple[int, int], down: Any = np.floor, up: Any = np.ceil) -> list[int]:
    """At least one pixel, inside the image."""
    low = down(box_xyxy[:2]).clip(0, np.subtract(size_wh, 1))
    return [int(side) for side in (*low, *up(box_xyxy[2:]).clip(low + 1, size_wh))]
