"""VGG16 and the open-set paper's reductions of it (its section 3.2). docs/papers.md has the departures."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation

from yolo_uav.nn.backbone import Trunk
from yolo_uav.nn.layers import ConvNorm

LAYOUTS = {
    "vgg16": ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512)),
    "r7": ((64,), (64,), (128,), (128,), (256, 256)),
    "r5": ((64,), (64,), (128,), (128,), (256,)),
    "r4": ((64,), (64,), (128,), (128,)),
}
"""The widths of the convolutions, in blocks with a pooling between each two."""
SQUEEZE_PX = 96


class LocalExcitation(SqueezeExcitation):
    """Squeezes windows and not the whole map, so that a training crop and a large image are treated alike."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__(channels, channels // 8)
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        means = F.adaptive_avg_pool2d(x, (max(x.shape[2] // self.window, 1), max(x.shape[3] // self.window, 1)))
        gates = self.fc2(self.activation(self.fc1(means))).sigmoid()
        return x * F.interpolate(gates, x.shape[2:], mode="bilinear")


class VggTrunk(Trunk):
    """Each block is a stage. Every convolution has a batch norm, without which VGG hardly learns from scratch."""

    keeps_knowledge = False

    def __init__(self, layout: str, se: bool, downsample: bool) -> None:
        stages, channels = [], 3
        for block, widths in enumerate(LAYOUTS[layout]):
            layers: list[nn.Module] = [nn.MaxPool2d(2)] * (block > downsample)
            for width in widths:
                layers += [ConvNorm.new(channels, width, 3, 1 + (downsample and channels == 3)), nn.ReLU(inplace=True)]
                channels = width
            stages.append(nn.Sequential(*layers))
        super().__init__(nn.ModuleList(stages))
        self.channels, self.stride = channels, 2 ** (len(stages) - 1)
        if se:
            stages[-1].append(LocalExcitation(channels, SQUEEZE_PX // self.stride))

    def load_public_weights(self) -> None:
        """It has none."""

    def renamed(self, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {}

    def forward(self, images: Tensor) -> Tensor:
        x = 4 * images - 2
        for stage in self.stages:
            x = stage(x)
        return x
