"""Box geometry that broadcasts: pass (..., K, 1, 4) and (..., 1, M, 4) to compare every pair."""

import torch
from torch import Tensor

EPS = 1e-7
MAX_LOG_GROWTH = 4.0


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
