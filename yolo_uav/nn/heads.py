"""Heads that score regions (..., K, width) against class embeddings (..., S, E), and the head that moves boxes.

Calling a head gives float32 logits whatever the network's precision, since bfloat16 would round many to ties.
`similarity` and `rough_logits` run in the network's precision, for all the cells of an image.
"""

import math

import torch
from torch import Tensor, nn

from yolo_uav.nn.config import RegionConfig
from yolo_uav.nn.layers import mlp, random_weights

PRIOR_LOGIT = -math.log(99)
"""An untrained head gives every class a score of 0.01."""


class LinearHead(nn.Module):
    """A plain classifier whose weights are a linear map of the class embeddings: the paper without alignment.

    With the one-hot embeddings of a closed-set model, that is one learnt weight vector for each class.
    """

    def __init__(self, width: int, embedding_width: int) -> None:
        super().__init__()
        self.projection = random_weights(embedding_width, width, std=0.5 / math.sqrt(width))
        self.bias = nn.Parameter(torch.tensor(PRIOR_LOGIT))

    def forward(self, regions: Tensor, text: Tensor) -> Tensor:
        with torch.autocast(regions.device.type, enabled=False):
            return self.similarity(regions.float(), text) + self.bias

    def rough_logits(self, regions: Tensor, text: Tensor) -> Tensor:
        return self.similarity(regions, text).float() + self.bias

    def similarity(self, regions: Tensor, text: Tensor) -> Tensor:
        return regions @ (text @ self.projection).mT


class ContrastiveHead(LinearHead):
    """UAV-OVD equation 1: the scaled cosine between a region, projected into the text's space, and the text."""

    def __init__(self, width: int, embedding_width: int) -> None:
        super().__init__(width, embedding_width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def similarity(self, regions: Tensor, text: Tensor) -> Tensor:
        # |Wq|^2 = q'(W'W)q, so no region is ever lifted to the text's width, which is four times its own.
        squared_norm = (regions @ (self.projection.T @ self.projection) * regions).sum(-1, keepdim=True)
        return super().similarity(regions, text) * (squared_norm.clamp(min=1e-12).rsqrt() * self.log_scale.exp())


def score_head(config: RegionConfig, embedding_width: int) -> LinearHead:
    return (ContrastiveHead if config.alignment else LinearHead)(config.width, embedding_width)


def box_head(width: int) -> nn.Sequential:
    """Predicts the deltas that `boxes.refine` takes, and starts by leaving each box where it is."""
    head = mlp(width, width, width, 4)
    for parameter in head[-1].parameters():
        nn.init.zeros_(parameter)
    return head
