"""uav-seg: uav-yolo with Ultralytics' mask head, in which a mask is a weighted sum of shared prototypes.

Ultralytics takes the weights from the cell that found the object. Here they are pooled from the middle of its box, so
that any box can be outlined: one joined from tiles, an unknown, or one that CLIP named. Shapes are those of `detector`,
with N boxes and P prototypes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from ultralytics.nn.modules import Proto

from yolo_uav.nn.config import YoloConfig
from yolo_uav.nn.layers import conv_block
from yolo_uav.nn.targets import Targets
from yolo_uav.nn.yolo import Encoded, TextYOLO
from yolo_uav.records import MASK_CELLS, MaskMaps
from yolo_uav.text.vocabulary import Vocabulary

SHAPE_TERMS, SHAPE_GAIN = 4, 4.0
"""Beside the prototypes stand 1, x², y² and xy of the place in the box, which can draw any centred ellipse."""
MOST_TAUGHT, JITTER = 128, 0.08
"""A step teaches at most so many masks, in boxes whose sides are off by about this share, as a detector's are."""


class Segmenter(TextYOLO):
    def __init__(self, config: YoloConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        width = config.width
        self.prototypes = Proto(width, width, config.prototypes)
        self.weights = nn.Sequential(conv_block(width, width), nn.Conv2d(width, config.prototypes + SHAPE_TERMS, 1))

    def mask_maps(self, encoded: Encoded) -> MaskMaps:
        finest, *coarser = encoded.maps
        joined = sum((F.interpolate(x, scale_factor=2.0**n) for n, x in enumerate(coarser, 1)), finest)
        return MaskMaps(self.prototypes(finest), self.weights(joined), self.config.strides[0] // 2)

    def losses_of(self, encoded: Encoded, text: Tensor, targets: Targets, side_px: int) -> dict[str, Tensor]:
        assert targets.masks is not None
        maps = self.mask_maps(encoded)
        images, places = (targets.valid & (targets.masks[..., 0, 0] >= 0)).nonzero().T
        chosen = torch.randperm(len(images), device=images.device)[:MOST_TAUGHT]
        images, places = images[chosen], places[chosen]
        boxes = targets.boxes_xyxy[images, places]
        slips = JITTER * torch.randn_like(boxes).clamp(-2, 2)
        with torch.autocast(boxes.device.type, enabled=False):
            own = (torch.tensor([0, 0, 1, 1], device=boxes.device) + slips) * MASK_CELLS
            numbers = torch.arange(len(own), device=boxes.device)
            # Beyond its edge, the pooling would repeat a mask's last cells.
            truth = _pooled(F.pad(targets.masks[images, places, None], [1] * 4), numbers, own + 1, MASK_CELLS, 1)[:, 0]
            seen = boxes + slips * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
            logits = mask_logits(maps, images, seen, seen)
            loss = F.binary_cross_entropy_with_logits(logits, truth, reduction="sum") / max(truth.numel(), 1)
        return super().losses_of(encoded, text, targets, side_px) | self.weighted({"mask": loss})


def mask_logits(maps: MaskMaps, images: Tensor, boxes_xyxy: Tensor, seen_xyxy: Tensor) -> Tensor:
    """(N, cells, cells) over boxes in the numbered `images`, of which these show the part `seen_xyxy`."""
    middles = seen_xyxy.lerp(seen_xyxy.roll(2, 1), 0.25)
    weights = _pooled(maps.weights, images, middles, 3, 2 * maps.stride).mean((2, 3))
    prototypes = _pooled(maps.prototypes, images, boxes_xyxy, MASK_CELLS, maps.stride)
    steps = (torch.arange(MASK_CELLS, device=weights.device) + 0.5) * (2 / MASK_CELLS) - 1
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    shapes = SHAPE_GAIN * torch.stack([torch.ones_like(x), x * x, y * y, x * y])
    own = torch.einsum("np,npyx->nyx", weights[:, :-SHAPE_TERMS], prototypes)
    return own + torch.einsum("np,pyx->nyx", weights[:, -SHAPE_TERMS:], shapes)


def _pooled(maps: Tensor, images: Tensor, boxes_xyxy: Tensor, cells: int, stride: int) -> Tensor:
    from torchvision.ops import roi_align

    regions = torch.column_stack([images, boxes_xyxy])
    return roi_align(maps.float(), regions, cells, 1 / stride, sampling_ratio=1, aligned=True)
