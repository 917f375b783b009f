"""The two records that hold the package together: what a dataset reader yields, and what a detector yields.

Shapes: N boxes, M ignored regions, C classes, D embedding width.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

EVERY_CLASS = -1
"""The class id of an ignored region that hides objects of all classes."""
UNKNOWN = "unknown"
"""The name of the class that `unknown=True` adds."""
PADDING_GREY = 114
"""What networks see beyond the edge of an image."""
LEAST_CROP_PX = 256
"""The side of the smallest training crop, unless a family of networks says otherwise."""
PROPOSER_EVERY = 2
"""One training crop in so many gets painted shapes, and teaches the proposer."""
MASK_CELLS = 28
"""A mask is drawn on a grid of so many cells each way, which is laid over its box."""


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One labelled image. Coordinates are pixels of the upright image, that is, after its EXIF rotation."""

    images: Mapping[str, Path]
    """The image file of each modality; an ordinary photo is `{"rgb": path}`."""
    size_wh: tuple[int, int]
    names: tuple[str, ...]
    """The dataset's class names, which every class id here indexes. Samples share one tuple."""
    labelled: frozenset[int]
    """The classes that were looked for in this image. Any other may be present without a box."""
    boxes_xyxy: NDArray[np.float32]
    """(N, 4), inside the image and of positive size."""
    class_ids: NDArray[np.int64]
    """(N,)"""
    ignored_xyxy: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """(M, 4) regions that count neither in the loss nor in the score."""
    ignored_class_ids: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """(M,) the one class that each region hides (a COCO crowd, a difficult VOC object), or `EVERY_CLASS`."""
    sequence: str | None = None
    """The video or flight that the image belongs to."""
    masks: tuple[Any, ...] | None = None
    """For each box, its COCO `segmentation` (polygons or run lengths)."""
    flight: Mapping[str, float] | None = None
    """What is known of the camera, with the unit in each key: `altitude_m`, `pitch_deg`, `gsd_m`."""
    scene: Mapping[str, str] | None = None
    """What is known of the place: its `ground`, such as town, and its `light`, which is day, dusk or night."""

    def __post_init__(self) -> None:
        for boxes, ids in ((self.boxes_xyxy, self.class_ids), (self.ignored_xyxy, self.ignored_class_ids)):
            if boxes.shape != (len(ids), 4):
                raise ValueError(f"{self.path}: {len(ids)} class ids do not go with boxes of shape {boxes.shape}")

    @property
    def path(self) -> Path:
        """The image of the first modality, which names the sample."""
        return next(iter(self.images.values()))

    @property
    def ignored_classes(self) -> NDArray[np.bool_]:
        """(M, C): the classes that each ignored region hides."""
        hides = self.ignored_class_ids[:, None]
        return (hides == np.arange(len(self.names))) | (hides == EVERY_CLASS)


class MaskMaps(NamedTuple):
    """What `nn.segmenter` draws the mask of any box from. Both maps begin with an axis of images."""

    prototypes: Tensor
    weights: Tensor
    stride: int
    """The pixels in a cell of the prototypes. The weights' cells are twice as large."""


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """A detector's candidates in one image, before any threshold."""

    boxes_xyxy: Tensor
    """(N, 4) float32 pixels."""
    class_scores: Tensor
    """(N, C) in [0, 1], a column for each prompt. Columns are independent and do not sum to one."""
    objectness: Tensor
    """(N,) in [0, 1]: whether the box holds an object at all, whatever was prompted."""
    embeddings: Tensor | None = None
    """(N, D), on request."""
    masks: MaskMaps | None = None
    """From models that draw them, so that only the boxes that are kept need be outlined."""
    logits: Tensor | None = None
    """(N, trained classes), on request: the log odds of each against the background, whatever was prompted."""

    def __post_init__(self) -> None:
        count = len(self.objectness)
        if self.boxes_xyxy.shape != (count, 4) or self.class_scores.shape[:-1] != (count,):
            shapes = tuple(self.boxes_xyxy.shape), tuple(self.class_scores.shape)
            raise ValueError(f"{count} detections cannot have boxes and scores of shapes {shapes}")
