"""A net of roads: those that run east may wind, and those that run north are straight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from yolo_uav.synth.scenes.grounds import Ground
from yolo_uav.synth.scenes.meshes import Mesh, Paint, any_paint, paint

LANE_M, SHOULDER_M, PAVEMENT_M = 3.5, 0.6, 2.6
FAR_M = 2500
"""Roads run on to the horizon."""
Line = NDArray[np.float64]


@dataclass(frozen=True)
class Road:
    eastward: bool
    across_m: float
    """Where it crosses the other axis."""
    lanes: int
    bend_m: float = 0.0
    wave_m: float = 100.0

    @property
    def median_m(self) -> float:
        return 1.2 * (self.lanes > 2)

    @property
    def half_m(self) -> float:
        return self.median_m + self.lanes * LANE_M + SHOULDER_M

    def at(self, along_m: ArrayLike, left_m: float = 0.0) -> tuple[Line, Line]:
        """Points (..., 2) beside the middle of the road, and its heading there."""
        along = np.asarray(along_m, float)
        slope = np.arctan(self.bend_m / self.wave_m * np.cos(along / self.wave_m))
        x, y = along - left_m * np.sin(slope), self.bend_m * np.sin(along / self.wave_m) + left_m * np.cos(slope)
        if self.eastward:
            return np.stack([x, y + self.across_m], -1), slope
        return np.stack([self.across_m - y, x], -1), slope + math.pi / 2

    def clear_of(self, roads: Sequence["Road"], along_m: ArrayLike) -> Line:
        """How far each place is from the nearest road that crosses this one."""
        points = self.at(along_m)[0]
        gaps = [np.full(points.shape[:-1], np.inf)]
        for other in (road for road in roads if road.eastward != self.eastward):
            beside = other.at(points[..., 0 if other.eastward else 1])[0]
            gaps.append(np.linalg.norm(points - beside, axis=-1) - other.half_m)
        return np.asarray(np.min(gaps, axis=0))


def plan_roads(rng: Generator, ground: Ground, half_m: float) -> list[Road]:
    count = int(half_m / ground.road_every_m)
    bend_m, wave_m = (0 if ground.streets else rng.uniform(6, 22)), rng.uniform(60, 110) * ground.lanes
    roads = []
    for step in range(-count, count + 1):
        east, north = (step + rng.uniform(-0.15, 0.15, 2)) * ground.road_every_m
        roads.append(Road(True, east, ground.lanes if step == 0 else 1, bend_m, wave_m))
        if ground.lanes < 3 and (ground.streets or step % 2 == 0):
            roads.append(Road(False, north + ground.road_every_m / 3, 1))
    return roads


def pave(rng: Generator, ground: Ground, roads: Sequence[Road], half_m: float, asphalt: Paint) -> Mesh:
    """Surfaces lie in layers a few millimetres apart, so that no two coincide."""
    mesh, white, whole = Mesh(), paint("dcdcd6"), np.arange(-FAR_M, FAR_M, 8.0)
    verge = any_paint(rng, "dfe3e8" if ground.snow else "a8a49b b0a595" if ground.streets else "8f8672")
    middle = white if rng.random() < 0.5 else paint("d6b030")
    fine = np.arange(-2 * half_m, 2 * half_m, 1.5)

    def strip(road: Road, starts: Line, length: float, left: float, width: float, z: float, colour: ArrayLike) -> None:
        corners = [
            road.at(starts + a, left + b * width / 2)[0] for a, b in ((0, -1), (length, -1), (length, 1), (0, 1))
        ]
        height = z + 0.002 * road.eastward
        mesh.quads(np.pad(np.stack(corners, 1), ((0, 0), (0, 0), (0, 1)), constant_values=height), colour)

    for road in roads:
        strip(road, whole, 8, 0, 2 * (road.half_m + (PAVEMENT_M if ground.streets else 0.7)), 0.005, verge)
        strip(road, whole, 8, 0, 2 * road.half_m, 0.02, asphalt)
        clear = road.clear_of(roads, fine + 0.75)
        open_road = fine[clear > (5 if ground.streets else 1)]
        for side in (-1, 1):
            for lane in range(road.lanes):
                centre = side * (road.median_m + (lane + 0.5) * LANE_M)
                for wheel in (-0.8, 0.8):
                    strip(road, open_road, 1.5, centre + wheel, 0.6, 0.025, asphalt.times(0.9))
                if lane:
                    dashes = open_road[open_road % 9 < 3]
                    strip(road, dashes, 1.5, centre - side * LANE_M / 2, 0.15, 0.03, white)
            if not ground.dirt_roads:
                strip(road, open_road, 1.5, side * (road.half_m - SHOULDER_M), 0.14, 0.03, white)
            if ground.streets:
                strip(road, fine[clear > 0.7], 1.5, side * road.half_m, 0.25, 0.035, verge.times(1.35))
        if road.median_m:
            strip(road, whole, 8, 0, 1.6 * road.median_m, 0.04, paint("5c6b3c"))
        elif not ground.dirt_roads:
            strip(road, open_road[(open_road % 9 < 4.5) | (road.lanes > 1)], 1.5, 0, 0.16, 0.03, middle)
        if ground.streets:
            for left in np.arange(0.9 - road.half_m, road.half_m - 0.6, 1.0):
                strip(road, fine[(clear > 1) & (clear <= 4)], 1.5, left, 0.5, 0.03, white)
    return mesh
