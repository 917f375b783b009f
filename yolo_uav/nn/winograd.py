"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

In float32 a CPU is bound by its multipliers, and PyTorch has no such kernel for channels-last maps. Patches of 6x6
pixels and the kernels are moved to a basis in which convolving is one matrix product for each of 36 places.

Shapes: P patches, I input channels, O output channels.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STEP, PATCH = 4, 6
POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)
"""Where the polynomials are evaluated, besides infinity. These round less than the usual 0, 1, -1, 2 and -2."""
MIN_CHANNELS, MIN_PATCHES = 64, 32
"""With fewer, the changes of basis cost more than they save."""
BAND_PATCHES = 320
"""So many are worked on at a time, which keeps them in the cache."""


def _evaluation(terms: int) -> Tensor:
    finite = torch.linalg.vander(torch.tensor(POINTS, dtype=torch.float64), N=terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


_INPUT, _OUTPUT = _evaluation(PATCH).inverse().T.float().contiguous(), _evaluation(STEP).float()
_KERNEL = torch.kron(_evaluation(3), _evaluation(3)).float()


def suits(conv: nn.Conv2d) -> bool:
    plain = (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
    return plain and conv.groups == 1 and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS


def pays_on(x: Tensor) -> bool:
    """Lower precisions would lose too many digits, a GPU's library chooses for itself, and so does an export's."""
    exact = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return exact and not torch.jit.is_tracing() and x[:, 0].numel() >= MIN_PATCHES * STEP**2


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """What `F.conv2d(x, weight, bias, padding=1)` gives, with its gradients."""
    return _Convolution.apply(x, weight, bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        ctx.patches = [] if ctx.needs_input_grad[1] else None
        return convolved(x, kernels_of(weight), bias, ctx.patches)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (weight,), (wants_x, wants_weight, wants_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            convolved(gradient, kernels_of(weight.flip(2, 3).transpose(0, 1)), None) if wants_x else None,
            _weight_gradient(ctx.patches, gradient) if wants_weight else None,
            gradient.sum((0, 2, 3)) if wants_bias else None,
        )


def kernels_of(weight: Tensor) -> Tensor:
    """(O, I, 3, 3) as (36, I, O)."""
    return (_KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, *weight.shape[1::-1])


def convolved(x: Tensor, kernels: Tensor, bias: Tensor | None, kept: list[Tensor] | None = None) -> Tensor:
    """Each band's patches (36, P, I) are added to `kept`."""
    (count, _, height, width), patches = x.shape, _patches(x, border=1)
    rows, columns = patches.shape[3:5]
    shape = count, kernels.shape[2], rows * STEP, columns * STEP
    out = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
    for source, target in zip(_bands(patches), _bands(_patches(out, border=0)), strict=True):
        moved = _in_basis(_INPUT, source)
        if kept is not None:
            kept.append(moved)
        products = torch.bmm(moved, kernels).view(PATCH, PATCH, -1, shape[1])
        pixels = _in_basis(_OUTPUT.T, products).view(target.shape)
        target.copy_(pixels) if bias is None else torch.add(pixels, bias, out=target)
    return out[..., :height, :width].clone(memory_format=torch.channels_last) if shape[2:] != x.shape[2:] else out


def _weight_gradient(patches: list[Tensor], gradient: Tensor) -> Tensor:
    sums = gradient.new_zeros(PATCH**2, patches[0].shape[2], gradient.shape[1])
    for moved, band in zip(patches, _bands(_patches(gradient, border=0)), strict=True):
        sums.baddbmm_(moved.mT, _in_basis(_OUTPUT, band))
    return (_KERNEL.T @ sums.flatten(1)).view(3, 3, *sums.shape[1:]).permute(3, 2, 0, 1)


def _patches(x: Tensor, border: int) -> Tensor:
    """A view (side, side, images, rows, columns, channels), of a padded copy if the patches reach past the map."""
    pixels, side = x.permute(0, 2, 3, 1), STEP + 2 * border
    padding = 0, 0, border, border + -x.shape[3] % STEP, border, border + -x.shape[2] % STEP
    pixels = F.pad(pixels, padding) if any(padding) else pixels
    return pixels.unfold(1, side, STEP).unfold(2, side, STEP).permute(4, 5, 0, 1, 2, 3)


def _bands(patches: Tensor) -> Iterator[Tensor]:
    """Several small images, or some rows of a large one."""
    rows, columns = patches.shape[3:5]
    for images in patches.split(max(BAND_PATCHES // (rows * columns), 1), dim=2):
        yield from images.chunk(max(round(rows * columns / BAND_PATCHES), 1), dim=3)


def _in_basis(matrix: Tensor, patches: Tensor) -> Tensor:
    """Multiply the first two dimensions of `patches` by `matrix`, and return (places, P, channels)."""
    new, old = matrix.shape
    down = (matrix @ patches.reshape(old, -1)).view(new, old, -1)
    return torch.bmm(matrix.expand(new, new, old), down).view(new**2, -1, patches.shape[-1])
