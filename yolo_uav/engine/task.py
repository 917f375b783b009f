"""What the training loop asks of a task, and what it offers every task."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import psutil
from torch import Tensor, nn
from torch.utils.data import default_collate

from yolo_uav.data.crops import CACHE_BYTES
from yolo_uav.engine.budget import ValidationPlan
from yolo_uav.engine.checkpoint import halved
from yolo_uav.engine.distributed import Team
from yolo_uav.engine.hardware import Hardware
from yolo_uav.errors import ArgumentError

Batch = dict[str, Any]
Network = TypeVar("Network", bound=nn.Module)


def as_saved(network: Network) -> Network:
    """A copy with its weights rounded as in `best.pt`, so that an epoch's scores are those of `val` on that file."""
    rounded = deepcopy(network)
    rounded.load_state_dict(halved(network.state_dict()))
    return rounded


class Task(ABC):
    """Among several processes, only the first validates, saves, plots and closes; the other hooks run in all."""

    metric_names: Sequence[str]
    """The keys that `_validate` returns, without "fitness"."""
    closing_s = 10
    """Kept back from `time=` for the last saves and the plots."""
    args: Any
    team: Team
    resumed: dict[str, Any] | None

    # What a task must give.

    @abstractmethod
    def _prepare(self) -> nn.Module:
        """Read the data, and return the network with its first weights. Bad input shows here, before any folder."""

    @abstractmethod
    def _training_set(self) -> Any:
        """Has an epoch's length, and gives an example for each `_key`, which alone decides it, shuffling included."""

    @abstractmethod
    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The total and its named terms. It runs under autocast, with `self.model` in training mode."""

    @abstractmethod
    def _validate(self, network: Any) -> dict[str, float]:
        """Score the averaged weights, leaving them as they are. The highest "fitness" makes `best.pt`."""

    @abstractmethod
    def _save(self, network: Any, training: dict[str, Any] | None, *paths: Path) -> None:
        """Write a checkpoint of the averaged weights, with `vars(self.args)` and `self.metrics`."""

    @abstractmethod
    def _close(self) -> None:
        """Report on `self.best`."""

    # What a task may change.

    def _key(self, epoch: int, number: int, place: int, mosaic: bool) -> Any:
        """For an epoch's example `number`, which will stand at `place` in its batch."""
        return epoch, number

    @staticmethod
    def _collate(examples: Any) -> Batch:
        return default_collate(examples)

    def _set_up_validation(self, args: Any, hardware: Hardware) -> ValidationPlan[Any]:
        """`args` are a copy of the run's, for mode `val`."""
        return ValidationPlan([])

    def _time_validation(self) -> tuple[float, float]:
        """An image's seconds in an epoch's pass, and in the report's if that has new words to find, else 0."""
        return 0.0, 0.0

    def _default_freeze(self, planned_steps: int) -> int:
        return 0

    def _freeze(self, freeze: int | list[int]) -> str:
        """Follow `freeze=`, undoing any earlier call, and return what to add to the log's line on the plan."""
        return ""

    def _gentle_weights(self) -> Collection[str]:
        """The names of pretrained parameters, which learn at a tenth of the rate."""
        return ()

    def _table_weights(self) -> Collection[str]:
        """The names of matrices with a row for each class or word, which Muon leaves to AdamW."""
        return ()

    def _columns(self, batch: Batch) -> dict[str, Any]:
        """Numbers for the progress bar, after the losses."""
        return {}

    def _plot_data(self) -> None:  # noqa: B027
        """Before a new run's first step."""

    def _plot_batch(self, batch: Batch, path: Path) -> None:  # noqa: B027
        """For a run's first few batches."""

    # What a task may use.

    @property
    def cache_bytes(self) -> int:
        """For the decoded images of each copy of the training set that shares this machine's memory."""
        all_bytes = psutil.virtual_memory().available // 2 if self.args.cache else CACHE_BYTES
        return int(max(all_bytes // (max(self.args.workers, 1) * self.team.local_size), CACHE_BYTES // 3))

    def _settle_flips(self, nadir: bool) -> None:
        """What is seen from straight above has no up."""
        if self.args.flipud is None:
            self.args.flipud = 0.5 if nadir else 0.0

    def _check_resumed_classes(self, same: bool) -> None:
        if self.resumed and not same:
            raise ArgumentError(f"The classes of {self.args.data} have changed since this run began. Start a new run.")
