"""TorchScript. Its files are programs, so only those that do nothing but compute tensors are run."""

import io
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from yolo_uav.engine.exports.formats.base import ExportFile, Run
from yolo_uav.engine.exports.layout import KEY, STOCK_GUARD
from yolo_uav.engine.exports.tracing import Traced
from yolo_uav.errors import ArgumentError, BadFileError

CONFIG = "config.txt"
"""Where Ultralytics looks."""
RUNS_ON_LOADING = (b"__setstate__", b"torch.classes")
HARMLESS = {
    *("prim::Constant", "prim::ListConstruct", "prim::ListUnpack", "prim::NumToTensor", "prim::TupleConstruct"),
    *("prim::GetAttr", "aten::div", "aten::einsum", "aten::gelu", "aten::meshgrid", "aten::pad"),
    *("torchvision::nms", "torchvision::roi_align"),
}
"""Beside these, any of PyTorch's tensor operations that takes no text, and so no path."""


class TorchScriptFile(ExportFile):
    suffix, runtime = ".torchscript", "TorchScript"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        content = path.read_bytes()
        archive: Any = torch._C.PyTorchFileReader(io.BytesIO(content))
        self.header = json.loads(archive.get_record(f"extra/{CONFIG}")) if archive.has_record(f"extra/{CONFIG}") else {}
        self.metadata = self.header.get(KEY)
        if not self.metadata:
            return
        self.device = torch.device(self.header["device"])
        if not (self.device.type == "cpu" or torch.accelerator.is_available()):
            raise ArgumentError(f"{path} was exported for {self.device}. Export it again with device=cpu.")
        scripts = (archive.get_record(name) for name in archive.get_all_records() if name.endswith((".py", ".pkl")))
        self._refuse([word.decode() for script in scripts for word in RUNS_ON_LOADING if word in script])
        import_module("torchvision")  # It registers its operations.
        self.module = torch.jit.load(io.BytesIO(content))
        self._refuse([node.kind() for node in self.module.inlined_graph.nodes() if not _only_computes(node)])

    def _refuse(self, found: Sequence[str]) -> None:
        if found:
            raise BadFileError(f"{self.path} holds code ({found[0]}), which is not run. Export the checkpoint again.")

    @classmethod
    def write(cls, traced: Traced, metadata: str, path: Path, args: Any) -> None:
        own = {"device": str(traced.inputs["images"].device), "outputs": traced.outputs, KEY: metadata}
        with path.open("wb") as file:
            torch.jit.save(torch.jit.freeze(traced.module), file, {CONFIG: json.dumps(STOCK_GUARD | own)})

    def compile(self, outputs: Sequence[str], device: torch.device) -> Run:
        places = list(map(self.header["outputs"].index, outputs))

        def run(given: Any) -> list[torch.Tensor]:
            # The optimiser would compile anew for each size of input, and gain nothing on a frozen graph.
            with torch.jit.optimized_execution(False), torch.autocast(self.device.type, enabled=False):
                found = self.module(*(value.to(self.device) for value in given.values()))
            return [found[place] for place in places]

        return run


def _only_computes(node: torch.Node) -> bool:
    takes_text = any("str" in str(value.type()) for value in node.inputs())
    return node.kind() in HARMLESS or (node.kind().startswith("aten::") and not takes_text)
