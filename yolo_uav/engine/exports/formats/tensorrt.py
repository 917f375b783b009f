"""TensorRT, built and run by Ultralytics' code."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from ultralytics.nn.backends import TensorRTBackend

from yolo_uav.engine.exports.formats.base import ExportFile, Run
from yolo_uav.engine.exports.formats.onnx import onnx_bytes
from yolo_uav.engine.exports.layout import KEY, STOCK_GUARD
from yolo_uav.engine.exports.tracing import Traced
from yolo_uav.errors import ArgumentError, YOLOUAVError


class _Backend(TensorRTBackend):
    def apply_metadata(self, metadata: Any) -> None:
        """It would stop at `STOCK_GUARD`."""


class EngineFile(ExportFile):
    suffix, runtime, precisions, devices = ".engine", "TensorRT", (32, 16), ("cuda",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.metadata = _Backend.engine_header(path)[1].get(KEY)
        self.backends: dict[torch.device, _Backend] = {}

    @classmethod
    def write(cls, traced: Traced, metadata: str, path: Path, args: Any) -> None:
        from ultralytics.utils.export.engine import onnx2engine

        images = traced.inputs["images"]
        _check_machine(images.device, args.quantize == 16)
        (graph := path.with_suffix(".onnx")).write_bytes(onnx_bytes(traced, args))
        header = STOCK_GUARD | {KEY: metadata}
        with torch.cuda.device(images.device):
            onnx2engine(str(graph), path, args.workspace, args.quantize, shape=tuple(images.shape), metadata=header)

    def compile(self, outputs: Sequence[str], device: torch.device) -> Run:
        if device not in self.backends:
            _check_machine(device)
            if _Backend.engine_header(self.path)[1].get(KEY) != self.metadata:
                raise ArgumentError(f"{self.path} has been replaced since it was opened. Open it again.")
            self.backends[device] = _Backend(self.path, device)
        backend = self.backends[device]
        places = list(map(sorted(backend.output_names).index, outputs))

        def run(given: Any) -> list[torch.Tensor]:
            with self._lock:  # All runs share the backend, and the next one writes over its outputs.
                found = backend(given["images"].contiguous())
                return [found[place].clone() for place in places]

        return run


def _check_machine(device: torch.device, builds_in_half: bool = False) -> None:
    """Ultralytics would install what is missing."""
    if device.type != "cuda":
        raise ArgumentError(
            "TensorRT needs an NVIDIA GPU. Give device=0 on the machine that is to run it, or use ONNX."
        )
    if not find_spec("tensorrt"):
        raise YOLOUAVError("An engine needs TensorRT. Run: pip install tensorrt")
    import tensorrt

    if builds_in_half and int(tensorrt.__version__.split(".")[0]) >= 11 and not find_spec("modelopt"):
        raise YOLOUAVError('From TensorRT 11 on, half=True needs ModelOpt. Run: pip install "nvidia-modelopt[onnx]"')
