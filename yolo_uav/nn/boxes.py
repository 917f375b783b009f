"""Box geometry that broadcasts: pass (..., K, 1, 4) and (..., 1, M, 4) to compare every pair."""

import cv2
import torch
from torch import Tensor

EPS = 1e-7
MAX_LOG_GROWTH = 4.0
FEW_BOXES = 1000


def to_xyxy(boxes_cxcywh: Tensor) -> Tensor:
    centre, size = boxes_cxcywh.chunk(2, dim=-1)
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def to_cxcywh(boxes_xyxy: Tensor) -> Tensor:
    low, high = boxes_xyxy.chunk(2, dim=-1)
    return torch.cat([(low + high) / 2, high - low], dim=-1)


def refine(boxes_cxcywh: Tensor, deltas: Tensor) -> Tensor:
    """Move each box by a share of its own size and scale it, which means the same in an image of any size."""
    centre, size = boxes_cxcywh.chunk(2, dim=-1)
    shift, log_growth = deltas.float().chunk(2, dim=-1)
    grown = size * log_growth.clamp(-MAX_LOG_GROWTH, MAX_LOG_GROWTH).exp()
    return torch.cat([centre + shift * size, grown.clamp(min=0.1)], dim=-1)


def area(boxes_xyxy: Tensor) -> Tensor:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def intersection(a_xyxy: Tensor, b_xyxy: Tensor) -> Tensor:
    width = torch.minimum(a_xyxy[..., 2], b_xyxy[..., 2]) - torch.maximum(a_xyxy[..., 0], b_xyxy[..., 0])
    height = torch.minimum(a_xyxy[..., 3], b_xyxy[..., 3]) - torch.maximum(a_xyxy[..., 1], b_xyxy[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def hull(a_xyxy: Tensor, b_xyxy: Tensor) -> Tensor:
    """The smallest box around both."""
    low, high = torch.minimum(a_xyxy[..., :2], b_xyxy[..., :2]), torch.maximum(a_xyxy[..., 2:], b_xyxy[..., 2:])
    return torch.cat([low, high], dim=-1)


def iou(a_xyxy: Tensor, b_xyxy: Tensor, generalised: bool = False) -> Tensor:
    shared = intersection(a_xyxy, b_xyxy)
    union = area(a_xyxy) + area(b_xyxy) - shared + EPS
    if not generalised:
        return shared / union
    return shared / union - 1 + union / (area(hull(a_xyxy, b_xyxy)) + EPS)


def pair_ious(a_xyxy: Tensor, b_xyxy: Tensor) -> Tensor:
    """(K, M) for boxes (K, 4) and (M, 4)."""
    return iou(a_xyxy[:, None], b_xyxy)


def nms(boxes_xyxy: Tensor, scores: Tensor, most_iou: float, groups: Tensor | None = None) -> Tensor:
    """The places of the boxes that no better one of their group overlaps by more than `most_iou`, best first.

    No score or coordinate is negative. OpenCV takes a few boxes, since importing torchvision would take a second.
    """
    groups = torch.zeros_like(scores, dtype=torch.long) if groups is None else groups
    if len(scores) > FEW_BOXES or not scores.is_cpu:
        from torchvision.ops import batched_nms

        return batched_nms(boxes_xyxy, scores, groups, most_iou)
    corners = boxes_xyxy.double()
    boxes_xywh = torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], dim=1)
    kept = cv2.dnn.NMSBoxesBatched(boxes_xywh.tolist(), scores.tolist(), groups.tolist(), 0, most_iou)
    return torch.as_tensor(kept, dtype=torch.long)
