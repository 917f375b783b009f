"""A folded network's convolutions in their fastest form for float32 on a CPU.

Each takes in the sum and the activation that follow it, which saves passes over memory. The weights are not laid out
in advance: oneDNN's layout depends on the map's size, and it converts between two of its own very slowly.
"""

from itertools import pairwise
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

from yolo_uav.nn import winograd

ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.SiLU: "swish", nn.Identity: "none"}
"""By oneDNN's names."""


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: nn.Module) -> None:
        super().__init__()
        self.activation, self.weight, self.bias = activation, conv.weight, conv.bias
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.kernels = winograd.kernels_of(conv.weight) if winograd.suits(conv) else None

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if self.kernels is not None and winograd.pays_on(x):
            out = winograd.convolved(x, self.kernels, self.bias)
            return self.activation(out if shortcut is None else out.add_(shortcut))
        convolve, name = torch.ops.mkldnn._convolution_pointwise, ACTIVATIONS[type(self.activation)]
        if shortcut is None:
            return convolve(x, self.weight, self.bias, *self.geometry, name, [], "")
        return convolve.binary(x, shortcut, self.weight, self.bias, *self.geometry, "add", None, name, [], None)


class FusedBlock(nn.Module):
    """A residual block of ImageNet's ResNets, or of CLIP's, which pool before their last convolution."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        convs = [getattr(block, name) for name in ("conv1", "conv2", "conv3") if hasattr(block, name)]
        *first, self.last = (FusedConv(conv, nn.ReLU(inplace=True)) for conv in convs)
        self.first = nn.Sequential(*first, getattr(block, "avgpool", nn.Identity()))
        self.shortcut = block.downsample or nn.Identity()
        fuse(self.shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.first(x), self.shortcut(x))


def fuse(module: nn.Module) -> None:
    """Change `module` in place and for good. It can then only infer, and only where it is."""
    if (
        isinstance(module, Conv)
        and not hasattr(module, "bn")
        and _is_plain(module.conv)
        and type(module.act) in ACTIVATIONS
    ):
        module.conv, module.act = FusedConv(module.conv, module.act), nn.Identity()
    if isinstance(module, nn.Sequential):
        for place, (layer, following) in enumerate(list(pairwise(module))):
            if _is_plain(layer) and type(following) in ACTIVATIONS:
                module[place], module[place + 1] = FusedConv(layer, following), nn.Identity()
    for name, child in module.named_children():
        if isinstance(getattr(child, "bn1", None), nn.Identity):  # Only `backbone` leaves a block so.
            setattr(module, name, FusedBlock(child))
        elif _is_plain(child) and isinstance(module, nn.Sequential | nn.ModuleList):
            setattr(module, name, FusedConv(child, nn.Identity()))
        else:
            fuse(child)


def _is_plain(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
    """A row of a stock YAML is not, since it carries its place in the network as `f`."""
    padded = type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return padded and not hasattr(layer, "f")
