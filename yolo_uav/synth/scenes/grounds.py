"""The kinds of ground: what stands on each, and the texture that covers it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from yolo_uav.synth.scenes.meshes import Mesh, any_paint, paint
from yolo_uav.synth.scenes.scenery import (
    block,
    broadleaf,
    bush,
    conifer,
    containers,
    heap,
    house,
    palm,
    rock,
    shed,
    silo,
    tower,
)

Builders = tuple[Callable[[Generator, bool], Mesh], ...]
TEXTURE_PX = 1536
GRASS, DRY_GRASS, SOIL, PAVING = "5c7038 66753d 52683a", "8c8a52 7f7f4a", "85704f 74614a", "96938c 8a8883"
CROPS = "566e38 687c42 a8975c b3a473 75614a 867154 4a6236 94944e"


@dataclass(frozen=True)
class Ground:
    covers: tuple[str, str, str]
    """Colours for most of it, for broad patches and for small ones."""
    buildings: Builders
    built: float
    """Attempts to build, to a hectare."""
    plants: Builders
    planted: float
    road_every_m: float = 120
    lanes: int = 1
    """Each way, on the main road."""
    streets: bool = False
    """Straight roads with pavements, crossings and lamps."""
    dirt_roads: bool = False
    yards: tuple[str, ...] = ("car", "lorry", "plant")
    leaves: str = "4a6a2c 3f5f2a 587432 35522a"
    fields: bool = False
    ponds: int = 0
    snow: bool = False


_CAR_PARKS, _DEPOTS = ("car", "car", "lorry", "plant"), ("lorry", "car", "plant", "lorry")
GROUNDS = {
    "town": Ground((GRASS, PAVING, DRY_GRASS), (block, house), 150, (broadleaf, bush), 60, 80, streets=True),
    "farmland": Ground((GRASS, DRY_GRASS, SOIL), (house, shed, silo), 0.6, (broadleaf, bush), 9, 170, fields=True),
    "highway": Ground((GRASS, DRY_GRASS, SOIL), (shed, house), 0.6, (broadleaf, conifer, bush), 45, 210, lanes=3),
    "desert": Ground(
        ("c9ab7c d2b78a", "b8946a", "a58a68"), (block, silo), 0.3, (bush, rock, rock, palm), 22, leaves="6f7345 7d7a4a"
    ),
    "park": Ground((GRASS, "4d6b33", DRY_GRASS), (house,), 0.5, (broadleaf, bush), 60, 130, streets=True, ponds=5),
    "snow": Ground(
        ("e6eaef", "d3dae3", "a8a9a8"),
        (house, house, shed),
        4,
        (conifer, conifer, rock),
        40,
        leaves="2f4632",
        snow=True,
    ),
    "city": Ground(
        (PAVING, "7d7c7a", GRASS), (tower, block), 160, (broadleaf,), 25, 90, lanes=2, streets=True, yards=_CAR_PARKS
    ),
    "forest": Ground(("4a5a30", "5d5238", GRASS), (house,), 0.3, (conifer, conifer, broadleaf), 260, 150, ponds=2),
    "industrial estate": Ground(
        (PAVING, "77746e", DRY_GRASS), (shed, shed, silo, containers), 60, (bush,), 10, 110, streets=True, yards=_DEPOTS
    ),
    "suburb": Ground((GRASS, DRY_GRASS, PAVING), (house,), 90, (broadleaf, bush, conifer), 70, 70, streets=True),
    "quarry": Ground(
        ("a39278 9c9488", SOIL, "b9b0a0"),
        (heap, heap, heap, shed, containers),
        9,
        (rock, rock, bush),
        25,
        dirt_roads=True,
        yards=("plant", "lorry", "plant", "car"),
    ),
    "autumn village": Ground(
        (DRY_GRASS, "8a7440", GRASS),
        (house, house, shed),
        7,
        (broadleaf, broadleaf, bush),
        55,
        100,
        leaves="a8742a b5942e 8f4a22 6f7430",
        ponds=1,
    ),
}


def noise(rng: Generator, side_px: int, finest: int, coarsest: int, roughness: float = 0.6) -> NDArray[np.float32]:
    """Fractal noise of unit spread that tiles, with features from `coarsest` to `finest` to a side."""
    total, cells, weight = np.zeros((coarsest, coarsest), np.float32), coarsest, 1.0
    while True:
        total += weight * rng.standard_normal(total.shape, np.float32)
        if cells >= finest:
            break
        cells, weight = cells * 2, weight * roughness
        total = np.asarray(cv2.pyrUp(np.pad(total, 2, "wrap")), np.float32)[4:-4, 4:-4]
    return np.asarray(cv2.resize(total / total.std(), (side_px, side_px)))


class Terrain:
    """The ground's linear colours, over a square of `half_m` each way. Rows run north, and columns east."""

    def __init__(self, rng: Generator, ground: Ground, half_m: float) -> None:
        self.half_m, self.texel_m = half_m, 2 * half_m / TEXTURE_PX
        self.colours = np.full((TEXTURE_PX, TEXTURE_PX, 3), any_paint(rng, ground.covers[0])[:3], np.float32)
        for cover, coarsest, threshold in zip(ground.covers[1:], (6, 24), (0.1, 0.9), strict=True):
            self._blend((noise(rng, TEXTURE_PX, 768, coarsest, 0.68) - threshold) * 1.4, any_paint(rng, cover)[:3])
        if ground.fields:
            self._sow(rng)
        self._mottle = 1 + 0.09 * noise(rng, TEXTURE_PX, TEXTURE_PX, 12, 0.9)

    def _blend(self, share: NDArray[np.float32], colour: tuple[float, ...]) -> None:
        share = share.clip(0, 1)
        self.colours = np.asarray(cv2.blendLinear(self.colours, np.full_like(self.colours, colour), 1 - share, share))

    def _sow(self, rng: Generator) -> None:
        edges = [np.cumsum(rng.uniform(35, 110, 60) / self.texel_m).astype(int) - 30 for _ in range(2)]
        for top, bottom in zip([0, *edges[0]], edges[0], strict=False):
            for left, right in zip([0, *edges[1]], edges[1], strict=False):
                field = self.colours[top + 4 : bottom - 4, left + 4 : right - 4]
                field = field.swapaxes(0, 1) if rng.random() < 0.5 else field
                furrows = np.sin(np.arange(field.shape[1]) * self.texel_m * math.tau / rng.uniform(1.6, 4))
                field[:] = 0.2 * field + np.outer(0.8 + 0.17 * furrows, any_paint(rng, CROPS)[:3])

    def cover(self, outline_m: NDArray[np.float64], srgb: str, width_m: float = 0.0) -> None:
        """Fill an outline (N, 2), or with `width_m` draw along it."""
        points, colour = [((outline_m + self.half_m) / self.texel_m).astype(np.int32)], paint(srgb)[:3]
        if width_m:
            cv2.polylines(self.colours, points, False, colour, max(round(width_m / self.texel_m), 1))
        else:
            cv2.fillPoly(self.colours, points, colour)

    def finished(self) -> NDArray[np.float32]:
        return np.asarray(cv2.GaussianBlur(self.colours, (3, 3), 0) * self._mottle[..., None])
