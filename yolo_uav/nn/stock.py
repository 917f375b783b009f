"""Ultralytics' own networks as detectors of ours, so that they get the same crops, tiles, prompts and losses.

Shapes are those of `detector`.
"""

import math
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from ultralytics.nn.modules import C2fAttn, Conv, ImagePoolingAttn, TorchVision
from ultralytics.nn.tasks import BaseModel, parse_model

from yolo_uav.errors import BadFileError, one_line
from yolo_uav.nn.backbone import Trunk
from yolo_uav.nn.boxes import to_cxcywh, to_xyxy
from yolo_uav.nn.config import StockConfig
from yolo_uav.nn.detector import Candidates, Detector, anchors_of, best_cells, region_count
from yolo_uav.nn.heads import PRIOR_LOGIT
from yolo_uav.nn.layers import tokens_of
from yolo_uav.nn.losses import assigned_losses, cross_entropy, dense_losses, hungarian
from yolo_uav.nn.targets import Targets
from yolo_uav.records import PADDING_GREY
from yolo_uav.text.vocabulary import Encode, Vocabulary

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
                stage.load_state_dict(TorchVision(*arguments[1:]).state_dict())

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
        for layer in (self if self.config.head != "RTDETRDecoder" else self.trunk).modules():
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


class StockYOLO(StockDetector):
    """YOLO, YOLO-World and YOLOE. Only the one-to-many head is kept, which is the one that `yolo predict` uses."""

    def __init__(self, config: StockConfig, vocabulary: Vocabulary) -> None:
        # `nc` also sets the width of the class branch, which must stay that of the weights that are loaded into it.
        super().__init__(config, vocabulary, config.architecture["nc"])
        head = self.head
        head.fuse()
        head.dfl = head.savpe = None
        if not config.text:
            head.nc = max(len(vocabulary.names), 1)
            for branch in head.cv3:
                branch[-1] = nn.Conv2d(branch[-1].in_channels, head.nc, 1)
        if not self.strides.is_meta:
            head.stride = self.strides.tolist()
            head.bias_init()

    def class_keys(self) -> list[str]:
        return [f"head.cv3.{level}.2.{part}" for level in range(self.head.nl) for part in ("weight", "bias")]

    @property
    def text_encoder(self) -> Encode | None:
        """YOLOE refines each embedding by a small network, which here is part of the encoder and is never trained."""
        encode, refine = super().text_encoder, getattr(self.head, "reprta", None)
        if encode is None or refine is None:
            return encode
        return torch.no_grad()(lambda words: F.normalize(refine(encode(words).to(self.strides.device)), dim=-1).cpu())

    def _cells(self, maps: Sequence[Tensor], size_hw: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Each cell's raw distances to its box's four sides (B, A, 4 * bins), and its centre and stride (A, 4)."""
        strides = [size_hw[0] // x.shape[2] for x in maps]
        raw = torch.cat([tokens_of(branch(x)) for branch, x in zip(self.head.cv2, maps, strict=True)], dim=1)
        return raw, anchors_of(maps, strides, side_strides=1)

    def _logits(self, maps: Sequence[Tensor], text: Tensor) -> Tensor:
        """(B, A, C), or a column for each row of `text`."""
        levels = [branch(x) for branch, x in zip(self.head.cv3, maps, strict=True)]
        if self.config.text:
            levels = [score(x, text.expand(len(x), -1, -1)) for score, x in zip(self.head.cv4, levels, strict=True)]
        return torch.cat([tokens_of(x) for x in levels], dim=1)

    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        encoded = self.encode(images)
        maps = self._maps(encoded, text)
        raw, anchors = self._cells(maps, encoded.size_hw)
        logits, boxes = self._logits(maps, text).float(), to_cxcywh(_decoded(raw, anchors))
        strides = [encoded.size_hw[0] // x.shape[2] for x in maps]
        return self.weighted(
            dense_losses(logits, boxes, anchors, targets, max(encoded.size_hw), strides, cross_entropy)
        )

    def find_trained(self, encoded: Encoded, trained: Tensor, faint: bool) -> Candidates:
        maps = self._maps(encoded, trained)
        logits, (raw, anchors) = self._logits(maps, trained), self._cells(maps, encoded.size_hw)
        best = logits.amax(-1)[:, None]
        count = region_count(best, encoded.size_hw[0] * encoded.size_hw[1], faint)
        scores = best_cells(logits, anchors, best, count)[0][:, 0].float().sigmoid()
        return Candidates(_decoded(*best_cells(raw, anchors, best, count))[:, 0], scores, scores.amax(-1))

    def find_new(self, encoded: Encoded, trained: Tensor, new: Tensor, faint: bool) -> list[Candidates]:
        """YOLO-World's neck mixes the prompts, so it runs once for each word."""
        found = []
        for words in new.split(1) if len(encoded.outputs) < len(self.trunk.stages) else [new]:
            maps = self._maps(encoded, words)
            raw, anchors = self._cells(maps, encoded.size_hw)
            for logits in self._logits(maps, words).mT.split(1, dim=1):
                count = region_count(logits, encoded.size_hw[0] * encoded.size_hw[1], faint)
                scores = best_cells(logits.mT, anchors, logits, count)[0][:, 0].float().sigmoid()
                found.append(
                    Candidates(_decoded(*best_cells(raw, anchors, logits, count))[:, 0], scores, scores[..., 0])
                )
        return found


class StockDETR(StockDetector):
    """RT-DETR holds boxes as shares of its input. So that is always the same square, and the decoder is in float32."""

    fixed_input = True

    def __init__(self, config: StockConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary, max(len(vocabulary.names), 1))
        for scores in (self.head.enc_score_head, *self.head.dec_score_head):
            nn.init.constant_(scores.bias, PRIOR_LOGIT)  # Ultralytics' prior is right only for 80 classes.

    def class_keys(self) -> list[str]:
        return [key for key in self.state_dict() if "score_head" in key or "class_embed" in key]

    def encode(self, images: Tensor) -> Encoded:
        height, width = images.shape[2:]
        side = max(height, width, math.ceil(self.config.tile_px / 32) * 32)
        return super().encode(F.pad(images, (0, side - width, 0, side - height), value=PADDING_GREY / 255))

    def _decode(self, encoded: Encoded, text: Tensor, batch: dict[str, Any] | None = None) -> Any:
        maps = [x.float() for x in self._maps(encoded, text)]
        self.head.shapes = []  # Its cached anchors may be from another device, or from inference mode.
        with torch.autocast(maps[0].device.type, enabled=False):
            return self.head(maps, batch)

    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        encoded, valid = self.encode(images), targets.valid
        side_px = encoded.size_hw[0]
        image, place = valid.nonzero(as_tuple=True)
        batch = {
            "cls": targets.class_ids[valid],
            "bboxes": to_cxcywh(targets.boxes_xyxy[valid]) / side_px,
            "batch_idx": image,
            "gt_groups": valid.sum(1).tolist(),
        }
        boxes, logits, first_boxes, first_logits, denoising = self._decode(encoded, text, batch)
        noisy = denoising["dn_num_split"][0] if denoising else 0
        restored = torch.full((len(images), noisy), -1, device=images.device)
        for index, queries in enumerate(denoising["dn_pos_idx"] if denoising else ()):
            restored[index, queries] = place[denoising["dn_gt_idx"][index]].repeat(denoising["dn_num_group"])
        with torch.autocast(images.device.type, enabled=False):
            matching = (
                torch.cat([first_logits[None], logits[:, :, noisy:]]),
                torch.cat([first_boxes[None], boxes[:, :, noisy:]]) * side_px,
            )
            matched = assigned_losses(*matching, hungarian(*matching, targets, side_px), targets, side_px)
            restoring = logits[:, :, :noisy], boxes[:, :, :noisy] * side_px, restored.expand(len(logits), -1, -1)
            denoised = assigned_losses(*restoring, targets, side_px)
        return self.weighted({name: matched[name] + denoised[name] for name in matched})

    def find_trained(self, encoded: Encoded, trained: Tensor, faint: bool) -> Candidates:
        boxes, logits, *_ = self._decode(encoded, trained)[1]
        scores = logits[-1].sigmoid()
        return Candidates(to_xyxy(boxes[-1] * encoded.size_hw[0]), scores, scores.amax(-1))


def stock_network(config: StockConfig, vocabulary: Vocabulary) -> StockDetector:
    return (StockDETR if config.head == "RTDETRDecoder" else StockYOLO)(config, vocabulary)


def _decoded(raw: Tensor, anchors: Tensor) -> Tensor:
    """Boxes as x1, y1, x2, y2 in float32. Each distance is in strides, and is the mean over its bins if it has any."""
    distances = raw.float().unflatten(-1, (4, -1))
    bins = distances.shape[-1]
    distances = (
        (distances.softmax(-1) * torch.arange(bins, device=raw.device)).sum(-1) if bins > 1 else distances[..., 0]
    )
    before, after = (distances * anchors[..., 2:3]).chunk(2, dim=-1)
    return torch.cat([anchors[..., :2] - before, anchors[..., :2] + after], dim=-1)


def _without_downloads(architecture: dict[str, Any]) -> dict[str, Any]:
    """A copy for the parser, which changes what it is given, and would fetch a `TorchVision` row's weights."""
    architecture = deepcopy(architecture)
    for _, _, name, arguments in (*architecture["backbone"], *architecture["head"]):
        if name == "TorchVision":
            arguments[2:3] = [None]
    return architecture
