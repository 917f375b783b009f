"""An export as a `Detector`, so that scaling, tiles, prompts and unknowns are those of its checkpoint.

Shapes are those of `nn.detector`.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from yolo_uav.engine.checkpoint import Checkpoint, check_version
from yolo_uav.engine.exports.formats import FORMATS, ExportFile
from yolo_uav.engine.exports.formats.base import explained
from yolo_uav.engine.exports.layout import MASKS, OBJECTS, OWN, WORDS, Layout, from_json, with_tuples
from yolo_uav.errors import ArgumentError, BadFileError
from yolo_uav.nn.config import DetrConfig, ModelConfig, StockConfig
from yolo_uav.nn.detector import Candidates, Detector, best_objects, best_rows
from yolo_uav.nn.stock.yolo import refiner_of, with_refiner
from yolo_uav.records import PADDING_GREY, Detections, MaskMaps
from yolo_uav.text.names import name_key
from yolo_uav.text.vocabulary import Encode, Prompts, Vocabulary


@dataclass(eq=False)
class Encoded:
    images: Tensor
    outputs: dict[str, Tensor] | None = None
    """Of the one run that serves the trained classes, the exported words and the proposer."""


class ExportedDetector(Detector):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, layout: Layout, file: ExportFile) -> None:
        super().__init__(config, vocabulary)
        self.layout, self.file, self.fixed_input = layout, file, layout.side_px is not None
        self.fixed_batch = layout.batch
        self.prompts = list(layout.prompts) or None
        self.refiner = refiner_of(layout.refiner) if layout.refiner else None
        self._wanted = layout.outputs
        self.placed = nn.Parameter(torch.empty(0))  # Ultralytics' `device` is that of the first parameter.

    @property
    def stride(self) -> int:
        return self.layout.stride

    @property
    def text_encoder(self) -> Encode | None:
        return with_refiner(super().text_encoder, self.refiner)

    def resolve(self, prompts: Sequence[str] | None, apart: Sequence[str] = ()) -> Prompts:
        """Where the graph holds the new words itself, a word's place among them stands in for its embedding."""
        if self.layout.text_input or self.config.naming_encoder or not self.config.text:
            return super().resolve(prompts, apart)
        return self.vocabulary.resolve(prompts, self._places_of, apart)

    def _places_of(self, words: Sequence[str]) -> Tensor:
        held = list(map(name_key, self.layout.words))
        if missing := [word for word in words if name_key(word) not in held]:
            raise ArgumentError(
                f"'{missing[0]}' is not in {self.file.path.name}. Export again with it among prompts=, or with "
                "text_input=True."
            )
        return torch.tensor([[held.index(name_key(word))] for word in words])

    def detect(self, images: Tensor, prompts: Prompts, conf: float = 0.0) -> list[Detections]:
        words = len(prompts.new_embeddings) > 0
        wanted = OWN * (any(prompts.classes) or not words) + WORDS * words + MASKS
        return Detector.detect(self._for(wanted), images, prompts, conf)

    def find_objects(self, images: Tensor) -> list[Detections]:
        return self._for(OBJECTS).objects_in(self.encode(images), images[0, 0].numel())

    def _for(self, outputs: Sequence[str]) -> Self:
        """The same detector, which spares the runtime the other outputs."""
        other = copy(self)
        other._wanted = [name for name in self.layout.outputs if name in outputs]
        return other

    def encode(self, images: Tensor) -> Encoded:
        return Encoded(images)

    def find_trained(self, encoded: Encoded, trained: Tensor, faint: bool) -> Candidates:
        outputs = self._outputs(encoded)
        return self._best(Candidates(**{name: outputs[name] for name in OWN if name in outputs}), encoded, faint)

    def find_new(self, encoded: Encoded, trained: Tensor, new: Tensor, faint: bool) -> list[Candidates]:
        if not self.layout.text_input:
            parts = [self._outputs(encoded)[name] for name in WORDS]
            return [self._best(Candidates(*(x[:, place] for x in parts)), encoded, faint) for place in new[:, 0]]
        found = []
        for text, count in self._passes(trained, new):
            boxes, scores = self._run(encoded.images, ["boxes_xyxy", "scores"], text).values()
            each = scores[..., -count:].split(1, dim=-1)
            found += [self._best(Candidates(boxes, word, word[..., 0]), encoded, faint) for word in each]
        return found

    def _passes(self, trained: Tensor, new: Tensor) -> list[tuple[Tensor, int]]:
        """The `text` of each run and how many new words end it, such that no word moves another's score."""
        if isinstance(self.config, DetrConfig):
            return [(torch.cat([trained, word]), 1) for word in new.split(1)]
        if isinstance(self.config, StockConfig) and self.config.head == "WorldDetect":
            return [(word, 1) for word in new.split(1)]
        return [(new, len(new))]

    def objects_in(self, encoded: Encoded, pixels: int) -> list[Detections]:
        if not self.config.naming_encoder:
            return []
        boxes, scores = (self._outputs(encoded)[name] for name in OBJECTS)
        return best_objects(boxes, scores.logit(), pixels)

    def mask_maps(self, encoded: Encoded) -> MaskMaps | None:
        if not self.config.prototypes:
            return None
        prototypes, weights = (self._outputs(encoded)[name] for name in MASKS)
        return MaskMaps(prototypes, weights, (self.layout.side_px or encoded.images.shape[3]) // prototypes.shape[3])

    def _best(self, found: Candidates, encoded: Encoded, faint: bool) -> Candidates:
        """The rows that the network itself would have returned."""
        if self.layout.every_cell:
            rows = best_rows(found.objectness.logit(), encoded.images[0, 0].numel(), faint)
        else:  # Rows of zeros fill up a graph's fixed number.
            rows = found.boxes_xyxy.any(2).any(0).nonzero().T
        images = torch.arange(len(encoded.images), device=rows.device)[:, None]
        return Candidates._make(x if x is None else x[images, rows] for x in found)

    def _outputs(self, encoded: Encoded) -> dict[str, Tensor]:
        if encoded.outputs is None:
            encoded.outputs = self._run(encoded.images, self._wanted, self.vocabulary.embeddings)
        return encoded.outputs

    def _run(self, images: Tensor, names: list[str], text: Tensor) -> dict[str, Tensor]:
        """Fills up the images to the graph's size and its batch."""
        height, width = images.shape[2:]
        side, batch = self.layout.side_px, self.layout.batch
        if side and max(height, width) > side:
            raise ArgumentError(
                f"{self.file.path.name} takes at most {side} px, not {width}x{height}. Use tile=auto or imgsz={side}."
            )
        room = (0, (side or width) - width, 0, (side or height) - height, 0, 0, 0, -len(images) % batch)
        padded = F.pad(images, room, value=PADDING_GREY / 255) if any(room) else images
        more = {"text": text} if self.layout.text_input else {}
        runs = [self.file.run({"images": part} | more, names) for part in padded.split(batch)]
        return {name: torch.cat(parts)[: len(images)] for name, *parts in zip(names, *runs, strict=True)}

    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        """Its precision was chosen when it was exported."""

    def _untrainable(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError(f"{self.file.path.name} is an export, which cannot be trained. Give its checkpoint.")

    class_keys = frozen_stages = losses = _untrainable


def open_export(path: Path) -> Checkpoint:
    """`path` is a file of one of `FORMATS`, or OpenVINO's folder or the XML file in it."""
    kind = next((kind for kind in FORMATS.values() if kind.suffix == path.suffix.lower()), FORMATS["openvino"])
    with explained(f"{path} is a damaged export ({{}}). Export it again.", BadFileError):
        with warnings.catch_warnings(action="ignore"):  # PyTorch has deprecated TorchScript.
            file = kind(path)
        if not file.metadata:
            raise BadFileError(f"{path} is no export of yolo_uav. Give a checkpoint, or what `yolo_uav export` wrote.")
        content = from_json(file.metadata)
        check_version(content, path)
        config, layout = ModelConfig.from_dict(content["config"], path), Layout(**content["layout"])
        if layout.side_px:
            config = replace(config, tile_px=layout.side_px)
        facts = with_tuples(content) | {"train_args": content["train_args"]}
        return Checkpoint.with_facts(ExportedDetector(config, Vocabulary(**facts["vocabulary"]), layout, file), facts)


def refuse_crop_words(network: Detector, prompts: Prompts) -> None:
    if prompts.new_places and network.config.naming_encoder:
        word = prompts.names[prompts.new_places[0]]
        raise ArgumentError(
            f"'{word}' is new to this model, so it needs CLIP's crops, and no export holds CLIP. Fine-tune on it "
            "first, or leave it out here and give it to predict, which runs CLIP in PyTorch beside the export."
        )


def text_rows(network: Detector, names: Sequence[str]) -> tuple[NDArray[np.float32], list[str]]:
    """The `text` input for some prompts, and the prompt of each row. A parent has a row for each of its classes."""
    check_text_input(network)
    if isinstance(network, ExportedDetector) and not network.layout.text_input:
        raise ArgumentError(f"{network.file.path.name} takes no text. Export again with text_input=True.")
    refuse_crop_words(network, prompts := network.resolve(names))
    new, trained = iter(prompts.new_embeddings.split(1)), network.vocabulary.embeddings
    rows = [trained[list(classes)] if classes else next(new) for classes in prompts.classes]
    return torch.cat(rows).numpy(), [name for name, own in zip(names, rows, strict=True) for _ in own]


def check_text_input(network: Detector) -> None:
    if not network.config.text:
        raise ArgumentError("This closed-set model takes no text embeddings. Use one that does, such as uav-yolo.")
