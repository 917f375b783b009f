"""Pretrained ResNets as detection trunks: CLIP's without its attention pool (UAV-OVD 3.1), and ImageNet's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from yolo_uav.errors import BadFileError
from yolo_uav.hub import fetch
from yolo_uav.nn.layers import ConvNorm
from yolo_uav.nn.resnet import ResNet
from yolo_uav.text.clip import load_clip

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FIRST_BLOCK = "layer1.0.conv1.weight"


class Trunk(nn.Module):
    """The part of a network that public weights can start, in the stages that `freeze=` counts."""

    keeps_knowledge: bool
    """Whether its public weights know more than detection can teach, and so are changed gently if at all."""
    mixes_modalities = False
    """Whether its first layer takes several, which it must then learn to weigh however much else is frozen."""

    def __init__(self, stages: nn.ModuleList) -> None:
        super().__init__()
        self.stages, self.learns_statistics = stages, True

    @property
    def first_layer(self) -> nn.Conv2d:
        return next(layer for layer in self.modules() if isinstance(layer, nn.Conv2d))

    def load_public_weights(self) -> None:
        raise NotImplementedError

    def renamed(self, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """What the weights of a model for another task hold for this trunk, under the trunk's own keys."""
        raise NotImplementedError

    def stages_in(self, freeze: int | Collection[int]) -> Collection[int]:
        """Those that `freeze=` means: the first so many, or the listed ones."""
        stages = range(len(self.stages))
        return stages[:freeze] if isinstance(freeze, int) else set(stages) & set(freeze)

    def freeze(self, stages: Collection[int], pretrained: bool) -> None:
        """Stop `stages` from training. A trunk that keeps its knowledge keeps all its batch norms too, as in DETR."""
        self.learns_statistics = not (pretrained and self.keeps_knowledge)
        for index, stage in enumerate(self.stages):
            stage.requires_grad_(index not in stages)
        if self.mixes_modalities:
            self.first_layer.requires_grad_()
        if not self.learns_statistics:
            for norm in _norms(self):
                norm.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for stage in self.stages:
            stage.train(mode and self.learns_statistics and any(p.requires_grad for p in stage.parameters()))
        return self


class ResNetTrunk(Trunk):
    """Takes RGB in [0, 1], normalises it as its weights expect, and returns a map for each of `strides`.

    Stage 0 is the stem, which ends in `pool`, and stage n has stride 2 ** (n + 1).
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, resnet: nn.Module, pool: nn.Module, strides: Sequence[int], mean: Sequence[float], std: Sequence[float]
    ) -> None:
        published = {id(tensor): key for key, tensor in resnet.state_dict(keep_vars=True).items()}
        self.outputs = [stride.bit_length() - 2 for stride in strides]
        super().__init__(nn.ModuleList(_stages_of(resnet, pool)[: self.outputs[-1] + 1]))
        self.published_keys = {key: published[id(tensor)] for key, tensor in self.state_dict(keep_vars=True).items()}
        self.channels = tuple(_norms(self.stages[index])[-1].num_features for index in self.outputs)
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def renamed(self, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Nothing unless they are of this very ResNet, which may stand under a prefix such as CLIP's `visual.`."""
        prefix = next((key.removesuffix(_FIRST_BLOCK) for key in published if key.endswith(_FIRST_BLOCK)), "")
        found = {own: published[prefix + key] for own, key in self.published_keys.items() if prefix + key in published}
        stages: Any = self.stages
        deeper = (f"{prefix}layer{n}.{len(stages[n])}.conv1.weight" for n in range(1, len(stages)))
        fits = all(key in found and found[key].shape == weight.shape for key, weight in self.named_parameters())
        return found if fits and published.keys().isdisjoint(deeper) else {}

    def _load_whole(self, published: Mapping[str, Tensor]) -> None:
        """Raises RuntimeError unless the weights fit."""
        self.load_state_dict(self.renamed(published) | {"mean": self.mean, "std": self.std})

    def forward(self, images: Tensor) -> list[Tensor]:
        x, maps = (images - self.mean) / self.std, []
        for index, stage in enumerate(self.stages):
            x = stage(x)
            if index in self.outputs:
                maps.append(x)
        return maps


class ClipTrunk(ResNetTrunk):
    keeps_knowledge = True

    def __init__(self, clip: str, blocks: Sequence[int], width: int, strides: Sequence[int]) -> None:
        from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD
        from open_clip.modified_resnet import ModifiedResNet

        resnet = ModifiedResNet(list(blocks), output_dim=1, heads=1, width=width)
        super().__init__(resnet, resnet.avgpool, strides, OPENAI_DATASET_MEAN, OPENAI_DATASET_STD)
        self.clip = clip

    def load_public_weights(self) -> None:
        published = load_clip(self.clip, None)[0].visual.state_dict()
        try:
            self._load_whole(published)
        except RuntimeError:
            raise BadFileError(f"clip: '{self.clip}' is no ResNet of this `trunk_blocks` and `trunk_width`.") from None


class ImageNetTrunk(ResNetTrunk):
    """A ResNet for torchvision's or timm's weights, cut off after the last of `strides`."""

    keeps_knowledge = False

    def __init__(self, name: str, weights: str, strides: Sequence[int]) -> None:
        resnet = ResNet(name)
        super().__init__(resnet, resnet.maxpool, strides, IMAGENET_MEAN, IMAGENET_STD)
        self.name, self.weights = name, weights

    def load_public_weights(self) -> None:
        path = self.weights if self.weights.endswith(".safetensors") else fetch(self.weights, "model.safetensors")
        try:
            self._load_whole(load_file(path))
        except (SafetensorError, RuntimeError, OSError):
            raise BadFileError(f"trunk_weights: '{self.weights}' are no safetensors of a {self.name}.") from None


def _norms(module: nn.Module) -> list[nn.BatchNorm2d]:
    return [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]


def _stages_of(resnet: Any, pool: nn.Module) -> list[nn.Module]:
    """Split a ResNet into its stem, which ends in `pool`, and four stages, joining each convolution to its norm."""
    stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    for block in (block for stage in stages for block in stage):
        _join_norms(block)
        if block.downsample is not None:
            *pooling, conv, norm = block.downsample
            pooling = [layer if block.stride > 1 else nn.Identity() for layer in pooling]
            block.downsample = nn.Sequential(*pooling, ConvNorm(conv, norm))
    stem = [layer for joined in _join_norms(resnet) for layer in (joined, nn.ReLU(inplace=True))]
    return [nn.Sequential(*stem, pool), *stages]


def _join_norms(module: nn.Module) -> list[nn.Module]:
    joined: dict[str, nn.Module] = {
        n: ConvNorm(getattr(module, f"conv{n}"), getattr(module, f"bn{n}"))
        for n in "123"
        if hasattr(module, f"conv{n}")
    }
    for n, layer in joined.items():
        setattr(module, f"conv{n}", layer)
        setattr(module, f"bn{n}", nn.Identity())
    return list(joined.values())
