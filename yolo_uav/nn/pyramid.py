"""The small neck of uav-yolo and of the proposer."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.layers import ConvNorm, conv_block


class Pyramid(nn.Module):
    """A top-down feature pyramid. Levels that are coarser than the trunk are made from its last map."""

    def __init__(self, channels: Sequence[int], strides: Sequence[int], width: int, depth: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(ConvNorm.new(count, width) for count in channels)
        self.reducers = nn.ModuleList(conv_block(width, width, 3, 2) for _ in strides[len(channels) :])
        self.mergers = nn.ModuleList(conv_block(width, width, 3) for _ in strides)
        # A tower ends without an activation, since a cosine cannot tell features apart that are all positive.
        self.towers = nn.ModuleList(
            nn.Sequential(*(conv_block(width, width, 3) for _ in range(depth)), ConvNorm.new(width, width))
            for _ in strides
        )

    def forward(self, trunk_maps: Sequence[Tensor]) -> list[Tensor]:
        maps = [project(x) for project, x in zip(self.laterals, trunk_maps, strict=True)]
        for reduce in self.reducers:
            maps.append(reduce(maps[-1]))
        for level in reversed(range(len(maps))):
            if level + 1 < len(maps):
                maps[level] = maps[level] + F.interpolate(maps[level + 1], scale_factor=2.0)
            maps[level] = self.mergers[level](maps[level])
        return [tower(x) for tower, x in zip(self.towers, maps, strict=True)]
