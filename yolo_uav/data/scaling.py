"""The working scale: how much an image is resized before a network sees it, and how large training crops are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_uav.errors import ArgumentError
from yolo_uav.records import Sample

SMALL_OBJECT_PX = 20
"""The size, two and a half cells of the finest map, that a dataset's smallest tenth of objects is brought to."""
FACTOR_LIMITS = (0.05, 1.0)
LEAST_CROP_PX, MOST_CROP_PX = 256, 640
CROP_MARGIN, LONG_PERCENTILE = 1.5, 98
"""A crop is this many times as wide as all but the longest 2% of objects."""


@dataclass(frozen=True)
class Scaling:
    factor: float = 1.0
    """Working pixels to a source pixel."""
    long_side_px: int | None = None
    """Ultralytics' `imgsz`. If set, it takes the place of `factor`."""
    working_gsd_m: float | None = None
    """The ground that a working pixel covered in training, if that is known."""
    large_px: int = 0
    """Objects longer than this, in working pixels, are also looked for in a shrunk view of the whole image. 0: none."""
    whole_factor: float = 1.0
    """That view is at most this share of the working size."""

    @classmethod
    def for_objects(cls, samples: Sequence[Sample], stride: int = 32, least_px: int = LEAST_CROP_PX) -> Scaling:
        """Shrink the images as far as their small objects allow, and plan a whole view if a class outgrows a crop."""
        sizes = np.sqrt(box_sizes(samples, cls()).prod(axis=1))
        scaling = cls(round(float(np.clip(SMALL_OBJECT_PX / np.percentile(sizes, 10), *FACTOR_LIMITS)), 2))
        lengths, class_ids = box_sizes(samples, scaling).max(axis=1), np.concatenate([s.class_ids for s in samples])
        longest = max(float(np.percentile(lengths[class_ids == c], LONG_PERCENTILE)) for c in np.unique(class_ids))
        if longest <= (crop_px := scaling.crop_px(samples, stride, least_px)):
            return scaling
        return replace(scaling, large_px=crop_px, whole_factor=round(min(crop_px / CROP_MARGIN / longest, 0.5), 3))

    def overridden(self, imgsz: int | None, gsd_m: float | None) -> Scaling:
        """Apply a user's `imgsz` or, failing that, the ground resolution of their images."""
        if imgsz:
            return replace(self, long_side_px=imgsz)
        if gsd_m is None:
            return self
        if self.working_gsd_m is None:
            raise ArgumentError("gsd= needs a model that was trained with gsd=. Set the scale with imgsz= instead.")
        return replace(self, factor=gsd_m / self.working_gsd_m, long_side_px=None)

    def factor_for(self, size_wh: tuple[int, int]) -> float:
        return self.long_side_px / max(size_wh) if self.long_side_px else self.factor

    def crop_px(self, samples: Sequence[Sample], stride: int = 32, least_px: int = LEAST_CROP_PX) -> int:
        """The side of a training crop: the whole image under `imgsz`, else what holds nearly every object whole."""
        if self.long_side_px:
            return round_up(self.long_side_px, stride)
        longest = np.percentile(box_sizes(samples, self).max(axis=1), LONG_PERCENTILE)
        whole = max(max(sample.size_wh) for sample in samples) * self.factor
        return round_up(
            max(min(float(np.clip(longest * CROP_MARGIN, least_px, MOST_CROP_PX)), whole), 2 * stride), stride
        )

    def __str__(self) -> str:
        if self.long_side_px:
            return f"images resized to {self.long_side_px} px on their long side"
        return f"images resized by {self.factor:.3g}"


def round_up(length: float, multiple: int) -> int:
    return math.ceil(length / multiple) * multiple


def resize(image: NDArray[np.uint8], factor: float) -> NDArray[np.uint8]:
    """Resize with averaging where pixels are dropped, so that thin objects do not flicker away."""
    size_wh = [max(round(side * factor), 1) for side in image.shape[1::-1]]
    if size_wh == list(image.shape[1::-1]):
        return image
    interpolation = cv2.INTER_AREA if factor <= 0.5 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size_wh, interpolation=interpolation))


def box_sizes(samples: Sequence[Sample], scaling: Scaling) -> NDArray[np.float32]:
    return np.concatenate(
        [(s.boxes_xyxy[:, 2:] - s.boxes_xyxy[:, :2]) * scaling.factor_for(s.size_wh) for s in samples]
    )
