"""Using all of a machine: its cores, its fastest safe precision, and an allocator that keeps freed memory."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache
from typing import Any

import joblib
import torch
from torch import Tensor, nn
from ultralytics.utils.torch_utils import parse_device, select_device

from yolo_uav.errors import ArgumentError, one_line

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    channels_last: bool
    processes: int = 1
    """How many share the machine's cores."""

    @classmethod
    def for_args(cls, args: Any, processes: int = 1) -> "Hardware":
        """Follow Ultralytics' `device`, `amp`, `quantize` and `channels_last`."""
        if len(listed_devices(args.device)) > 1:
            raise ArgumentError(f"device={args.device}: only train uses several. Choose one device, such as device=0.")
        device = _selected(args.device)
        if isinstance(args.amp, str):
            precision = args.amp
        elif not args.amp or args.quantize == 32:
            precision = "fp32"
        elif device.type == "cuda":
            # Training needs bfloat16's range more than float16's digits; prediction the reverse.
            precision = "bf16" if args.mode == "train" and torch.cuda.is_bf16_supported(False) else "fp16"
        else:
            precision = "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
        hardware = cls(device, precision, args.channels_last is not False and device.type != "mps", processes)
        hardware.take_machine()
        return hardware

    def take_machine(self) -> None:
        if self.is_cpu:
            torch.set_num_threads(max(cores() // self.processes, 1))
            keep_freed_memory()

    def wait(self) -> None:
        """Return once the device has done what it was given."""
        if not self.is_cpu:
            torch.accelerator.synchronize(self.device)

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, DTYPES[self.precision], enabled=self.precision != "fp32")

    def place(self, network: nn.Module) -> None:
        network.to(self.device)
        if self.channels_last:
            network.to(memory_format=torch.channels_last)

    def network_input(self, images: Tensor) -> Tensor:
        """(B, height, width, 3) BGR bytes as (B, 3, height, width) RGB in [0, 1], on the device."""
        rgb = images.to(self.device, non_blocking=True).flip(-1).permute(0, 3, 1, 2).float().div_(255)
        return rgb if self.channels_last else rgb.contiguous()

    def __str__(self) -> str:
        where = f"{torch.get_num_threads()} CPU threads" if self.is_cpu else str(self.device)
        return f"{self.precision} on {where}"


def listed_devices(typed: Any) -> list[str]:
    """Each device of `device=`, in a form that it takes. Only the CPU may be listed twice."""
    kind, colon, indices = parse_device(typed).rpartition(":")
    devices = [kind + colon + index for index in indices.split(",")]
    if len(devices) > 1 and set(devices) != {"cpu"}:
        if len(set(devices)) < len(devices):
            raise ArgumentError(f"device={typed} lists a GPU twice. Give each once, such as device=0,1.")
        _selected(",".join(devices))
    return devices


def _selected(typed: Any) -> torch.device:
    try:
        return select_device("" if typed is None else typed, verbose=False)
    except ValueError as error:
        raise ArgumentError(f"{one_line(error).split('. ')[0]}. Use device=cpu, or a GPU that is there.") from None


@cache
def cores() -> int:
    """The physical cores that this process may use, within a container's quota. Ultralytics would leave one idle.

    `OMP_NUM_THREADS` overrides it, except for the 1 that Ultralytics sets there itself.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) > 1 else joblib.cpu_count(only_physical_cores=True)


@cache
def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting it in again can take a quarter of a pass."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_TOP_PAD, 64 << 20)  # The size of a thread's heaps, which are then kept too.
