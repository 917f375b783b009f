"""What all stock networks share: Ultralytics' layers, built by its parser and run by us."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2fAttn, Conv, ImagePoolingAttn, TorchVision
from ultralytics.nn.tasks import BaseModel, parse_model

from yolo_uav import clock
from yolo_uav.errors import BadFileError, one_line
from yolo_uav.nn.backbone import Trunk
from yolo_uav.nn.config import StockConfig
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.targets import Targets
from yolo_uav.text.vocabulary import Vocabulary

PROBE_PX = 128
STOCK_NORM_EPS = 1e-3


@dataclass(frozen=True, eq=False)
class Encoded:
    outputs: list[Any]
    """Of each layer up to the first that takes text; None where no later layer needs it."""
    size_hw: tuple[int, int]


class StockTrunk(Trunk):
    """Every layer but the head, each a stage, so that `freeze=` counts as it does in Ultralytics."""

    keeps_knowledge = False

    def __init__(self, layers: Sequence[nn.Module], needed: Collection[int], rows: Sequence[Any]) -> None:
        super().__init__(nn.ModuleList(layers))
        self.needed, self.rows = frozenset(needed), rows
        guided = (index for index, layer in enumerate(layers) if isinstance(layer, C2fAttn | ImagePoolingAttn))
        self.unguided = next(guided, len(layers))

    def load_public_weights(self) -> None:
        """Only a `TorchVision` row names any."""
        for stage, (_, _, name, arguments) in zip(self.stages, self.rows, strict=False):
            if name == "TorchVision":
                with clock.stopped():
                    stage.load_state_dict(TorchVision(*arguments[1:]).state_dict())

    def renamed(self, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {key.replace("model.", "stages.", 1): tensor for key, tensor in published.items()}

    def forward(self, x: Any, done: Sequence[Any] = (), text: Tensor | None = None) -> list[Any]:
        """Each layer's output, from `x` on and after those that are `done`. Without text it stops where that enters."""
        outputs = list(done)
        layers: Any = list(self.stages)[len(done) : self.unguided if text is None else None]
        for layer in layers:
            sources = [x if i == -1 else outputs[i] for i in (layer.f if isinstance(layer.f, list) else [layer.f])]
            given = sources if isinstance(layer.f, list) else sources[0]
            if isinstance(layer, ImagePoolingAttn):
                x, text = given, layer(given, text)
            else:
                x = layer(given, text) if isinstance(layer, C2fAttn) else layer(given)
            outputs.append(x if layer.i in self.needed or layer is layers[-1] else None)
        return outputs


class StockDetector(Detector):
    config: StockConfig
    trunk: StockTrunk
    strides: Tensor
    head_takes_any_precision = True
    fine_tuning_rate = 0.3  # It makes Muon's steps about as large as those of Ultralytics' own fine-tuning.

    def __init__(self, config: StockConfig, vocabulary: Vocabulary, classes: int) -> None:
        super().__init__(config, vocabulary)
        default_activation = Conv.default_act
        try:
            (*layers, head), needed = parse_model(_without_downloads(config.architecture) | {"nc": classes}, 3, False)
            self.trunk, self.head = StockTrunk(layers, needed, config.rows), head
            self.register_buffer("strides", self._measured_strides())
        except (AssertionError, AttributeError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError) as error:
            raise BadFileError(
                f"Ultralytics cannot build this model ({one_line(error)[:160]}). Check its YAML."
            ) from None
        finally:
            Conv.default_act = default_activation  # The parser changes it for the whole process while it works.
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d):
                norm.eps = STOCK_NORM_EPS

    @torch.no_grad()
    def _measured_strides(self) -> Tensor:
        probe = torch.zeros(1, 3, PROBE_PX, PROBE_PX)
        if probe.is_meta:  # A checkpoint is being opened, and holds them.
            return torch.zeros(len(self.head.f), dtype=torch.long)
        self.trunk.eval()
        maps = self._maps(Encoded(self.trunk(probe), (PROBE_PX, PROBE_PX)), torch.ones(1, self.config.text_width))
        return torch.tensor([PROBE_PX // x.shape[2] for x in maps])

    @property
    def stride(self) -> int:
        return max(int(self.strides.max()), super().stride)

    def frozen_stages(self, planned_steps: int) -> int:
        return 0

    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        whole = BaseModel()
        whole.model = nn.Sequential(*self.trunk.stages, self.head)
        whole.fuse(verbose=False)
        for layer in self.modules():
            if isinstance(layer, Conv) and isinstance(layer.act, nn.SiLU):
                layer.act = nn.SiLU(inplace=True)
        for layer in (self if self.head_takes_any_precision else self.trunk).modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(dtype)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        if self.config.text:
            return super().forward(images, targets)
        return self.losses(images, self.vocabulary.embeddings, targets)  # Its head scores every class anyway.

    def encode(self, images: Tensor) -> Encoded:
        return Encoded(self.trunk(images), (images.shape[2], images.shape[3]))

    def _maps(self, encoded: Encoded, text: Tensor) -> list[Tensor]:
        """The head's inputs."""
        outputs = encoded.outputs
        if len(outputs) < len(self.trunk.stages):
            outputs = self.trunk(outputs[-1], outputs, text.expand(len(outputs[-1]), -1, -1))
        return [outputs[index] for index in self.head.f]


def _without_downloads(architecture: dict[str, Any]) -> dict[str, Any]:
    """A copy for the parser, which changes what it is given, and would fetch a `TorchVision` row's weights."""
    architecture = deepcopy(architecture)
    for _, _, name, arguments in (*architecture["backbone"], *architecture["head"]):
        if name == "TorchVision":
            arguments[2:3] = [None]
    return architecture
