"""Several passes of a network side by side, each on its own cores.

Threads that share one pass wait for each other after every layer, and hand maps from cache to cache.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

MOST_LANES = 4
"""Each holds a pass's maps, and takes its turn at Python's lock."""


def lane_count() -> int:
    threads = torch.get_num_threads()
    return max(count for count in range(1, MOST_LANES + 1) if threads % count == 0)


def in_lanes(work: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """`work` on each of `jobs`, which take equally long. Those that would leave a lane empty get all cores in turn."""
    lanes, threads, inferring = lane_count(), torch.get_num_threads(), torch.is_inference_mode_enabled()
    if lanes == 1 or not (shared := len(jobs) - len(jobs) % lanes):
        return list(map(work, jobs))

    def in_lane(job: Any) -> Any:
        if torch.get_num_threads() != threads // lanes:  # OpenMP keeps a count for each calling thread.
            torch.set_num_threads(threads // lanes)
        with torch.inference_mode(inferring):
            return work(job)

    try:
        done = list(_pool(lanes).map(in_lane, jobs[:shared]))
    finally:
        torch.set_num_threads(threads)  # The last count that was set is also the one that new threads start with.
    return done + list(map(work, jobs[shared:]))


@cache
def _pool(lanes: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(lanes, "yolo_uav-lane")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
