"""Contrastive denoising (DINO, Zhang et al., 2023): extra training queries made by disturbing the true boxes.

Each image fills the same number of queries with as many copies of its objects as fit, so none is padding.

Shapes: B images, N denoising queries, K matching queries.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from yolo_uav.nn.boxes import to_cxcywh
from yolo_uav.nn.targets import Targets

WRONG_LABEL_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Denoising:
    boxes_cxcywh: Tensor
    """(B, N, 4): alternately near an object, to be restored, and further off, to be rejected."""
    class_ids: Tensor
    """(B, N): the class whose text each query starts from, which is sometimes wrong."""
    assigned: Tensor
    """(B, N): the object that a query must restore, or -1."""
    hidden: Tensor
    """(B, N + K, N + K): true where a query would see the answer in another."""


def make_denoising(targets: Targets, count: int, matching_queries: int) -> Denoising:
    """Return `count` queries for each image, to stand before its `matching_queries`."""
    device, images = targets.class_ids.device, len(targets.class_ids)
    objects = targets.valid.sum(1, keepdim=True)
    index = torch.arange(count, device=device)
    pair, negative = index // 2, index % 2 == 1
    # Starting at a random object gives all their turn in an image that has more objects than queries.
    source = (pair + torch.randint(1 << 20, (images, 1), device=device)) % objects.clamp(min=1)
    copy = pair // objects.clamp(min=1)

    corners = targets.boxes_xyxy.take_along_dim(source[..., None], dim=1)
    half_size = (corners[..., 2:] - corners[..., :2]).repeat(1, 1, 2) / 2
    sign = torch.randint(2, corners.shape, device=device) * 2 - 1
    boxes = to_cxcywh(corners + sign * (torch.rand_like(corners) + negative[:, None]) * half_size)
    boxes[..., 2:] = boxes[..., 2:].abs().clamp(min=1)

    labels = targets.class_ids.take_along_dim(source, dim=1).clamp(min=0)
    wrong = torch.rand(labels.shape, device=device) < WRONG_LABEL_SHARE
    labels = torch.where(wrong, torch.randint_like(labels, targets.ignored_classes.shape[-1]), labels)

    group = torch.cat([copy, copy.new_full((images, matching_queries), -1)], dim=1)
    hidden = group[:, :, None] != group[:, None]
    return Denoising(boxes, labels, torch.where(negative | (objects == 0), -1, source), hidden)
