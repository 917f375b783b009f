"""Scenes and flights, which need no Blender."""

import math
from itertools import combinations

import cv2
import numpy as np
import pytest

from yolo_uav.geo.camera import Camera, displaced
from yolo_uav.synth.scenes.flights import PRESETS, Arc, plan_arc
from yolo_uav.synth.scenes.grounds import GROUNDS
from yolo_uav.synth.scenes.world import World

TRUE_LENGTHS_M = {"sedan": 4.7, "van": 5.3, "motor": 2.1, "trailer": 15.5, "forklift": 3.5, "bus": 12.5, "tank": 10.5}


def world_of(ground, duration_s=0.0, seed=0):
    return World(np.random.default_rng(seed), GROUNDS[ground], PRESETS["uemm"].vehicles, 60, 1, duration_s)


def test_presets_are_the_papers():
    uemm, high = PRESETS["uemm"], PRESETS["vehicle-300"]
    assert sorted({a for a, _ in uemm.views}) == list(range(5, 55, 5))
    assert sorted({-p for _, p in uemm.views}) == list(range(0, 95, 5))
    assert (len(uemm.views), len(uemm.vehicles), len(high.vehicles)) == (190, 13, 10)
    assert len(GROUNDS) >= 11
    focal_px = Camera((1920, 1080), high.fov_deg).focal_px
    assert 2 * math.degrees(math.atan(math.hypot(960, 540) / focal_px)) == pytest.approx(85)


def test_vehicles_have_true_and_varied_sizes():
    vehicles = {**PRESETS["uemm"].vehicles, **PRESETS["vehicle-150"].vehicles}
    for name, vehicle in vehicles.items():
        sizes = np.array([vehicle.build(np.random.default_rng(seed)).size_m for seed in range(3)])
        assert np.ptp(sizes, axis=0).any(), name
        assert sizes[:, 0] == pytest.approx(TRUE_LENGTHS_M.get(name, sizes[:, 0]), rel=0.15), name


@pytest.mark.parametrize("ground", ["town", "highway", "quarry"])
def test_vehicles_never_stand_in_each_other(ground):
    world = world_of(ground, duration_s=6)
    assert len(world.vehicles) > 20
    for time_s in (0, 3, 6):
        poses = [(vehicle.pose(time_s), world.sizes_m[vehicle.shape]) for vehicle in world.vehicles]
        rectangles = [(pose[:2], size[:2], math.degrees(pose[2])) for pose, size in poses]
        assert not any(cv2.rotatedRectangleIntersection(a, b)[0] for a, b in combinations(rectangles, 2))


def test_flights_keep_out_of_buildings():
    world = world_of("city")
    for seed in range(20):
        arc = plan_arc(np.random.default_rng(seed), world, (5, -20), 0)
        assert world.height_at(arc.position(0)[:2]) < 5


def test_the_flight_record_is_the_derivative_of_the_path():
    arc, step = Arc((3, 4, 30), yaw_deg=70, pitch_deg=-45, speed_m_s=8, turn_deg_s=-12), 1e-2
    record = arc.record(2, arc.camera(2, (960, 540), 90), (50, 8))
    before, now, after = (arc.position(2 + shift) for shift in (-step, 0, step))
    axes = "east", "north", "up"
    assert [record[f"velocity_{a}_m_s"] for a in axes] == pytest.approx((after - before) / (2 * step), abs=1e-3)
    assert [record[f"acceleration_{a}_m_s2"] for a in axes] == pytest.approx(
        (after - 2 * now + before) / step**2, abs=1e-3
    )
    assert (record["yaw_deg"], record["focal_px"], record["east_m"]) == pytest.approx((46, 480, now[0]))
    assert record["body_roll_deg"] < 0 and record["body_pitch_deg"] < 0


def test_a_camera_looks_where_it_points():
    rays = Camera((3, 3), 90, yaw_deg=90, pitch_deg=-30).rays(np.array([1, 2]), np.array([1, 1])).T
    assert rays[0] == pytest.approx([math.sqrt(3) / 2, 0, -0.5], abs=1e-6)
    assert rays[1] - rays[0] == pytest.approx([0, -2 / 3, 0], abs=1e-6)


def test_a_degree_has_its_tabulated_length():
    # At 45 degrees, one of latitude is 111,132 m and one of longitude 78,847 m.
    assert displaced(45, 7, 78.847, 111.132) == pytest.approx((45.001, 7.001), abs=1e-8)
