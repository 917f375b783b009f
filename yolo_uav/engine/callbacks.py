"""Ultralytics' callbacks, less the ones that report to its analytics service and its Platform."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Callbacks = dict[str, list[Callable[..., None]]]
SENDERS = ("ultralytics.utils.events", "ultralytics.utils.callbacks.platform")


def run_callbacks(worker: Any, event: str) -> None:
    """For a validator or a predictor that is none of Ultralytics' own, but has its `callbacks`."""
    for callback in worker.callbacks.get(event, ()):
        callback(worker)


@contextmanager
def announcing(worker: Any, work: str) -> Iterator[None]:
    """Run the callbacks for the start and the end of some work, such as `on_val_batch`."""
    run_callbacks(worker, f"{work}_start")
    yield
    run_callbacks(worker, f"{work}_end")


def drop_analytics(callbacks: Callbacks) -> None:
    """`YOLO_OFFLINE` silences them only if it was set before Ultralytics was imported, which a user may do first."""
    for functions in callbacks.values():
        functions[:] = [f for f in functions if getattr(f, "__module__", "") not in SENDERS]
