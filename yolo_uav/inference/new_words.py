"""The slow path, for words that a model was not trained on: propose objects of any kind, and let CLIP name them.

The proposals do not depend on the words, so a hundred words cost about as much as one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_uav.data.scaling import Flight, Scaling
from yolo_uav.inference.crop_embeddings import Embed, embed_boxes
from yolo_uav.inference.naming import Naming, least_objectness
from yolo_uav.inference.pipeline import Pipeline, Prepared
from yolo_uav.inference.selection import Selection
from yolo_uav.nn.boxes import nms
from yolo_uav.records import Detections

FIRST_ZOOM, ZOOM_STEP, LAST_VIEW_PX = 1.5, 3, 768
"""The proposer sees the working scale enlarged, then smaller and smaller until the image is this long."""
MIN_FACTOR = 0.5
"""A model that was trained on large objects shrinks images further, which new words must not pay for."""
MIN_COARSE_PX = 48
"""A shorter box in one of the smaller views is left to the view before."""
MIN_SIDE_PX = 3
CLEAR_OBJECTNESS = 0.25
"""Every box over this is named, so that a dense scene is whole."""
PIXELS_PER_BOX, MIN_BOXES = 64 * 64, 100
"""Fainter ones are named until there is one for every so many working pixels."""
KNOWN = Selection(conf=CLEAR_OBJECTNESS, iou=0.5, max_det=1 << 30, agnostic_nms=True)
FAINTEST_OBJECTNESS = 0.001
KNOWN_BONUS = 0.25
"""Where both heads find an object, the box of its own class fits it better, unless the proposer is this much surer."""


@dataclass(frozen=True)
class Proposals:
    known: Pipeline
    """Finds every trained class."""
    unknown: Pipeline
    """Runs the proposer, and leaves out what no word could lift over the user's `conf`."""

    @classmethod
    def like(cls, known: Pipeline, find_objects: Callable[[Tensor], list[Detections]]) -> Self:
        """From a pipeline with the user's settings that detects every trained class."""
        selection = replace(KNOWN, conf=max(least_objectness(known.selection.conf), FAINTEST_OBJECTNESS))
        tiling = replace(known.tiling, tile=bool(known.tiling.tile))  # A user's side suits only the working scale.
        return cls(
            replace(known, selection=KNOWN), replace(known, detect=find_objects, tiling=tiling, selection=selection)
        )

    def __call__(self, image: NDArray[Any], flight: Flight | None = None) -> Tensor:
        """Rows of (x1, y1, x2, y2, objectness, trained class or -1) in the image's pixels."""
        height, width = image.shape[:2]
        scaling = self.known.scaling
        factor = max(scaling.factor_for((width, height), flight), 0 if scaling.long_side_px else MIN_FACTOR)
        found = torch.cat(list(self._at_each_scale(image, factor)))
        found[:, 5] = -1
        rows = torch.cat([self.known(image, flight), found])
        rows = rows[((rows[:, 2:4] - rows[:, :2]) * factor).amin(1) >= MIN_SIDE_PX]
        rows = rows[nms(rows[:, :4], rows[:, 4] + KNOWN_BONUS * (rows[:, 5] >= 0), KNOWN.iou)]
        faint = max(round(width * height * factor**2 / PIXELS_PER_BOX), MIN_BOXES)
        return rows[: max(int((rows[:, 4] > CLEAR_OBJECTNESS).sum()), faint)]

    def _at_each_scale(self, image: NDArray[Any], factor: float) -> Iterator[Tensor]:
        factor *= FIRST_ZOOM
        yield replace(self.unknown, scaling=Scaling(factor))(image)
        while True:
            factor /= ZOOM_STEP
            rows = replace(self.unknown, scaling=Scaling(factor))(image)
            yield rows[(rows[:, 2:4] - rows[:, :2]).amax(1) * factor > MIN_COARSE_PX]
            if max(image.shape[:2]) * factor <= LAST_VIEW_PX:
                return


@dataclass(frozen=True)
class NewWordPipeline(Pipeline):
    """Adds the new words' boxes to those that the prompts with a trained class find by the fast path."""

    proposals: Proposals
    embed: Embed
    crop_px: int
    naming: Naming
    places: tuple[int, ...]
    """Where the new words stand among the prompts."""
    needs_fast: bool
    """For a trained word, for unknowns or for masks."""

    def infer(self, images: Sequence[Prepared]) -> list[list[Tensor]]:
        fast = super().infer(images) if self.needs_fast else [[] for _ in images]
        return [[*found, self._named(image)] for image, found in zip(images, fast, strict=True)]

    def _named(self, image: Prepared) -> Tensor:
        rows, selection = self.proposals(image.source, image.flight), self.selection
        rows = rows[rows[:, 4] > least_objectness(selection.conf)]
        scores = rows.new_zeros(len(rows), max(self.places) + 1)
        if len(rows):
            crops = embed_boxes(self.sensors.picture(image.source), rows[:, :4], self.embed, self.crop_px)
            scores[:, self.places] = self.naming(crops, rows[:, 4], rows[:, 5].long())
        return selection.of(rows[:, :4], scores)

    def _joined(self, image: Prepared, found: Sequence[Tensor]) -> Tensor:
        *fast, named = found
        rows = torch.cat([super()._joined(image, fast), named]) if fast else named
        if self.selection.agnostic_nms:
            rows = rows[nms(rows[:, :4], rows[:, 4], self.selection.iou, self.selection.rivals(rows))]
        return rows[rows[:, 4].argsort(descending=True, stable=True)]

    def __str__(self) -> str:
        return f"{super().__str__()}; {len(self.places)} new word{'s' * (len(self.places) > 1)} by the slow path"
