"""Setting the thresholds of `unknown=True` from known objects alone.

Each threshold is as low as it can be while the known objects that it turns away cost `AP_BUDGET` of AP50.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import log
from typing import NamedTuple

import torch
from torch import Tensor

from yolo_uav.engine.defaults import CONF
from yolo_uav.errors import ArgumentError
from yolo_uav.inference.novelty import PAPER_SCORE, SCORES, UNCALIBRATED, Calibration, Evidence, Limit
from yolo_uav.nn.boxes import iou
from yolo_uav.records import UNKNOWN, Sample
from yolo_uav.text.names import name_key

AP_BUDGET, CALIBRATION_CONF = 0.01, 0.02
MIN_OBJECTS, FOLDS = 10, 5
FEW_OBJECTS = 30
"""So few show little of how far a known object can stray, and their threshold is put twice as far out."""
STRAYS_PER_IMAGE = 0.5
"""Where nothing is labelled, no more unknowns than this may reach the default `conf` by their objectness alone."""
MOST_STRAYS = 20


class Sightings(NamedTuple):
    """What calibration keeps of one image."""

    hits: Tensor
    """For each object that was found by its class: confidence, class, and its packed `Evidence`."""
    boxes: Tensor
    """Confidence and class of every named box."""
    strays: Tensor
    """Packed `Evidence` of the clearest objects that have no label."""
    objects: Tensor
    """The class of every labelled object."""


def check_open_set(known: Sequence[str], single_cls: bool = False) -> None:
    if UNKNOWN in map(name_key, known):
        raise ArgumentError(f"A class is called '{UNKNOWN}' already. Rename it, or leave unknown= out.")
    if single_cls or not known:
        raise ArgumentError("unknown= needs known classes. Check single_cls= and classes=.")


def sightings_in(sample: Sample, rows: Tensor) -> Sightings:
    """`rows` are an `EvidenceSelection`'s, best first, for a prompt for each of the sample's classes."""
    prompts, truth = len(sample.names), torch.from_numpy(sample.boxes_xyxy)
    is_object, class_ids = rows[:, 5] == prompts, torch.from_numpy(sample.class_ids)
    overlaps, labelled = iou(truth[:, None], rows[:, :4]), torch.cat([truth, torch.from_numpy(sample.ignored_xyxy)])
    right = (overlaps >= 0.5) & (rows[:, 5] == class_ids[:, None])
    found = right[right.any(1)].byte().argmax(1).unique() if len(rows) else torch.zeros(0, dtype=torch.long)
    named, evidence = rows[:, 4:6], rows[:, 6 + prompts :]
    stray = is_object & ~(iou(rows[:, None, :4], labelled) > 0.1).any(1)
    hits, strays = torch.column_stack([named[found], evidence[found]]), evidence[stray.nonzero()[:MOST_STRAYS, 0]]
    return Sightings(hits, named[~is_object], strays, class_ids)


def calibrated(images: Sequence[Sightings], classes: int) -> Calibration:
    """`UNCALIBRATED` if too few objects were found."""
    hits, boxes, strays, objects = map(torch.cat, zip(*images, strict=True))
    if len(hits) < MIN_OBJECTS:
        return UNCALIBRATED
    evidence = Evidence.unpacked(hits[:, 2:], classes)
    class_ids = evidence.logits.argmax(1)
    whole = Calibration.of_embeddings(evidence.embeddings, class_ids, classes)
    # Each object is scored by a fit that has not seen its image, or the threshold would suit only these images.
    owners = torch.cat([torch.full((len(image.hits),), n) for n, image in enumerate(images)]).unique(
        return_inverse=True
    )[1]
    folds = (owners if owners.max() else torch.arange(len(hits))) % FOLDS
    fits = [
        Calibration.of_embeddings(evidence.embeddings[folds != n], class_ids[folds != n], classes) for n in range(FOLDS)
    ]
    worth, limits = _worth(hits, boxes, objects), {}
    for name, score in SCORES.items():
        if name != PAPER_SCORE:
            values = torch.stack([score(evidence, fit) for fit in fits]).gather(0, folds[None])[0]
            ranked, order = values.sort(descending=True)
            place = min(int((worth[order].cumsum(0) <= AP_BUDGET).sum()), len(values) // 4)
            typical, edge = float(values.median()), float(ranked[place]) + 1e-4
            limit = Limit(typical, edge + (edge - typical) * FEW_OBJECTS / len(values))
            loose = Evidence.unpacked(strays, classes)
            novelty = limit.share(score(loose, whole))
            limits[name] = (*limit[:2], _power(loose.objectness * novelty * (novelty > 0.5), len(images)))
    return replace(whole, limits=limits)


def _worth(hits: Tensor, boxes: Tensor, objects: Tensor) -> Tensor:
    """Each hit's part of the mean AP: the precision at its confidence, over its class's objects and the classes."""
    worth = torch.zeros(len(hits))
    for class_id in hits[:, 1].unique().tolist():
        own = hits[:, 1] == class_id
        right, every = ((-scores).sort().values for scores in (hits[own, 0], boxes[boxes[:, 1] == class_id, 0]))
        counts = [torch.searchsorted(scores, -hits[own, 0], right=True) for scores in (right, every)]
        worth[own] = counts[0] / counts[1] / (objects == class_id).sum() / len(objects.unique())
    return worth


def _power(confidences: Tensor, images: int) -> float:
    allowed = int(STRAYS_PER_IMAGE * images)
    level = float(confidences.sort(descending=True).values[allowed]) if len(confidences) > allowed else 0.0
    return log(CONF) / log(min(max(level, CONF), 0.9))
