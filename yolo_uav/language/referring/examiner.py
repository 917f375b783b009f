"""The network that names and outlines the object in a close-up.

Shapes: N close-ups, C classes, P pixels to a side, W width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.backbone import ImageNetTrunk
from yolo_uav.nn.layers import ConvNorm, conv_block

STRIDES = (4, 8, 16)
MASK_WIDTH = 32
LEVEL, SPREAD, LEAST_SPREAD = 0.45, 0.25, 0.01
"""Each close-up gets the brightness and contrast of an ordinary photo, so that night looks like day."""


class Examiner(nn.Module):
    def __init__(self, trunk: str, trunk_weights: str, classes: int) -> None:
        super().__init__()
        self.trunk = ImageNetTrunk(trunk, trunk_weights, STRIDES)
        channels = self.trunk.channels
        self.laterals = nn.ModuleList(ConvNorm.new(count + 1, MASK_WIDTH) for count in channels)
        self.mergers = nn.ModuleList(conv_block(MASK_WIDTH, MASK_WIDTH, 3) for _ in channels)
        self.outline = nn.Sequential(conv_block(MASK_WIDTH, MASK_WIDTH, 3), nn.Conv2d(MASK_WIDTH, 4, 1))
        self.widen = conv_block(channels[-1], 2 * channels[-1])
        self.sized = nn.Linear(2, channels[-1])
        self.name = nn.Linear(2 * channels[-1], classes + 1)

    def forward(self, closeups: Tensor, extents: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the classes and the background (N, C + 1), and of the masks (N, P, P).

        `extents` (N, 2) are the boxes' shares of their close-ups, which tell an object from its neighbours.
        `sizes` (N, 2) are `relative_sizes`, which a close-up does not show.
        """
        spread, level = torch.std_mean(closeups, (1, 2, 3), keepdim=True)
        maps = self.trunk((closeups - level) / (spread + LEAST_SPREAD) * SPREAD + LEVEL)
        boxes = [_box_cover(extents, x.shape[-1]) for x in maps]
        x = None
        for found, box, lateral, merge in reversed(list(zip(maps, boxes, self.laterals, self.mergers, strict=True))):
            own = lateral(torch.cat([found, box.to(found.dtype)], 1))
            x = merge(own if x is None else own + F.interpolate(x, scale_factor=2.0))
        masks = F.interpolate(F.pixel_shuffle(self.outline(x), 2).float(), scale_factor=2.0, mode="bilinear")
        widened = self.widen(maps[-1] + self.sized(sizes)[..., None, None])
        pooled = (widened * boxes[-1]).sum((2, 3)) / boxes[-1].sum((2, 3))
        return self.name(pooled).float(), masks[:, 0]

    def losses(
        self, closeups: Tensor, extents: Tensor, sizes: Tensor, classes: Tensor, masks: Tensor
    ) -> dict[str, Tensor]:
        names, outlines = self(closeups, extents, sizes)
        is_object = classes < names.shape[1] - 1
        each = F.binary_cross_entropy_with_logits(outlines, masks / 255, reduction="none").mean((1, 2))
        return {
            "name": F.cross_entropy(names, classes),
            "mask": 4 * (each * is_object).mean(),
        }


def _box_cover(extents: Tensor, cells: int) -> Tensor:
    """(N, 1, cells, cells): how much of each cell the centred box covers."""
    from_centre = (torch.arange(cells, device=extents.device) + 0.5 - cells / 2).abs()
    across, down = (extents[..., None] * cells / 2 - from_centre + 0.5).clamp(0, 1).unbind(1)
    return (down[:, :, None] * across[:, None])[:, None]
