"""Anchors that suit a dataset's boxes (the open-set paper, section 3.3)."""

import math

import numpy as np
from numpy.typing import NDArray

SPAN_PERCENTILES = (5, 95)
SIZE_STEP, RATIO_STEP, MOST_SIZES, MOST_RATIOS = 2.0, 2.5, 5, 3
"""One anchor serves the boxes within a step."""


def fit_anchors(sides_wh: NDArray[np.float32], kind: str) -> dict[str, list[float]]:
    """`square` is the paper's: one, with the boxes' mean side. `auto` covers nine tenths of their sizes and shapes."""
    if kind == "square":
        return {"sizes": [round(float(sides_wh.mean()), 1)], "ratios": [1.0]}
    width, height = np.log(sides_wh).T
    return {
        "sizes": _covering((width + height) / 2, SIZE_STEP, MOST_SIZES),
        "ratios": _covering(height - width, RATIO_STEP, MOST_RATIOS),
    }


def _covering(logs: NDArray[np.float32], step: float, most: int) -> list[float]:
    low, high = np.percentile(logs, SPAN_PERCENTILES)
    count = min(max(math.ceil((high - low) / math.log(step)), 1), most)
    return [float(f"{math.exp(low + (high - low) * (n + 0.5) / count):.3g}") for n in range(count)]
