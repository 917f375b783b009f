"""RT-DETR's hybrid encoder (Zhao et al., 2024): attention within the coarsest map, then fusion across scales."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.config import DetrConfig
from yolo_uav.nn.layers import Attention, ConvNorm, RepConv, conv_block, mlp, tokens_of


class IntraScaleAttention(nn.Module):
    """One transformer layer over the stride-32 map (AIFI)."""

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.feedforward = mlp(config.width, config.feedforward, config.width)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.tile_cells = config.tile_px // config.strides[-1]

    def forward(self, feature_map: Tensor) -> Tensor:
        tokens = tokens_of(feature_map)
        placed = tokens + self._positions(feature_map).to(tokens.dtype)
        tokens = self.norms[0](tokens + self.attention(placed, placed, tokens))
        tokens = self.norms[1](tokens + self.feedforward(tokens))
        return tokens.transpose(1, 2).unflatten(2, feature_map.shape[2:])

    def _positions(self, feature_map: Tensor) -> Tensor:
        """Sine embeddings. A training crop lies anywhere in a tile, so that no position is new at prediction."""
        _, width, *grid = feature_map.shape
        starts = [int(torch.randint(max(self.tile_cells - cells, 0) + 1, ())) * self.training for cells in grid]
        axes = [torch.arange(s, s + cells, device=feature_map.device) for s, cells in zip(starts, grid, strict=True)]
        frequencies = 10000 ** -(torch.arange(width // 4, device=feature_map.device) / (width // 4))
        angles = (torch.cartesian_prod(*axes)[..., None] * frequencies).flatten(1)
        return torch.cat([angles.sin(), angles.cos()], dim=1)


class FusionBlock(nn.Module):
    """Joins two maps of one size: a chain of RepVGG blocks beside a shortcut (CCFF)."""

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        width, hidden = config.width, max(round(config.width * config.encoder_expansion), 1)
        blocks = (nn.Sequential(RepConv(hidden), nn.SiLU(inplace=True)) for _ in range(config.encoder_depth))
        self.chain = nn.Sequential(conv_block(2 * width, hidden), *blocks)
        self.shortcut = conv_block(2 * width, hidden)
        self.out = nn.Identity() if hidden == width else conv_block(hidden, width)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        both = torch.cat([a, b], dim=1)
        return self.out(self.chain(both) + self.shortcut(both))


class HybridEncoder(nn.Module):
    """Takes the trunk's maps at strides 8, 16 and 32, and returns them at one width."""

    def __init__(self, channels: Sequence[int], config: DetrConfig) -> None:
        super().__init__()
        width = config.width
        self.inputs = nn.ModuleList(ConvNorm.new(count, width) for count in channels)
        self.attention = IntraScaleAttention(config)
        self.laterals = nn.ModuleList(conv_block(width, width) for _ in range(2))
        self.top_down = nn.ModuleList(FusionBlock(config) for _ in range(2))
        self.reducers = nn.ModuleList(conv_block(width, width, 3, 2) for _ in range(2))
        self.bottom_up = nn.ModuleList(FusionBlock(config) for _ in range(2))
        self.outputs = nn.ModuleList(ConvNorm.new(width, width) for _ in channels)

    def forward(self, trunk_maps: Sequence[Tensor]) -> list[Tensor]:
        maps = [project(x) for project, x in zip(self.inputs, trunk_maps, strict=True)]
        maps[2] = self.attention(maps[2])
        for level in (1, 0):
            maps[level + 1] = self.laterals[level](maps[level + 1])
            maps[level] = self.top_down[level](F.interpolate(maps[level + 1], scale_factor=2.0), maps[level])
        for level in (0, 1):
            maps[level + 1] = self.bottom_up[level](self.reducers[level](maps[level]), maps[level + 1])
        return [project(x) for project, x in zip(self.outputs, maps, strict=True)]
