"""`export`: from a checkpoint and arguments to a file that has been opened and run once."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from ultralytics.utils import LOGGER, colorstr

from yolo_uav.data.scaling import round_up
from yolo_uav.engine.callbacks import Callbacks
from yolo_uav.engine.checkpoint import HEADER, Checkpoint
from yolo_uav.engine.exports.detector import check_text_input, open_export, refuse_crop_words
from yolo_uav.engine.exports.formats import FORMATS, ExportFile, format_named
from yolo_uav.engine.exports.formats.base import explained
from yolo_uav.engine.exports.int8 import calibration_inputs
from yolo_uav.engine.exports.layout import MAX_BATCH, Layout, to_json
from yolo_uav.engine.exports.tracing import trace
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.runtime import for_inference
from yolo_uav.errors import ArgumentError
from yolo_uav.files import portable_name, replacing
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.stock.yolo import StockYOLO
from yolo_uav.nn.yolo import TextYOLO
from yolo_uav.text.vocabulary import Prompts

TRACED_PX, TRIED_PX = (320, 384), (128, 64)
"""The height and width at which a graph for any size is recorded, and at which its file is tried."""


@dataclass(frozen=True)
class Exporter:
    """What Ultralytics' `on_export_*` callbacks are given."""

    args: Any
    model: Detector
    file: Path
    """The checkpoint."""


def export_model(checkpoint: Checkpoint, origin: Path, args: Any, callbacks: Callbacks) -> Path:
    """Write beside `origin`, or into the working folder if that is one of the package's files."""
    kind, source = _format(args), checkpoint.network
    side_px, prompts = _fixed_side(checkpoint, kind, args), _prompts(source, args)
    folder = origin.parent if portable_name(origin) == str(origin) else Path()
    path = folder.absolute() / f"{origin.stem}{'_int8' * (args.quantize == 8)}{kind.suffix}"
    exporter = Exporter(args, source, origin)
    for callback in callbacks.get("on_export_start", ()):
        callback(exporter)

    hardware = _hardware(kind, args)
    if checkpoint.scaling.long_side_px:  # It was trained on whole images, and is to see them whole.
        checkpoint = replace(checkpoint, scaling=checkpoint.scaling.overridden(args.imgsz, None))
    shape = f"{side_px}x{side_px} px" if side_px else "any size"
    LOGGER.info(f"Exporting {origin.name} for {kind.runtime}: {checkpoint.scaling}, as inputs of {shape}")
    calibration = calibration_inputs(checkpoint, prompts, side_px, hardware, args) if args.quantize == 8 else ()
    failure = f"{kind.runtime} cannot take this model ({{}}). Try a fixed imgsz=, or another format."
    with replacing(path) as scratch, explained(failure), warnings.catch_warnings(action="ignore"):
        network = for_inference(source, hardware)
        words = prompts.new_embeddings[: 0 if args.text_input else None]
        images = _noise(network, args.batch, side_px, TRACED_PX).to(hardware.device)
        traced = replace(trace(network, images, words, args.text_input, not side_px), calibration=calibration)
        refiner = source.refiner if isinstance(source, StockYOLO) else None
        layout = Layout(
            batch=args.batch,
            side_px=side_px,
            stride=network.stride,
            outputs=traced.outputs,
            every_cell=isinstance(network, TextYOLO | StockYOLO),
            text_input=args.text_input,
            prompts=dict(zip(prompts.names, map(list, prompts.classes), strict=True)) if args.prompts else {},
            refiner=refiner.state_dict() if args.text_input and refiner else {},
        )
        kind.write(traced, _metadata(checkpoint, layout), scratch, args)
        _try(scratch, prompts, _noise(network, 1, side_px, TRIED_PX).to(hardware.device))
    LOGGER.info(f"Saved {colorstr('bold', path)}. To use it: yolo_uav predict model={path} source=...")
    for callback in callbacks.get("on_export_end", ()):
        callback(exporter)
    return path


def _format(args: Any) -> type[ExportFile]:
    kind = format_named(args.format)
    if (args.quantize or 32) not in kind.precisions:
        others = " or ".join(name for name, other in FORMATS.items() if args.quantize in other.precisions)
        remedy = f"Use format={others}" if others else "Use 8, 16 or 32"
        raise ArgumentError(f"quantize={args.quantize} is not available for format={args.format}. {remedy}.")
    if kind is FORMATS["engine"] and (args.dynamic or args.text_input):
        raise ArgumentError("An engine takes only images, of one size. Drop dynamic= and text_input=, or use ONNX.")
    if args.batch > MAX_BATCH:
        raise ArgumentError(f"batch={args.batch} is over the limit of {MAX_BATCH} for an export. Use a smaller one.")
    return kind


def _fixed_side(checkpoint: Checkpoint, kind: type[ExportFile], args: Any) -> int | None:
    network, fixed = checkpoint.network, bool(args.imgsz) if args.dynamic is None else not args.dynamic
    if not (fixed or network.fixed_input or kind is FORMATS["engine"]):
        return None
    return round_up(args.imgsz or checkpoint.scaling.long_side_px or network.config.tile_px, network.stride)


def _prompts(network: Detector, args: Any) -> Prompts:
    if args.text_input:
        check_text_input(network)
        if network.config.naming_encoder:
            LOGGER.warning("This model finds new words by CLIP's crops, so `text` can choose only among trained ones.")
    refuse_crop_words(network, prompts := network.resolve(args.prompts))
    if not (prompts.names or args.text_input):
        raise ArgumentError("This model has no classes of its own. Give prompts=, or text_input=True.")
    return prompts


def _hardware(kind: type[ExportFile], args: Any) -> Hardware:
    """A graph is recorded in float32. As in Ultralytics, only an engine is made on a GPU unless one is named."""
    device = "cpu" if args.device is None and kind is not FORMATS["engine"] else args.device
    return Hardware.for_args(type(args)(**vars(args) | {"device": device, "amp": False, "channels_last": False}))


def _noise(network: Detector, batch: int, side_px: int | None, else_hw: tuple[int, int]) -> torch.Tensor:
    """A DETR gets more cells than it has queries, or the graph would take every cell for one."""
    least_px = 8 * getattr(network.config, "queries", 0) ** 0.5
    size_hw = [side_px or round_up(max(side, least_px), network.stride) for side in else_hw]
    return torch.rand(batch, sum(network.config.inputs.values()), *size_hw, generator=torch.Generator().manual_seed(0))


def _metadata(checkpoint: Checkpoint, layout: Layout) -> str:
    trained_on = checkpoint.trained_on or checkpoint.network.vocabulary.names
    facts = replace(checkpoint, trained_on=trained_on, train_metrics={}, training=None).facts()
    return to_json(HEADER | facts | {"layout": vars(layout)})


@torch.inference_mode()
def _try(path: Path, prompts: Prompts, images: torch.Tensor) -> None:
    network = open_export(path).network
    if prompts.names:
        network.detect(images, network.resolve(prompts.names))
