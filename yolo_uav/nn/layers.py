"""Small layers that the trunk, encoder and decoder share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn import winograd


class ConvNorm(nn.Module):
    """A convolution and its batch norm, which run as one convolution whenever the norm's statistics are fixed."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.conv, self.norm = conv, norm

    @classmethod
    def new(cls, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> "ConvNorm":
        conv = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False)
        return cls(conv, nn.BatchNorm2d(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        if self.norm.training:
            return self.norm(self._convolved(x, self.conv.weight, None))
        return self._convolved(x, *self.folded_weights())

    def _convolved(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if winograd.suits(self.conv) and winograd.pays_on(x):
            return winograd.convolve(x, weight, bias)
        return F.conv2d(x, weight, bias, self.conv.stride, self.conv.padding)

    def folded_weights(self) -> tuple[Tensor, Tensor]:
        mean, variance = self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        return self.conv.weight * scale.view(-1, 1, 1, 1), self.norm.bias - mean * scale

    def folded(self) -> nn.Conv2d:
        self.conv.weight, self.conv.bias = map(nn.Parameter, self.folded_weights())
        return self.conv


def conv_block(in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(ConvNorm.new(in_channels, out_channels, kernel, stride), nn.SiLU(inplace=True))


class RepConv(nn.Module):
    """RepVGG's parallel 3x3 and 1x1 branches, which fold into one 3x3 convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.wide, self.point = ConvNorm.new(channels, channels, 3), ConvNorm.new(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.wide(x) + self.point(x)

    def folded(self) -> nn.Conv2d:
        (wide, wide_bias), (point, point_bias) = self.wide.folded_weights(), self.point.folded_weights()
        conv = self.wide.conv
        conv.weight, conv.bias = nn.Parameter(wide + F.pad(point, [1, 1, 1, 1])), nn.Parameter(wide_bias + point_bias)
        return conv


def fold(module: nn.Module) -> None:
    """Replace, in place and for good, every layer that can become a single convolution."""
    for name, child in module.named_children():
        if isinstance(child, ConvNorm | RepConv):
            setattr(module, name, child.folded())
        else:
            fold(child)


def random_weights(*shape: int, std: float) -> nn.Parameter:
    """While a checkpoint is opened nothing is drawn, since on the meta device that would import PyTorch's compiler."""
    weights = torch.empty(shape)
    return nn.Parameter(weights if weights.is_meta else weights.normal_(std=std))


def cast_weights(module: nn.Module, dtype: torch.dtype) -> None:
    """Store convolutions and linear layers in the precision that autocast would bring them to on every pass."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype)


class Attention(nn.Module):
    """Multi-head attention (UAV-OVD eq. 8 and 9) on (B, length, width) tokens."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
        """`bias` is added to the attention logits, and broadcasts to (B, heads, queries, keys)."""
        projected = self.query(queries), self.key(keys), self.value(values)
        q, k, v = (tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2) for tokens in projected)
        if q.is_cpu and q.dtype == torch.bfloat16:
            # The fused CPU kernel takes several times as long in bfloat16, above all on the way back.
            logits = (q * q.shape[-1] ** -0.5) @ k.mT
            attended = (logits if bias is None else logits.add_(bias)).softmax(-1) @ v
        else:
            attended = F.scaled_dot_product_attention(q, k, v, attn_mask=None if bias is None else bias.to(q.dtype))
        return self.out(attended.transpose(1, 2).flatten(2))


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers through `widths`, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for index in range(len(widths) - 1):
        layers += [nn.Linear(widths[index], widths[index + 1]), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def tokens_of(feature_map: Tensor) -> Tensor:
    """(B, C, H, W) as (B, H*W, C), without a copy if the map is channels-last."""
    return feature_map.flatten(2).transpose(1, 2)
