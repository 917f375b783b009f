"""What the formats share."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from yolo_uav.engine.exports.tracing import Traced
from yolo_uav.errors import YOLOUAVError, one_line, require

Run = Callable[[Mapping[str, Tensor]], Sequence[Any]]
"""From inputs by name to the outputs that it was compiled for, as arrays or tensors."""


class ExportFile(ABC):
    """An export, read into memory so that a later one of the same name does not change it."""

    suffix: ClassVar[str]
    runtime: ClassVar[str]
    precisions: ClassVar[tuple[int, ...]] = (32,)
    """The values of `quantize` that it takes."""
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")
    """The kinds of device that it runs on."""
    metadata: str | None
    """The JSON that was written with it; None in any other program's file."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock()
        self._idle: defaultdict[tuple[Any, ...], list[Run]] = defaultdict(list)

    @classmethod
    @abstractmethod
    def write(cls, traced: Traced, metadata: str, path: Path, args: Any) -> None:
        """`path` is in a scratch folder, which may take other files too."""

    @abstractmethod
    def compile(self, outputs: Sequence[str], device: torch.device) -> Run:
        """Where the runtime allows, what only the other outputs need is left out."""

    def run(self, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> list[Tensor]:
        """Threads that call at once each get a compiled copy of their own."""
        device = inputs["images"].device
        with explained(f"{self.runtime} cannot run {self.path} ({{}}). Export it again."):
            with self._lock:
                idle = self._idle[device, torch.get_num_threads(), *outputs]
                compiled = idle.pop() if idle else self.compile(outputs, device)
            found = [torch.as_tensor(output, device=device) for output in compiled(inputs)]
        idle.append(compiled)
        return found

    def __deepcopy__(self, memo: Any) -> Self:
        """A `Runtime` copies its network in order to change the weights, and these never change."""
        return self


def library(name: str) -> Any:
    return require(name, "export", "An export of this format")


@contextmanager
def explained(message: str, kind: type[YOLOUAVError] = YOLOUAVError) -> Iterator[None]:
    """Each converter and runtime has errors of its own. `message` gets one in place of its last {}."""
    try:
        yield
    except (YOLOUAVError, OSError):
        raise
    except Exception as error:
        start, _, end = message.rpartition("{}")
        raise kind(start + one_line(error)[:300] + end) from error


def arrays(inputs: Mapping[str, Tensor]) -> dict[str, Any]:
    return {name: value.cpu().contiguous().numpy() for name, value in inputs.items()}
