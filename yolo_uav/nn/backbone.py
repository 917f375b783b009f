"""CLIP's ResNet as a detection trunk: no attention pool, and the last three stages as outputs (UAV-OVD 3.1)."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from yolo_uav.errors import BadFileError
from yolo_uav.nn.layers import ConvNorm
from yolo_uav.text.clip import load_clip

STRIDES = (8, 16, 32)
STAGES = 5
"""The stem and four residual stages, which `freeze=` numbers 0 to 4."""


class ClipTrunk(nn.Module):
    """Takes RGB in [0, 1] and normalises it as CLIP does."""

    mean: Tensor
    std: Tensor

    def __init__(self, blocks: Sequence[int], width: int) -> None:
        from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD
        from open_clip.modified_resnet import ModifiedResNet

        super().__init__()
        self.stages = _stages_of(ModifiedResNet(list(blocks), output_dim=1, heads=1, width=width))
        self.channels = tuple(width * factor for factor in (8, 16, 32))
        self.learns_statistics = True
        self.register_buffer("mean", torch.tensor(OPENAI_DATASET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(OPENAI_DATASET_STD).view(1, 3, 1, 1))

    def load_clip_weights(self, source: str) -> None:
        try:
            self.stages.load_state_dict(_stages_of(deepcopy(load_clip(source)[0].visual)).state_dict())
        except (AttributeError, RuntimeError):
            raise BadFileError(f"clip: '{source}' is no ResNet of this `trunk_blocks` and `trunk_width`.") from None

    def freeze(self, stages: Collection[int], pretrained: bool) -> None:
        """Stop `stages` from training. A pretrained trunk keeps all its batch norms as they are, as in DETR."""
        self.learns_statistics = not pretrained
        for index, stage in enumerate(self.stages):
            stage.requires_grad_(index not in stages)
        for module in self.modules():
            if pretrained and isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for stage in self.stages:
            stage.train(mode and self.learns_statistics and any(p.requires_grad for p in stage.parameters()))
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [(images - self.mean) / self.std]
        for stage in self.stages:
            maps = [*maps[-2:], stage(maps[-1])]
        return maps


def _stages_of(resnet: Any) -> nn.ModuleList:
    """Take open_clip's `ModifiedResNet` apart, joining each convolution to its norm."""
    stem: list[nn.Module] = []
    for n in "123":
        stem += [ConvNorm(getattr(resnet, f"conv{n}"), getattr(resnet, f"bn{n}")), nn.ReLU(inplace=True)]
    stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    for block in (block for stage in stages for block in stage):
        for n in "123":
            setattr(block, f"conv{n}", ConvNorm(getattr(block, f"conv{n}"), getattr(block, f"bn{n}")))
            setattr(block, f"bn{n}", nn.Identity())
        if block.downsample is not None:
            pool, conv, norm = block.downsample
            block.downsample = nn.Sequential(pool if block.stride > 1 else nn.Identity(), ConvNorm(conv, norm))
    return nn.ModuleList([nn.Sequential(*stem, resnet.avgpool), *stages])
