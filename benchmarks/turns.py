"""Timing several calls in turns, so that a change in the machine's pace falls on all alike."""

import statistics
import time
from collections.abc import Callable, Mapping, Sized
from typing import Any

Run = Callable[[Any], Sized]
"""From a source to its boxes."""


def race(title: str, runs: Mapping[str, Run], source: Any, rounds: int) -> None:
    """Print each one's median after a call to warm up, its ratio to the first's, and the boxes that it found."""
    boxes = {name: len(run(source)) for name, run in runs.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.05)  # The last runtime's threads spin for a while before they sleep.
            began = time.perf_counter()
            run(source)
            times[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(seconds) * 1000 for name, seconds in times.items()}
    print(f"\n{title}, median of {rounds}")
    for name, ms in medians.items():
        print(f"  {name:<46}{ms:7.0f} ms{ms / next(iter(medians.values())):7.2f}x{boxes[name]:6} boxes", flush=True)
