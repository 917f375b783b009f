"""UAV-OVD's training objective (section 3.1, equations 2 to 6), and the two ways of giving predictions an object.

Shapes: L stages of the network, B images, K predictions, M objects, S prompt slots.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from ultralytics.utils.tal import TaskAlignedAssigner

from yolo_uav.nn.boxes import iou, to_cxcywh, to_xyxy
from yolo_uav.nn.targets import Targets

VARIFOCAL_ALPHA, VARIFOCAL_GAMMA = 0.75, 2
MATCH_CLASS, MATCH_L1, MATCH_GIOU = 2, 5, 2
FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2
DENSE_PER_OBJECT = 10
ScoreLoss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, quality: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, quality, reduction="none")


def varifocal(logits: Tensor, quality: Tensor) -> Tensor:
    """Equation 2, for each element. `quality` is the IoU for a matched region and class, and 0 elsewhere."""
    weight = torch.where(quality > 0, quality, VARIFOCAL_ALPHA * logits.detach().sigmoid() ** VARIFOCAL_GAMMA)
    return weight * cross_entropy(logits, quality)


def wasserstein(a_cxcywh: Tensor, b_cxcywh: Tensor) -> Tensor:
    """Equation 5: the distance between the centres plus the distance between the sizes."""
    return (a_cxcywh - b_cxcywh).unflatten(-1, (2, 2)).norm(dim=-1).sum(-1)


def assigned_losses(
    logits: Tensor,
    boxes_cxcywh: Tensor,
    assigned: Tensor,
    targets: Targets,
    side_px: int,
    score_loss: ScoreLoss = varifocal,
) -> dict[str, Tensor]:
    """The four terms of equation 6, unweighted, summed over stages and averaged over a stage's positives.

    `logits` are (L, B, K, S), and `assigned` (L, B, K) holds each prediction's object or -1. Distances are measured
    in `side_px`, the image's side.
    """
    stage, image, query = (assigned >= 0).nonzero(as_tuple=True)
    target = assigned[stage, image, query]
    predicted, true_xyxy = boxes_cxcywh[stage, image, query], targets.boxes_xyxy[image, target]
    true = to_cxcywh(true_xyxy)
    overlap = iou(to_xyxy(predicted), true_xyxy)

    quality = torch.zeros_like(logits)
    quality[stage, image, query, targets.class_ids[image, target]] = overlap.detach()
    counts = (quality > 0) | ~targets.excused(to_xyxy(boxes_cxcywh.detach()))
    terms = {
        "cls": score_loss(logits, quality) * counts,
        "iou": 1 - overlap,
        "l1": (predicted - true).abs() / side_px,
        "wasserstein": wasserstein(predicted, true) / side_px,
    }
    positives = max(len(target) / len(logits), 1)
    return {name: term.sum() / positives for name, term in terms.items()}


@torch.no_grad()
def hungarian(logits: Tensor, boxes_cxcywh: Tensor, targets: Targets, side_px: int) -> Tensor:
    """(L, B, K): one prediction for each object, at the least cost in text similarity, distance and overlap."""
    from scipy.optimize import linear_sum_assignment

    assigned = torch.full(logits.shape[:3], -1)
    for image, count in enumerate(targets.valid.sum(1).tolist()):
        true_xyxy, boxes = targets.boxes_xyxy[image, :count], boxes_cxcywh[:, image, :, None]
        logit = logits[:, image][..., targets.class_ids[image, :count]]
        score = logit.sigmoid()
        as_object = FOCAL_ALPHA * (1 - score) ** FOCAL_GAMMA * F.softplus(-logit)
        as_background = (1 - FOCAL_ALPHA) * score**FOCAL_GAMMA * F.softplus(logit)
        cost = (
            MATCH_CLASS * (as_object - as_background)
            + MATCH_L1 * (boxes - to_cxcywh(true_xyxy)).abs().sum(-1) / side_px
            - MATCH_GIOU * iou(to_xyxy(boxes), true_xyxy, generalised=True)
        )
        for stage, stage_cost in enumerate(cost.nan_to_num(1e6, 1e6, 1e6).cpu().numpy()):
            queries, objects = linear_sum_assignment(stage_cost)
            assigned[stage, image, queries] = torch.from_numpy(objects)
    return assigned.to(logits.device)


def query_losses(
    first: tuple[Tensor, Tensor], logits: Tensor, boxes_cxcywh: Tensor, restored: Tensor, targets: Targets, side_px: int
) -> dict[str, Tensor]:
    """A DETR's terms, from the logits and boxes of its `first` guesses (B, K, ...) and of its decoder's layers.

    The layers' queries begin with the denoising ones, whose objects `restored` (B, queries) gives.
    """
    noisy = restored.shape[1]
    with torch.autocast(logits.device.type, enabled=False):
        own = torch.cat([first[0][None], logits[:, :, noisy:]]), torch.cat([first[1][None], boxes_cxcywh[:, :, noisy:]])
        matched = assigned_losses(*own, hungarian(*own, targets, side_px), targets, side_px)
        restoring = logits[:, :, :noisy], boxes_cxcywh[:, :, :noisy], restored.expand(len(logits), -1, -1)
        denoised = assigned_losses(*restoring, targets, side_px)
    return {name: matched[name] + denoised[name] for name in matched}


@torch.no_grad()
def one_to_many(
    logits: Tensor, boxes_cxcywh: Tensor, centres: Tensor, targets: Targets, strides: Sequence[int]
) -> Tensor:
    """(B, K): several cells of the feature maps for each object, by YOLO's task-aligned assignment.

    An object that is smaller than the second of `strides` counts as that large, so that it holds some cell's centre.
    """
    count = min(DENSE_PER_OBJECT, len(centres))
    assigner = TaskAlignedAssigner(count, logits.shape[-1], alpha=0.5, beta=6.0, stride=list(strides))
    truth = targets.class_ids.clamp(min=0)[..., None], targets.boxes_xyxy, targets.valid[..., None]
    *_, positive, objects = assigner(logits.sigmoid(), to_xyxy(boxes_cxcywh), centres, *truth)
    return torch.where(positive, objects, -1)


def dense_losses(
    logits: Tensor,
    boxes_cxcywh: Tensor,
    anchors_cxcywh: Tensor,
    targets: Targets,
    side_px: int,
    strides: Sequence[int],
    score_loss: ScoreLoss,
) -> dict[str, Tensor]:
    """The terms of equation 6 on every cell (B, K, ...), with several cells to an object."""
    with torch.autocast(logits.device.type, enabled=False):
        assigned = one_to_many(logits, boxes_cxcywh, anchors_cxcywh[:, :2], targets, strides)
        return assigned_losses(logits[None], boxes_cxcywh[None], assigned[None], targets, side_px, score_loss)
