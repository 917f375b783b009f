"""COCO's run-length masks, made without ever drawing one image for each object."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco_masks
from numpy.typing import NDArray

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
            counts = np.diff(edges.ravel(), prepend=0, append=numbers.size).tolist()
            mask = united(
                [{"size": list(numbers.shape), "counts": counts[: None if counts[-1] else -1]}], numbers.shape
            )
            box = [int(side) for side in coco_masks.toBbox(mask)]
            found[number] = {"bbox": box, "area": sum(counts[1::2]), "segmentation": mask}
    return found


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
