"""The file formats, each with its runtime."""

from yolo_uav.engine.exports.formats.base import ExportFile
from yolo_uav.engine.exports.formats.onnx import OnnxFile
from yolo_uav.engine.exports.formats.openvino import OpenVinoFolder
from yolo_uav.engine.exports.formats.tensorrt import EngineFile
from yolo_uav.engine.exports.formats.torchscript import TorchScriptFile
from yolo_uav.errors import ArgumentError, suggest

FORMATS: dict[str, type[ExportFile]] = {
    "onnx": OnnxFile,
    "openvino": OpenVinoFolder,
    "torchscript": TorchScriptFile,
    "engine": EngineFile,
}
ALIASES = {"tensorrt": "engine", "trt": "engine"}


def format_named(typed: str) -> type[ExportFile]:
    name = str(typed).lower()
    if not (kind := FORMATS.get(ALIASES.get(name, name))):
        hint = suggest(name, FORMATS) or f" Use {', '.join(FORMATS)}."
        raise ArgumentError(f"format={typed} is not one that yolo_uav exports to.{hint}")
    return kind
