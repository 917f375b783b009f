"""UAV-OVD's multi-level text-guided fusion decoder (section 3.2, equations 7 to 13).

Two departures let a model that was trained on crops run on whole images. Boxes are kept in pixels and refined
relative to their own size. And queries know where they are only in relation to each other: self-attention is biased
towards similar boxes instead of reading absolute positions, which also teaches it early to suppress duplicates.

Shapes: B images, G groups of queries that share an image but never see each other, K queries, S classes, W width.
"""

import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.boxes import refine
from yolo_uav.nn.config import DetrConfig
from yolo_uav.nn.heads import box_head
from yolo_uav.nn.layers import Attention, mlp, tokens_of

TYPICAL_BOX_PX = 32


class DeformableAttention(nn.Module):
    """Equation 13: each head reads a few learnt points around the query's box, from each of `levels` maps."""

    def __init__(self, width: int, heads: int, points: int, levels: int) -> None:
        super().__init__()
        self.shape = (heads, levels, points)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.offsets, self.weights = (
            nn.Linear(width, math.prod(self.shape) * 2),
            nn.Linear(width, math.prod(self.shape)),
        )
        for parameter in (self.offsets.weight, *self.weights.parameters()):
            nn.init.zeros_(parameter)
        # Each head starts by looking along a ray of its own, from the centre of the box to just past its edge.
        angles = torch.arange(heads) * 2 * math.pi / heads
        rays = F.normalize(torch.stack([angles.cos(), angles.sin()], dim=-1), p=math.inf, dim=-1)
        reach = torch.arange(1, points + 1) / points * 1.2
        self.offsets.bias.data.copy_((rays[:, None, None] * reach[:, None]).expand(*self.shape, 2).flatten())

    def values(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Project each map to (B * heads, W / heads, height, width), once for all groups."""
        projected = [self.value(tokens_of(x)).mT.unflatten(2, x.shape[2:]) for x in maps]
        return [x.unflatten(1, (self.shape[0], -1)).flatten(0, 1).float() for x in projected]

    def forward(self, queries: Tensor, boxes_cxcywh: Tensor, values: Sequence[Tensor]) -> Tensor:
        """`queries` are (B * G, K, W), and their boxes are shares of the image's size."""
        heads, levels, points = self.shape
        images = len(values[0]) // heads
        centre, size = boxes_cxcywh.view(images, -1, 1, 1, 1, 4).chunk(2, dim=-1)
        offsets = self.offsets(queries).view(images, -1, heads, levels, points, 2)
        weights = self.weights(queries).view(images, -1, heads, levels * points).float().softmax(-1)
        # Queries go last, where the weighted sum over points runs fastest.
        grid = (2 * centre + offsets * size - 1).movedim(1, -2).flatten(0, 1).contiguous()
        weights = weights.movedim(1, -1).contiguous().view(images * heads, 1, levels, points, -1)
        read = [
            (F.grid_sample(x, grid[:, level], align_corners=False) * weights[:, :, level]).sum(-2)
            for level, x in enumerate(values)
        ]
        mixed = sum(read[1:], read[0]).view(images, queries.shape[-1], -1)
        return self.out(mixed.mT.reshape(queries.shape))


class DecoderLayer(nn.Module):
    """Self-attention, attention to the text (eq. 11), attention to the image (eq. 12), and a feed-forward step."""

    def __init__(self, config: DetrConfig, levels: tuple[int, ...]) -> None:
        super().__init__()
        width = config.width
        self.levels = levels
        self.self_attention = Attention(width, config.heads)
        self.text_attention = Attention(width, config.heads) if config.fusion else None
        self.image_attention = DeformableAttention(width, config.heads, config.points, len(levels))
        self.feedforward = mlp(width, config.feedforward, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4 if config.fusion else 3))
        self.box_head = box_head(width)

    def forward(
        self, queries: Tensor, sizes: Tensor, bias: Tensor, text: Tensor, boxes: Tensor, values: Sequence[Tensor]
    ) -> Tensor:
        sized = queries + sizes
        queries = self.norms[0](queries + self.self_attention(sized, sized, queries, bias))
        if self.text_attention is not None:
            queries = self.norms[3](queries + self.text_attention(queries, text, text))
        queries = self.norms[1](queries + self.image_attention(queries + sizes, boxes, values))
        # This sum can pass float16's range.
        return self.norms[2](queries.float() + self.feedforward(queries)).to(queries.dtype)


class FusionDecoder(nn.Module):
    """With `fusion`, each layer reads one map and the text enhanced by it; without, every map and no text."""

    slopes: Tensor

    def __init__(self, config: DetrConfig) -> None:
        super().__init__()
        schedule = [
            level for level, count in zip((2, 1, 0), config.decoder_schedule, strict=True) for _ in range(count)
        ]
        self.layers = nn.ModuleList(
            DecoderLayer(config, (level,) if config.fusion else (0, 1, 2)) for level in schedule
        )
        self.enhancers = nn.ModuleList(Attention(config.width, config.heads) for _ in config.strides if config.fusion)
        self.size_embedding = mlp(2, config.width, config.width)
        self.register_buffer("slopes", torch.logspace(-1, 3, config.heads, base=2).view(-1, 1, 1))

    def enhance(self, text: Tensor, maps: Sequence[Tensor]) -> Tensor:
        """Equation 7: (B, S, W) text as (B, levels, S, W). Each class looks at the image by itself."""
        if not self.enhancers:
            return text[:, None].expand(-1, len(maps), -1, -1)
        seen = [attend(text, tokens_of(x), tokens_of(x)) for attend, x in zip(self.enhancers, maps, strict=True)]
        return text[:, None] + torch.stack(seen, dim=1)

    def values(self, maps: Sequence[Tensor]) -> list[list[Tensor]]:
        return [layer.image_attention.values([maps[level] for level in layer.levels]) for layer in self._layers]

    @property
    def _layers(self) -> list[DecoderLayer]:
        return [layer for layer in self.layers if isinstance(layer, DecoderLayer)]

    def forward(
        self,
        queries: Tensor,
        boxes_cxcywh: Tensor,
        text: Tensor,
        values: Sequence[Sequence[Tensor]],
        size_wh: tuple[int, int],
        hidden: Tensor | None = None,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each layer's queries (B * G, K, W) and their boxes in pixels.

        `text` is (B * G, levels, S, W). `hidden` (B, K, K) is true where a query may not see another.
        """
        image_size = boxes_cxcywh.new_tensor(size_wh * 2)
        for layer, layer_values in zip(self._layers, values, strict=True):
            boxes = boxes_cxcywh.detach()
            sizes = self.size_embedding((boxes[..., 2:] / TYPICAL_BOX_PX).log())
            distance = _box_distance(boxes)
            if hidden is not None:
                distance = distance.masked_fill(hidden, math.inf)
            bias = distance[:, None].to(sizes.dtype) * -self.slopes.to(sizes.dtype)
            queries = layer(queries, sizes, bias, text[:, layer.levels[0]], boxes / image_size, layer_values)
            boxes_cxcywh = refine(boxes, layer.box_head(queries))
            yield queries, boxes_cxcywh


def _box_distance(boxes_cxcywh: Tensor) -> Tensor:
    """(B, K, K): how far apart two boxes' edges are, in their mean size. It is 0 for equal boxes, 2 side by side."""
    distance = boxes_cxcywh.new_zeros(())
    for centre, size in zip(boxes_cxcywh.unbind(-1)[:2], boxes_cxcywh.unbind(-1)[2:], strict=True):
        # |Δlow| + |Δhigh| = max(2 |Δcentre|, |Δsize|)
        apart = torch.maximum(
            2 * (centre[:, :, None] - centre[:, None]).abs(), (size[:, :, None] - size[:, None]).abs()
        )
        distance = distance + 2 * apart / (size[:, :, None] + size[:, None])
    # Past this, the steepest head would compute denormal numbers, which CPUs handle very slowly.
    return distance.clamp(max=6)
