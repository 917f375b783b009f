"""Where the drone flies, and the record of its state in each frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from yolo_uav.geo.camera import Camera, displaced
from yolo_uav.synth.scenes.large_vehicles import LARGE_VEHICLES
from yolo_uav.synth.scenes.meshes import pick
from yolo_uav.synth.scenes.vehicle_parts import Vehicle
from yolo_uav.synth.scenes.vehicles import UEMM_VEHICLES
from yolo_uav.synth.scenes.world import World

ASPECT = 16 / 9
GRAVITY, DRAG_PER_S = 9.80665, 0.2
FARTHEST_AIM_M = 60
ATTEMPTS = 200
Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Preset:
    vehicles: Mapping[str, Vehicle]
    views: Sequence[tuple[float, float]]
    """Altitudes in metres, each with a pitch."""
    fov_deg: float
    width_px: int
    half_m: float
    crowding: float
    lights: tuple[str, ...]

    @property
    def nadir(self) -> bool:
        return all(pitch == -90 for _, pitch in self.views)


# The paper's 85 degrees are read as the diagonal, which is what drones' makers state.
_FOV_DEG = 2 * math.degrees(math.atan(math.tan(math.radians(85 / 2)) * ASPECT / math.hypot(ASPECT, 1)))
_GRID = list(product(range(5, 51, 5), range(0, -91, -5)))
PRESETS = {
    "uemm": Preset(UEMM_VEHICLES, _GRID, 90, 960, 100, 1, ("day", "day", "dusk", "day", "night", "day", "day")),
    "vehicle-150": Preset(LARGE_VEHICLES, [(150, -90)], _FOV_DEG, 1920, 180, 0.12, ("day",)),
    "vehicle-300": Preset(LARGE_VEHICLES, [(300, -90)], _FOV_DEG, 1920, 300, 0.06, ("day",)),
}


@dataclass(frozen=True)
class Arc:
    """Level flight at one speed and rate of turn, with the nose and the camera pointing along it."""

    start_m: tuple[float, float, float]
    yaw_deg: float
    pitch_deg: float
    speed_m_s: float
    turn_deg_s: float

    def _yaw(self, time_s: float) -> float:
        return math.radians(self.yaw_deg + self.turn_deg_s * time_s)

    def position(self, time_s: float) -> Vector:
        chord_m = self.speed_m_s * time_s * np.sinc(self.turn_deg_s * time_s / 360)
        middle = self._yaw(time_s / 2)
        return np.array(self.start_m) + chord_m * np.array([math.sin(middle), math.cos(middle), 0])

    def camera(self, time_s: float, size_wh: tuple[int, int], fov_deg: float) -> Camera:
        x, y, z = self.position(time_s).tolist()
        return Camera(size_wh, fov_deg, (x, y, z), math.degrees(self._yaw(time_s)) % 360, self.pitch_deg)

    def record(self, time_s: float, camera: Camera, origin_deg: tuple[float, float]) -> dict[str, float]:
        """The state in one frame. The body leans into the turn and against drag, as a multirotor must."""
        yaw, rate, speed = self._yaw(time_s), math.radians(self.turn_deg_s), self.speed_m_s
        lean = -math.atan(DRAG_PER_S * speed / GRAVITY)
        roll = math.atan(speed * rate * math.cos(lean) / GRAVITY)
        east, north, altitude = camera.position_m
        latitude, longitude = displaced(*origin_deg, east, north)
        vectors = {
            "velocity_{}_m_s": (speed * math.sin(yaw), speed * math.cos(yaw), 0),
            "acceleration_{}_m_s2": (speed * rate * math.cos(yaw), -speed * rate * math.sin(yaw), 0),
        }
        body_rates = -math.sin(lean), math.sin(roll) * math.cos(lean), math.cos(roll) * math.cos(lean)
        values = {
            **{"time_s": time_s, "east_m": east, "north_m": north, "altitude_m": altitude},
            **{"latitude_deg": latitude, "longitude_deg": longitude},
            **{"yaw_deg": camera.yaw_deg, "pitch_deg": camera.pitch_deg, "roll_deg": 0},
            **{"fov_deg": camera.fov_deg, "focal_px": camera.focal_px},
            **{"body_roll_deg": math.degrees(roll), "body_pitch_deg": math.degrees(lean)},
        }
        for key, vector in vectors.items():
            values |= {key.format(axis): part for axis, part in zip(("east", "north", "up"), vector, strict=True)}
        for axis, share in zip(("roll", "pitch", "yaw"), body_rates, strict=True):
            values |= {f"{axis}_rate_deg_s": share * self.turn_deg_s, f"{axis}_acceleration_deg_s2": 0}
        if camera.pitch_deg == -90:
            values["gsd_m"] = altitude / camera.focal_px
        return {key: round(float(value), 9) for key, value in values.items()}


def plan_arc(rng: Generator, world: World, view: tuple[float, float], duration_s: float) -> Arc:
    """A flight that begins with a vehicle in sight, of any class alike, and meets no building or tree."""
    (altitude_m, pitch_deg), vehicles = view, world.vehicles
    near = [v for v in vehicles if max(map(abs, v.pose(0)[:2])) < world.half_m * 0.75] or vehicles
    best, fewest = None, math.inf
    for _ in range(ATTEMPTS):
        wanted = pick(rng, sorted({v.class_id or 0 for v in near}))
        target = np.array([*pick(rng, [v for v in near if v.class_id == wanted]).pose(0)[:2], 1.5])
        lowest_deg = min(math.degrees(math.atan2(altitude_m, FARTHEST_AIM_M)), 24 - pitch_deg)
        below = math.radians(max(rng.uniform(-18, 22) - pitch_deg, lowest_deg))
        bearing, back_m = rng.uniform(0, math.tau), altitude_m / math.tan(below)
        x, y = target[:2] - back_m * np.array([math.sin(bearing), math.cos(bearing)])
        # It turns the more tightly the longer it flies, so as to stay over the scene.
        speed = rng.uniform(1, 4 + altitude_m / 8 if altitude_m < 64 else 12)
        turn = pick(rng, [-1, 1]) * math.degrees(speed / world.half_m) * rng.uniform(min(duration_s / 8, 2), 3)
        arc = Arc((x, y, altitude_m), math.degrees(bearing) + rng.uniform(-20, 20), pitch_deg, speed, turn)
        path = np.array([arc.position(time_s) for time_s in np.linspace(0, duration_s, int(duration_s * speed) + 1)])
        sight = np.linspace(path[0], target, 40)[:30]
        around = (path[:, None, :2] + 2.0 * np.array([(0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])).reshape(-1, 2)
        faults = (
            100 * (world.height_at(around) > altitude_m - 1).sum() + (world.height_at(sight[:, :2]) > sight[:, 2]).sum()
        )
        if faults < fewest:
            best, fewest = arc, faults
        if not faults:
            break
    assert best
    return best
