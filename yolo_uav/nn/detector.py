"""What every family of detectors shares: a vocabulary, and the way from regions and prompts to `Detections`.

A prompt's result never depends on the other prompts. The trained classes always share one set of regions, whichever of
them were asked for, and each new word gets a set of its own.

Shapes: B images, A cells of the feature maps, K regions, C trained classes, G new words, S prompt slots, E text width,
W width.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.backbone import Trunk
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.targets import Targets
from yolo_uav.records import LEAST_CROP_PX, Detections, MaskMaps
from yolo_uav.text.vocabulary import Encode, Prompts, Vocabulary, sample_classes, with_synonyms

CLEAR_SCORE, CLEAR_LOGIT = 0.1, -2.5
"""A candidate over this score is never left out, so that a dense scene is whole. The logit is a little under it."""
PIXELS_PER_REGION, MIN_REGIONS = 256, 1000
"""Fainter candidates get a region for every so many pixels."""
LEAST_SCORE, EVERY_CELL = 1e-7, -1
CLASSES_PER_REGION = 2
"""Of all pairs of a region and a trained class, prompted or not, only this many times the regions may score faintly."""


class Candidates(NamedTuple):
    boxes_xyxy: Tensor
    """(B, K, 4)"""
    scores: Tensor
    """(B, K, C) for the trained classes, and (B, K, 1) for a new word."""
    objectness: Tensor
    """(B, K)"""
    embeddings: Tensor | None = None
    """(B, K, W)"""
    logits: Tensor | None = None
    """(B, K, C) log odds against the background, where the scores are not their sigmoid."""


class Detector(nn.Module, ABC):
    """Takes (B, 3, height, width) RGB in [0, 1], or the channels of `config.inputs`, in multiples of `stride`."""

    trunk: Trunk
    fine_tuning_rate = 1.0
    """The share of its YAML's `lr0` for a run that starts from trained weights."""
    least_crop_px = LEAST_CROP_PX
    """A smaller training crop would not hold all that a cell can see."""
    fixed_input = False
    """Whether it works only on inputs of the size that it was trained on, which is then `tile_px`."""
    fixed_batch = 1
    """It takes images in multiples of this, and fills up any other number."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary

    @property
    def stride(self) -> int:
        return 32

    @property
    def names(self) -> dict[int, str]:
        return dict(enumerate(self.vocabulary.names))

    @property
    def text_encoder(self) -> Encode | None:
        return self.config.text_encoder

    @abstractmethod
    def frozen_stages(self, planned_steps: int) -> int:
        """How many of a pretrained trunk's stages a run of that length should leave as they are."""

    @abstractmethod
    def class_keys(self) -> list[str]:
        """The tensors that have a row for each class, or in a text-guided model for each dimension of the text."""

    @abstractmethod
    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        """Fold the norms away for good, and store the weights in the precision that they will run in."""

    @abstractmethod
    def encode(self, images: Tensor) -> Any:
        """Compute all that does not depend on the prompts, for the two methods that find."""

    @abstractmethod
    def find_trained(self, encoded: Any, trained: Tensor, faint: bool) -> Candidates:
        """For the trained classes (C, E). Unless `faint`, what scores under `CLEAR_SCORE` may be left out."""

    def find_new(self, encoded: Any, trained: Tensor, new: Tensor, faint: bool) -> list[Candidates]:
        """For each new word (G, E) by itself. Only a model with a text encoder is asked."""
        raise NotImplementedError

    def find_objects(self, images: Tensor) -> list[Detections]:
        """Objects of any kind, as one class. Only a model with a `naming_encoder` is asked."""
        raise NotImplementedError

    def objects_in(self, encoded: Any, pixels: int) -> list[Detections]:
        """The same from `encode`'s work, or nothing if the model has no proposer."""
        return []

    def mask_maps(self, encoded: Any) -> MaskMaps | None:
        """For a batch, from a model that draws masks."""
        return None

    @abstractmethod
    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The weighted loss terms, for targets whose classes index each image's `text` (B, S, E)."""

    def weighted(self, terms: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: self.config.loss_weights[name] * term for name, term in terms.items()}

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Return the weighted loss terms of a training batch."""
        slot_classes = sample_classes(targets.present, self.config.prompt_slots)
        return self.losses(images, self.vocabulary.draw(slot_classes), targets.in_slots(slot_classes))

    def resolve(self, prompts: Sequence[str] | None, apart: Sequence[str] = ()) -> Prompts:
        if self.config.naming_encoder:  # Its new words are left to `inference.new_words`, so they get no embedding.
            return self.vocabulary.resolve(prompts, lambda words: self.vocabulary.name_embeddings[:0], apart)
        encode = self.text_encoder
        extended = with_synonyms(encode) if encode and self.config.class_extension else encode
        return self.vocabulary.resolve(prompts, extended, apart)

    def detect(self, images: Tensor, prompts: Prompts, conf: float = 0.0) -> list[Detections]:
        """Return each image's candidates. Those that score `conf` or less may be left out."""
        encoded, faint = self.encode(images), conf < CLEAR_SCORE
        wanted = any(prompts.classes) or not len(prompts.new_embeddings)
        found = self.find_trained(encoded, self._trained(images), faint) if wanted else None
        parts = self._prompted(images, encoded, found, prompts, faint)
        boxes, scores, objectness = (torch.cat(x, dim=1) for x in zip(*(part[:3] for part in parts), strict=True))
        by_image = zip(boxes, scores, objectness, self._masks_by_image(encoded, len(images)), strict=True)
        return [Detections(own, columns, anything, masks=masks) for own, columns, anything, masks in by_image]

    def examine(self, images: Tensor, prompts: Prompts, conf: float) -> list[Detections]:
        """Like `detect`, with the proposer's objects too, and with the logits and embeddings that tell an unknown.

        A network without embeddings gives its logits for them. What the trained classes' head did not find has neither.
        """
        encoded, pixels = self.encode(images), images.shape[2] * images.shape[3]
        found = self.find_trained(encoded, self._trained(images), faint=True)
        own, *new = self._prompted(images, encoded, found, prompts, conf < CLEAR_SCORE)
        logits = found.scores.logit(LEAST_SCORE) if found.logits is None else found.logits
        regions = logits if found.embeddings is None else found.embeddings.float()
        objects, examined = self.objects_in(encoded, pixels), []
        for n, masks in enumerate(self._masks_by_image(encoded, len(images))):
            parts = [(own.boxes_xyxy[n], own.scores[n], own.objectness[n])]
            parts += [(word.boxes_xyxy[n], word.scores[n], 0 * word.objectness[n]) for word in new]
            for more in objects[n : n + 1]:
                unnamed = own.scores.new_zeros(len(more.objectness), len(prompts.names))
                parts.append((more.boxes_xyxy, unnamed, more.objectness))
            boxes, scores, objectness = map(torch.cat, zip(*parts, strict=True))
            rest = 0, 0, 0, len(boxes) - logits.shape[1]
            odds = F.pad(logits[n], rest, value=math.log(LEAST_SCORE))
            examined.append(Detections(boxes, scores, objectness, F.pad(regions[n], rest), masks, odds))
        return examined

    def _masks_by_image(self, encoded: Any, count: int) -> list[MaskMaps | None]:
        maps = self.mask_maps(encoded)
        return [
            maps and MaskMaps(maps.prototypes[n : n + 1], maps.weights[n : n + 1], maps.stride) for n in range(count)
        ]

    def _trained(self, images: Tensor) -> Tensor:
        return self.vocabulary.embeddings.to(images.device)

    def _prompted(
        self, images: Tensor, encoded: Any, found: Candidates | None, prompts: Prompts, faint: bool
    ) -> list[Candidates]:
        """What the trained classes `found`, and then what each new word finds, with a column for each prompt."""
        new, regions_for_faint = prompts.new_embeddings.to(images.device), _faint_regions(images[0, 0].numel())

        def thinned(scores: Tensor) -> Tensor:
            return _without_faintest(scores, regions_for_faint) if faint else scores

        parts = [found._replace(scores=_trained_columns(thinned(found.scores), prompts))] if found else []
        if len(new):
            each = self.find_new(encoded, self._trained(images), new, faint)
            words = zip(each, _new_columns(prompts).to(new.device), strict=True)
            parts += [word._replace(scores=thinned(word.scores) * column) for word, column in words]
        return parts


def anchors_of(maps: Sequence[Tensor], strides: Sequence[int], side_strides: int = 4) -> Tensor:
    """(A, 4): each cell's first guess, a square, as centre and size in pixels, in the order of the maps' tokens."""
    anchors = []
    for stride, x in zip(strides, maps, strict=True):
        centres_yx = torch.cartesian_prod(*(torch.arange(n, device=x.device) + 0.5 for n in x.shape[2:]))
        anchors.append(F.pad(centres_yx.flip(1), (0, 2), value=side_strides) * stride)
    return torch.cat(anchors)


def region_count(logits: Tensor, pixels: int, faint: bool) -> int:
    """How many cells of a one-stage model to consider, given their best logits (..., A)."""
    if torch.jit.is_tracing():  # An export's shapes cannot depend on what it finds.
        return EVERY_CELL
    return max(int((logits > CLEAR_LOGIT).sum(-1).max()), _faint_regions(pixels) if faint else 1)


def best_rows(logits: Tensor, pixels: int, faint: bool) -> Tensor:
    """The places of those cells, best first."""
    return logits.topk(min(region_count(logits, pixels, faint), logits.shape[-1])).indices


def best_objects(boxes_xyxy: Tensor, logits: Tensor, pixels: int) -> list[Detections]:
    """From a proposer's boxes (B, A, 4) and logits (B, A, 1), each image's candidates of its one class."""
    found = []
    for boxes, logit in zip(boxes_xyxy, logits, strict=True):
        best = best_rows(logit[:, 0], pixels, faint=True)
        scores = logit[best].sigmoid()
        found.append(Detections(boxes[best], scores, scores[:, 0]))
    return found


def best_cells(cells: Tensor, anchors_cxcywh: Tensor, similarity: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best `cells` (B, A, W) for each row of `similarity` (B, G, A), and their anchors: (B, G, K, ...)."""
    if count == EVERY_CELL:
        return cells[:, None], anchors_cxcywh.expand(cells.shape[0], 1, -1, -1)
    chosen = similarity.topk(min(count, similarity.shape[-1])).indices
    return cells[torch.arange(len(chosen), device=chosen.device)[:, None, None], chosen], anchors_cxcywh[chosen]


def _faint_regions(pixels: int) -> int:
    return max(pixels // PIXELS_PER_REGION, MIN_REGIONS)


def _without_faintest(scores: Tensor, regions: int) -> Tensor:
    """Zero the faint scores (B, K, C) that are not among the best of the first `regions`.

    A dense image can raise K for its whole batch, and this keeps that from changing any other image's result.
    """
    first, kept = scores[:, :regions], scores > CLEAR_SCORE
    best = first.flatten(1).topk(min(CLASSES_PER_REGION, first.shape[2]) * first.shape[1]).values
    kept[:, :regions] |= first >= best[:, -1:, None]
    return scores * kept


def _trained_columns(scores: Tensor, prompts: Prompts) -> Tensor:
    """(B, K, C) scores as a column for each prompt, which for a parent is the best of its children."""
    # Class -1 is the column of zeros that is appended.
    widest = max(1, *map(len, prompts.classes))
    table = torch.tensor([found + (-1,) * (widest - len(found)) for found in prompts.classes], device=scores.device)
    return F.pad(scores, (0, 1))[..., table].amax(-1)


def _new_columns(prompts: Prompts) -> Tensor:
    """(G, prompts) bool: where each new word stands among the prompts."""
    return F.one_hot(torch.tensor(prompts.new_places), len(prompts.names)).bool()
