"""ResNet (He et al. 2016), with torchvision's layout and keys. Importing that would add a second to each start."""

from torch import Tensor, nn

from yolo_uav.nn.layers import random_weights

LAYOUTS = {"resnet18": ((2, 2, 2, 2), 1), "resnet34": ((3, 4, 6, 3), 1), "resnet50": ((3, 4, 6, 3), 4)}
"""The blocks of each stage, and how many times as wide as its middle a block's output is."""


class Block(nn.Module):
    def __init__(self, channels: int, width: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide, self.stride = width * expansion, stride
        plain = [(channels, width, 3, stride), (width, width, 3, 1)]
        narrowed = [(channels, width, 1, 1), (width, width, 3, stride), (width, wide, 1, 1)]
        shapes = plain if expansion == 1 else narrowed
        self.numbers = range(1, len(shapes) + 1)
        for number, shape in zip(self.numbers, shapes, strict=True):
            self.add_module(f"conv{number}", _conv(*shape))
            self.add_module(f"bn{number}", nn.BatchNorm2d(shape[1]))
        changes = stride > 1 or channels != wide
        self.downsample = nn.Sequential(_conv(channels, wide, 1, stride), nn.BatchNorm2d(wide)) if changes else None

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in self.numbers:
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            if number < len(self.numbers):
                y = y.relu_()
        return y.add_(self.downsample(x) if self.downsample else x).relu_()


class ResNet(nn.Module):
    """The parts that a trunk is made of, without the classifier."""

    def __init__(self, name: str) -> None:
        super().__init__()
        (counts, expansion), channels = LAYOUTS[name], 64
        self.conv1, self.bn1, self.maxpool = _conv(3, channels, 7, 2), nn.BatchNorm2d(channels), nn.MaxPool2d(3, 2, 1)
        for stage, count in enumerate(counts):
            width = 64 << stage
            first = Block(channels, width, expansion, 2 if stage else 1)
            channels = width * expansion
            rest = (Block(channels, width, expansion, 1) for _ in range(count - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))


def _conv(channels: int, width: int, kernel: int, stride: int) -> nn.Conv2d:
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)
    conv.weight = random_weights(*conv.weight.shape, std=(2 / width) ** 0.5 / kernel)
    return conv
