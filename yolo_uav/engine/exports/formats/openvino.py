"""OpenVINO's folder, run on the CPU."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml

from yolo_uav.engine.exports.formats.base import ExportFile, Run, arrays, library
from yolo_uav.engine.exports.formats.onnx import onnx_bytes
from yolo_uav.engine.exports.layout import KEY, STOCK_GUARD
from yolo_uav.engine.exports.tracing import Traced
from yolo_uav.files import read_text

GRAPH, WEIGHTS, METADATA = "model.xml", "model.bin", f"{KEY}.json"
MAX_METADATA_BYTES = 256 << 20
SHARING = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
"""Copies that run side by side would otherwise all be tied to the first cores."""


class OpenVinoFolder(ExportFile):
    suffix, runtime, precisions, devices = "_openvino_model", "OpenVINO", (32, 16, 8), ("cpu",)

    def __init__(self, path: Path) -> None:
        super().__init__(folder := path if path.is_dir() else path.parent)
        self.metadata = read_text(folder / METADATA, MAX_METADATA_BYTES) if (folder / METADATA).exists() else None
        if self.metadata:
            self.core = library("openvino").Core()
            self.model = self.core.read_model((folder / GRAPH).read_bytes(), (folder / WEIGHTS).read_bytes())

    @classmethod
    def write(cls, traced: Traced, metadata: str, path: Path, args: Any) -> None:
        openvino = library("openvino")
        model = openvino.Core().read_model(onnx_bytes(traced, args))
        if args.quantize == 8:
            model = _in_int8(model, traced.calibration)
        path.mkdir()
        openvino.save_model(model, path / GRAPH, compress_to_fp16=args.quantize == 16)
        (path / METADATA).write_text(metadata)
        (path / "metadata.yaml").write_text(yaml.safe_dump(STOCK_GUARD))

    def compile(self, outputs: Sequence[str], device: torch.device) -> Run:
        whole = self.model.clone()
        results = [whole.output(name).get_node() for name in outputs]
        # Left to itself it takes 16 bits where the processor has them, which cannot count pixels.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        part = library("openvino").Model(results, whole.get_parameters())
        compiled = self.core.compile_model(part, "CPU", settings | SHARING)
        return lambda given: compiled(arrays(given)).to_tuple()


def _in_int8(model: Any, samples: Sequence[Any]) -> Any:
    """Only the feature maps on the way to a last convolution. Scores, boxes and attention stay in floating point."""
    nncf, nodes = library("nncf"), model.get_ordered_ops()
    nncf.set_log_level(logging.WARNING)  # It would list every node that it leaves alone.
    before_convolution: set[str] = set()
    for node in reversed(nodes):
        if node.get_type_name().endswith("Convolution") or node.get_friendly_name() in before_convolution:
            before_convolution |= {source.get_node().get_friendly_name() for source in node.input_values()}
    floating = [
        node.get_friendly_name()
        for node in nodes
        if node.get_type_name() not in ("Constant", "Parameter", "Result")
        and (node.get_friendly_name() not in before_convolution or node.get_output_partial_shape(0).rank != 4)
    ]
    return nncf.quantize(
        model,
        nncf.Dataset(samples, lambda inputs: arrays(inputs())),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(samples),
        ignored_scope=nncf.IgnoredScope(names=floating, types=["MatMul", "Softmax"], validate=False),
    )
