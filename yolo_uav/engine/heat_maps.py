"""`visualize=True`: where each prompt responds, as in figures 6 and 7 of UAV-OVD."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

FAINTEST = 0.02
MAX_PANELS, SHEET_PX, TITLE_PX = 9, 1920, 28
MAX_OPACITY = 0.8


def heat_map(rows: NDArray[np.float32], size_wh: tuple[int, int]) -> NDArray[np.float32]:
    """Each row of (x1, y1, x2, y2, score) as a bell over its box, as high as its score. The highest counts."""
    heat = np.zeros(size_wh[::-1], np.float32)
    for x1, y1, x2, y2, score in rows.tolist():
        (xs, across), (ys, down) = _bell(x1, x2, size_wh[0]), _bell(y1, y2, size_wh[1])
        heat[ys, xs] = np.maximum(heat[ys, xs], score * np.outer(down, across))
    return heat


def _bell(low: float, high: float, limit: int) -> tuple[slice, NDArray[np.float64]]:
    centre, spread = (low + high) / 2, max((high - low) / 3, 1)
    span = slice(max(int(centre - 3 * spread), 0), min(math.ceil(centre + 3 * spread), limit))
    return span, np.exp(-0.5 * ((np.arange(span.start, span.stop) + 0.5 - centre) / spread) ** 2)


def save_heat_maps(path: Path, image: NDArray[np.uint8], rows: NDArray[np.float32], names: Mapping[int, str]) -> None:
    """A panel for each of the prompts that respond most, from rows of (x1, y1, x2, y2, score, prompt)."""
    peaks = {place: float(rows[rows[:, 5] == place, 4].max(initial=0)) for place in names}
    shown = sorted(peaks, key=lambda place: -peaks[place])[:MAX_PANELS]
    columns = math.ceil(math.sqrt(len(shown)))
    factor = min(SHEET_PX / columns, max(*image.shape[:2], SHEET_PX / 4)) / max(image.shape[:2])
    width, height = (max(round(side * factor), 1) for side in image.shape[1::-1])
    grey = cv2.cvtColor(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)[..., None]
    sheet = np.full((math.ceil(len(shown) / columns), columns, TITLE_PX + height, width + 2, 3), 255, np.uint8)
    for panel, place in zip(sheet.reshape(-1, *sheet.shape[2:]), shown, strict=False):
        heat = heat_map(rows[rows[:, 5] == place, :5] * np.array([factor] * 4 + [1], np.float32), (width, height))
        opacity = np.minimum(heat * 3, MAX_OPACITY)[..., None]
        colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
        panel[TITLE_PX:, 1:-1] = grey * (1 - opacity) + colours * opacity
        title = f"{names[place]}: {peaks[place]:.2f}"
        cv2.putText(panel, title, (4, TITLE_PX - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.65, (0, 0, 0), 1, cv2.LINE_AA)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, cv2.vconcat([cv2.hconcat(list(row)) for row in sheet]))[1].tofile(path)
