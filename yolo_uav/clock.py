"""The clock that `time=` runs on. It stops for downloads, which would otherwise eat a first run's budget."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_stops_s: list[float] = []


def now() -> float:
    return time.monotonic() - sum(_stops_s)


@contextmanager
def stopped() -> Iterator[None]:
    began = time.monotonic()
    try:
        yield
    finally:
        _stops_s.append(time.monotonic() - began)
