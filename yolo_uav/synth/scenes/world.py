"""One scene: roads, yards, buildings, plants and vehicles, laid out so that none stands in another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from yolo_uav.synth.scenes import scenery
from yolo_uav.synth.scenes.grounds import Builders, Ground, Terrain
from yolo_uav.synth.scenes.meshes import Mesh, Paint, Point, any_paint, both, paint, pick, turned
from yolo_uav.synth.scenes.roads import LANE_M, PAVEMENT_M, Road, pave, plan_roads
from yolo_uav.synth.scenes.vehicle_parts import Vehicle

SHAPES_PER_CLASS = 4
BAY_M = {"car": (5.9, 2.75), "lorry": (17.5, 4.3)}
MAX_PLANTS = 6000
SCENERY_REACH = 1.7
"""Buildings and plants go on this many times as far as vehicles do."""


class Imported(NamedTuple):
    """A user's model, which Blender holds."""

    path: Path
    size_m: Point


@dataclass(frozen=True)
class Thing:
    """A placed mesh."""

    shape: int
    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    colour: tuple[float, ...] = (1.0, 1.0, 1.0)
    scale: float = 1.0
    class_id: int | None = None
    lane: tuple[Road, float, float, float] | None = None
    """For traffic: its road, how far along and to the left it starts, and its speed, which is negative westward."""

    def pose(self, time_s: float) -> Point:
        """Its x, y and heading."""
        if self.lane is None:
            return self.x, self.y, self.heading
        road, along_m, left_m, speed = self.lane
        (x, y), heading = road.at(along_m + speed * time_s, left_m)
        return float(x), float(y), float(heading) + math.pi * (left_m > 0)


class World:
    """Vehicles keep within `half_m` of the middle. Traffic is laid out far enough back to last for `duration_s`."""

    def __init__(
        self,
        rng: Generator,
        ground: Ground,
        classes: Mapping[str, Vehicle | list[Imported]],
        half_m: float,
        crowding: float,
        duration_s: float,
    ) -> None:
        self.rng, self.ground, self.half_m, self.crowding = rng, ground, half_m, crowding
        self.reach_m = half_m * SCENERY_REACH
        self.shapes: list[Mesh | Imported] = []
        self.sizes_m: list[Point] = []
        self.things: list[Thing] = []
        self.lamps_m: list[tuple[float, float]] = []
        self.terrain = Terrain(rng, ground, self.reach_m)
        # A cell a metre: 0 where the ground is free, else the height of what is there.
        self._heights = np.zeros((2 * math.ceil(self.reach_m),) * 2, np.float32)
        self._classes = list(classes.values())
        self._fleet = [self._shapes_of(kind) for kind in self._classes]
        self._asphalt = any_paint(rng, "9a8566" if ground.dirt_roads else "58595b 4b4c4f 666665 72716e")

        self.roads = plan_roads(rng, ground, self.reach_m)
        self._lay_roads()
        for road in self.roads:
            self._drive(road, duration_s)
        for number in range(round(half_m**2 / 5000 * crowding**0.5) + len(ground.yards)):
            self._yard(ground.yards[number % len(ground.yards)])
        for _ in range(ground.ponds):
            self._pond()
        self._scatter_vehicles()
        self._build()
        self._plant()

    @property
    def vehicles(self) -> list[Thing]:
        return [thing for thing in self.things if thing.class_id is not None]

    def height_at(self, points_m: NDArray[np.float64]) -> NDArray[np.float32]:
        """Of the buildings and plants at points (..., 2)."""
        return np.asarray(self._heights[self._cells(points_m)])

    def _cells(self, points_m: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        cells = (points_m + len(self._heights) / 2).astype(np.int64).clip(0, len(self._heights) - 1)
        return cells[..., 1], cells[..., 0]

    def _claim(self, x: float, y: float, heading: float, size_m: Point, margin_m: float = 1.0) -> bool:
        """Take a rectangle of the ground if all of it is free."""
        steps = [np.linspace(*both(side + 2 * margin_m), math.ceil(1.5 * (side + 2 * margin_m)) + 1) for side in size_m]
        cells = self._cells(turned(np.stack(np.meshgrid(*steps[:2]), -1), x, y, heading))
        if self._heights[cells].any():
            return False
        self._heights[cells] = size_m[2]
        return True

    def _shape(self, shape: Mesh | Imported) -> int:
        self.shapes.append(shape)
        self.sizes_m.append(shape.size_m)
        return len(self.shapes) - 1

    def _shapes_of(self, kind: Vehicle | list[Imported]) -> list[int]:
        shapes = [kind.build(self.rng) for _ in range(SHAPES_PER_CLASS)] if isinstance(kind, Vehicle) else kind
        return [self._shape(shape) for shape in shapes]

    def _variants(self, builders: Builders) -> list[int]:
        return [self._shape(build(self.rng, self.ground.snow)) for build in builders for _ in range(4)]

    def _vehicle(self, roles: Mapping[str, float]) -> tuple[int, int, tuple[float, ...]] | None:
        """A class, a shape and a colour, if any class has one of the weighted `roles`."""
        weights = np.array([isinstance(k, Vehicle) and roles.get(k.role, 0) * k.weight for k in self._classes], float)
        if not weights.any():
            return None
        class_id = int(self.rng.choice(len(weights), p=weights / weights.sum()))
        kind = self._classes[class_id]
        assert isinstance(kind, Vehicle)
        return class_id, pick(self.rng, self._fleet[class_id]), any_paint(self.rng, kind.colours)[:3]

    def _lay_roads(self) -> None:
        floor, lamp = Mesh(), self._shape(scenery.street_lamp())
        # In pieces, since float32 cannot tell a road from one huge triangle just under it.
        edges = np.sinh(np.linspace(-5.3, 5.3, 41)) * 60
        for x, y in product(pairwise(edges), repeat=2):
            floor.patch(x, y, 0, Paint(1, 1, 1, terrain=1))
        paving = pave(self.rng, self.ground, self.roads, self.reach_m, self._asphalt)
        self.things += [Thing(self._shape(floor)), Thing(self._shape(paving))]
        for road in self.roads:
            line = road.at(np.arange(-self.reach_m, self.reach_m + 8, 8))[0] + len(self._heights) / 2
            width = 2 * (road.half_m + (PAVEMENT_M if self.ground.streets else 1))
            cv2.polylines(self._heights, [line.astype(np.int32)], False, (0.1,), round(width))
            if self.ground.streets or road.median_m:
                spots = np.arange(-self.reach_m, self.reach_m, 24.0)
                for number, along in enumerate(spots[road.clear_of(self.roads, spots) > 3]):
                    side = 1 if number % 2 else -1
                    (x, y), heading = road.at(along, side * (road.half_m + 0.6))
                    self.things.append(Thing(lamp, x, y, float(heading) - side * math.pi / 2))
                    self.lamps_m.append(tuple(road.at(along, side * (road.half_m - scenery.LAMP_REACH_M))[0]))
        hill, colour = self._shape(scenery.hill(self.rng)), any_paint(self.rng, self.ground.covers[1]).times(0.7)[:3]
        for angle, far_m, radius_m in self.rng.uniform((0, 2200, 350), (math.tau, 3500, 900), (28, 3)):
            self.things.append(Thing(hill, far_m * math.cos(angle), far_m * math.sin(angle), angle, colour, radius_m))

    def _drive(self, road: Road, duration_s: float) -> None:
        """Each lane keeps one speed, and northward roads wait at their junctions, so nothing collides."""
        if abs(road.across_m) > self.half_m:
            return
        for side, lane in ((side, lane) for side in (-1, 1) for lane in range(road.lanes)):
            pace = self.rng.uniform(5, 13) * (2.2 if road.median_m else 1) * road.eastward
            left_m, run_up_m = side * (road.median_m + (lane + 0.5) * LANE_M), pace * duration_s
            mean_gap_m = pick(self.rng, [8, 25, 45, 70]) / self.crowding
            along, end = -self.half_m - run_up_m * (side < 0), self.half_m + run_up_m * (side > 0)
            while found := self._vehicle({"car": 1, "lorry": 0.4}):
                class_id, shape, colour = found
                half_length = self.sizes_m[shape][0] / 2
                along += 1.5 + self.rng.exponential(mean_gap_m) + half_length
                if along > end:
                    break
                if road.eastward or road.clear_of(self.roads, along) > half_length + 4:
                    place = road, along, left_m + self.rng.uniform(-0.2, 0.2), -side * pace
                    self.things.append(Thing(shape, colour=colour, class_id=class_id, lane=place))
                along += half_length

    def _roadside(self, size_m: Point, within_m: float, setback_m: float) -> Point | None:
        """Claim a plot that faces a road, and return its pose."""
        road = pick(self.rng, [road for road in self.roads if abs(road.across_m) < within_m])
        left_m = pick(self.rng, [-1, 1]) * (road.half_m + PAVEMENT_M + setback_m + size_m[1] / 2)
        (x, y), heading = road.at(self.rng.uniform(-within_m, within_m), left_m)
        return (x, y, float(heading)) if self._claim(x, y, float(heading), size_m) else None

    def _yard(self, role: str) -> None:
        """A car park or a depot of two rows of bays, or a building site."""
        deep, wide = BAY_M.get(role, (14, 4))
        bays, aisle = int(self.rng.integers(6, 14)), 6.5
        size_m = bays * wide + 2, 2 * deep + aisle, 0.1
        pose = next(filter(None, (self._roadside(size_m, self.half_m * 0.8, 3) for _ in range(12))), None)
        if pose is None or (role == "car" and not self._vehicle({role: 1})):
            return
        self.lamps_m.append(pose[:2])
        if role == "plant":
            self._site(pose, size_m)
            return
        lot, full = Mesh(), self.rng.uniform(0.35, 0.9) * self.crowding**0.5
        lot.patch(both(size_m[0]), both(size_m[1]), 0.012, self._asphalt.times(self.rng.uniform(0.9, 1.5)))
        for side, bay in ((side, bay) for side in (-1, 1) for bay in range(bays + 1)):
            x, y = (bay - bays / 2) * wide, side * (aisle + deep) / 2
            lot.patch((x - 0.06, x + 0.06), (y - deep / 2 + 0.3, y + deep / 2 - 0.3), 0.02, paint("d0d0ca"))
            if bay < bays and self.rng.random() < full and (found := self._vehicle({role: 1})):
                spot = turned((x + wide / 2 + self.rng.uniform(-0.1, 0.1), y + self.rng.uniform(-0.3, 0.3)), *pose)
                heading = pose[2] + pick(self.rng, [-1, 1]) * math.pi / 2 + self.rng.uniform(-0.02, 0.02)
                self.things.append(Thing(found[1], spot[0], spot[1], heading, found[2], class_id=found[0]))
        self.things.append(Thing(self._shape(lot), *pose))

    def _site(self, pose: Point, size_m: Point) -> None:
        """Churned earth, with machines at any angle."""
        half = np.array(size_m[:2]) / 2
        around = np.linspace(0, math.tau, 40)[:, None] + (0, -math.pi / 2)
        outline = (np.cos(around) * 1.3).clip(-1, 1) * half * self.rng.uniform(0.95, 1.1, (40, 1))
        self.terrain.cover(turned(outline, *pose), "c4c2bd" if self.ground.snow else "94805f")
        for start, middle, end in self.rng.uniform(-half, half, (7, 3, 2)):
            share = np.linspace(0, 1, 12)[:, None]
            rut = (1 - share) ** 2 * start + 2 * share * (1 - share) * middle + share**2 * end
            for shift in (0, 1.6):
                self.terrain.cover(turned(rut + shift, *pose), "7f6c50", 0.4)
        taken: list[tuple[NDArray[np.float64], float]] = []
        for spot in self.rng.uniform(4 - half, half - 4, (round(9 * self.crowding**0.5), 2)):
            if found := self._vehicle({"plant": 1, "lorry": 0.08}):
                radius = math.hypot(*self.sizes_m[found[1]][:2]) / 2
                inside = (np.abs(spot) + radius < half + 1).all()
                if inside and all(np.linalg.norm(spot - other) > radius + room for other, room in taken):
                    taken.append((spot, radius))
                    (x, y), heading = turned(spot, *pose), self.rng.uniform(0, math.tau)
                    self.things.append(Thing(found[1], x, y, heading, found[2], class_id=found[0]))

    def _pond(self) -> None:
        (x, y), radius = self.rng.uniform(-self.half_m, self.half_m, 2), self.rng.uniform(9, 22)
        if self._claim(x, y, 0, (2 * radius, 2 * radius, 0.1)):
            around, (first, second) = np.linspace(0, math.tau, 48), self.rng.uniform(0, math.tau, 2)
            reach = radius * (0.8 + 0.12 * np.sin(2 * around + first) + 0.08 * np.sin(3 * around + second))
            shore, water = np.column_stack([reach * np.cos(around), reach * np.sin(around), 0 * around + 0.02]), Mesh()
            self.terrain.cover(shore[:, :2] * 1.1 + (x, y), "7d7555")
            water.polygon([(0, 0, 0.02), *shore], paint("2c4446", gloss=0.8))
            self.things.append(Thing(self._shape(water), x, y))

    def _scatter_vehicles(self) -> None:
        """Some of each class stand in the open, and more of a user's, which stand nowhere else."""
        for class_id, kind in enumerate(self._classes):
            built_in = isinstance(kind, Vehicle)
            for _ in range(round(self.half_m**2 / (15_000 if built_in else 700) + 0.5 * self.rng.random())):
                shape = pick(self.rng, self._fleet[class_id])
                x, y, heading = self.rng.uniform(-1, 1, 3) * (self.half_m, self.half_m, math.pi)
                if self._claim(x, y, heading, (*self.sizes_m[shape][:2], 0.1), 2):
                    colour = any_paint(self.rng, kind.colours if isinstance(kind, Vehicle) else "ffffff")[:3]
                    self.things.append(Thing(shape, x, y, heading, colour, class_id=class_id))

    def _build(self) -> None:
        shapes, attempts = self._variants(self.ground.buildings), round(self.ground.built * self.reach_m**2 / 2500)
        for attempt in range(attempts):
            shape = pick(self.rng, shapes)
            if attempt < attempts * 0.5:
                pose = self._roadside(self.sizes_m[shape], self.reach_m, self.rng.uniform(2.5, 5))
            else:
                x, y = self.rng.uniform(-self.reach_m, self.reach_m, 2)
                pose = x, y, pick(self.rng, [0, math.pi / 2])
                pose = pose if self._claim(*pose, self.sizes_m[shape]) else None
            if pose:
                self.things.append(Thing(shape, *pose))

    def _plant(self) -> None:
        """In clumps, and along the roads. Only a trunk needs free ground, so crowns hang over roads and vehicles."""
        shapes, count = (
            self._variants(self.ground.plants),
            min(round(self.ground.planted * self.reach_m**2 / 2500), MAX_PLANTS),
        )
        clumps = self.rng.uniform(-self.reach_m, self.reach_m, (count // 12 + 1, 2))
        spots = [clumps[self.rng.integers(len(clumps), size=count)] + self.rng.normal(0, 11, (count, 2))]
        for road, side in ((road, side) for road in self.roads for side in (-1, 1)):
            along = np.arange(-self.reach_m, self.reach_m, 9.0)
            along = along[self.rng.random(len(along)) < min(self.ground.planted / 120, 0.5)]
            spots.append(road.at(along, side * (road.half_m + PAVEMENT_M + 1.5))[0])
        # Far off, a few large ones keep the horizon from being bare.
        far = self.rng.uniform(-4 * self.reach_m, 4 * self.reach_m, (min(count, 1200), 2))
        spots.append(far[np.abs(far).max(1) > self.reach_m * 1.05])
        points = np.concatenate(spots)
        for x, y in points[self.height_at(points) == 0]:
            shape, scale = (
                pick(self.rng, shapes),
                self.rng.uniform(0.7, 1.2) * (1 + (max(abs(x), abs(y)) > self.reach_m)),
            )
            colour = any_paint(self.rng, self.ground.leaves)[:3]
            self.things.append(Thing(shape, x, y, self.rng.uniform(0, math.tau), colour, scale))
            (row, column), (crown, _, top) = self._cells(np.array([x, y])), np.multiply(self.sizes_m[shape], scale)
            near = tuple(slice(max(int(cell - crown / 2), 0), int(cell + crown / 2) + 1) for cell in (row, column))
            self._heights[near] = np.maximum(self._heights[near], top)
