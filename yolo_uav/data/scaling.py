"""The working scale: how much an image is resized before a network sees it, and how large training crops are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_uav.errors import ArgumentError
from yolo_uav.geo.camera import focal_of
from yolo_uav.records import LEAST_CROP_PX, Sample

SMALL_OBJECT_PX = 20
"""The size, two and a half cells of the finest map, that a dataset's smallest tenth of objects is brought to."""
FACTOR_LIMITS = (0.05, 1.0)
MOST_CROP_PX = 640
CROP_MARGIN, LONG_PERCENTILE = 1.5, 98
"""A crop is this many times as wide as all but the longest 2% of objects."""
FAMILIAR_PERCENTILES = (10, 95)
"""An image whose ground resolution is within these of the training images' is left at the working scale."""
MOST_ZOOM, USUAL_FOV_DEG, LEAST_DEPRESSION_DEG = 2.0, 70.0, 10.0
Flight = Mapping[str, float]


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
    gsd_range_m: tuple[float, float] | None = None
    """The range of `working_gsd_m` over the training images, if their flight data gave it."""
    fov_deg: float = USUAL_FOV_DEG
    """The training camera's, for flight data that says nothing of the lens."""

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
        return replace(self, factor=gsd_m / self.working_gsd_m, long_side_px=None, working_gsd_m=None)

    def with_flights(self, samples: Sequence[Sample]) -> Scaling:
        """Remember the ground that a working pixel covers in these training images, if most of them say."""
        flown = [(s.flight, s.size_wh) for s in samples if s.flight and gsd_of(s.flight, s.size_wh)]
        if self.long_side_px or 2 * len(flown) < len(samples):
            return self
        fov_deg = float(np.median([flight.get("fov_deg", USUAL_FOV_DEG) for flight, _ in flown]))
        metres = np.array([gsd_of(*image, fov_deg) for image in flown]) / self.factor
        low, high, middle = np.percentile(metres, [*FAMILIAR_PERCENTILES, 50]).tolist()
        return replace(self, working_gsd_m=middle, gsd_range_m=(low, high), fov_deg=fov_deg)

    def factor_for(self, size_wh: tuple[int, int], flight: Flight | None = None) -> float:
        """An image from higher or lower than the training images is resized to look like the nearest of them."""
        if self.long_side_px:
            return self.long_side_px / max(size_wh)
        if not (self.working_gsd_m and flight and (gsd_m := gsd_of(flight, size_wh, self.fov_deg))):
            return self.factor
        finest, coarsest = self.gsd_range_m or (self.working_gsd_m,) * 2
        factor = min(max(self.factor, gsd_m / coarsest), gsd_m / finest)
        return min(max(factor, FACTOR_LIMITS[0]), MOST_ZOOM)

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
        return f"images resized by {self.factor:.3g}{' or by their flight data' * bool(self.working_gsd_m)}"


def gsd_of(flight: Flight, size_wh: tuple[int, int], fov_deg: float = USUAL_FOV_DEG) -> float | None:
    """Metres to a pixel across the far edge of a view of level ground, where its objects are smallest."""
    if 0 < flight.get("gsd_m", 0) < math.inf:
        return flight["gsd_m"]
    altitude_m, pitch_deg = flight.get("altitude_m", 0), flight.get("pitch_deg", math.nan)
    focal_px = flight.get("focal_px") or focal_of(flight.get("fov_deg") or fov_deg, size_wh[0])
    if not (0 < altitude_m < math.inf and math.isfinite(pitch_deg) and 0 < focal_px < math.inf):
        return None
    half = math.atan(size_wh[1] / 2 / focal_px)
    depression = max(math.radians(90 - abs(90 + pitch_deg)) - half, math.radians(LEAST_DEPRESSION_DEG))
    return altitude_m * math.cos(half) / math.sin(depression) / focal_px


def round_up(length: float, multiple: int) -> int:
    return math.ceil(length / multiple) * multiple


def scaled_size(size_wh: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(round(size_wh[0] * factor), 1), max(round(size_wh[1] * factor), 1)


def resize(image: NDArray[Any], size_wh: tuple[int, int], interpolation: int | None = None) -> NDArray[Any]:
    """Resize with averaging where pixels are dropped, so that thin objects do not flicker away."""
    if interpolation is None:
        interpolation = cv2.INTER_AREA if 2 * size_wh[0] <= image.shape[1] + 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size_wh, interpolation=interpolation))


def pixel_matrix(linear: NDArray[Any], shift: NDArray[Any]) -> NDArray[np.float64]:
    """An affine map for OpenCV, which numbers the centres of pixels where boxes number their edges."""
    return np.column_stack([linear, linear.sum(axis=1) / 2 - 0.5 + shift]).astype(np.float64)


def box_sizes(samples: Sequence[Sample], scaling: Scaling) -> NDArray[np.float32]:
    return np.concatenate(
        [(s.boxes_xyxy[:, 2:] - s.boxes_xyxy[:, :2]) * scaling.factor_for(s.size_wh) for s in samples]
    )
