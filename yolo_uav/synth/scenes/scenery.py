"""What is not labelled: plants, buildings, street lamps and clutter."""

import math

import numpy as np
from numpy.random import Generator

from yolo_uav.synth.scenes.meshes import Mesh, Paint, Point, any_paint, both, paint, pick
from yolo_uav.synth.scenes.vehicle_parts import CARGO_COLOURS, DARK, GLASS, STEEL, WOOD, ribbed_box

BARK, CONCRETE, SNOW = paint("54442f"), paint("a5a29b"), paint("e9edf2")
OWN_COLOUR = Paint(tint=1)
LIT_WINDOW = paint("4a4230", gloss=1, glow=14)
WALLS = "d8d2c4 c9b99c b9b4ab e2dfd6 a5684c 8f5a45 c7a98a 9aa3a8 d9c9a0"
TILES = "9a4f36 83412f 5a5552 45484d 6d5a4a a86a45 55636e"
FLAT_ROOFS = "8d8c88 6f7073 a9a69f 595b5e b9b7b0 7b6f66"
SHEETING = "b6babd 8e979c 3f6aa3 d5d6d2 9b4a3a 5f7d68"
STOREY_M = 3.1
LAMP_REACH_M = 2.2


def _lump(mesh: Mesh, rng: Generator, centre: Point, radii: Point, colour: Paint) -> None:
    around, up = np.meshgrid(np.linspace(0, 2 * math.pi, 7, endpoint=False), np.linspace(-1.2, 1.3, 5))
    ball = np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], -1)
    mesh.loft(ball * rng.uniform(0.8, 1.15, (5, 7, 1)) * radii + centre, colour, colour)


def _leaves(mesh: Mesh, rng: Generator, spots: np.ndarray, side: float, frosted: bool) -> None:
    """A small, nearly level triangle at each spot, in its own shade of the plant's colour."""
    angles = rng.uniform(0, 2 * math.pi, (len(spots), 1)) + np.array([0, 2.1, 4.2])
    corners = np.stack([np.cos(angles), np.sin(angles), rng.normal(0, 0.4, angles.shape)], -1)
    paints = np.outer(rng.uniform(0.6, 1.45, len(spots)), OWN_COLOUR)
    paints[rng.random(len(spots)) < 0.45 * frosted] = SNOW
    mesh.triangles(spots[:, None] + corners * side, np.arange(3 * len(spots)), paints)


def broadleaf(rng: Generator, snow: bool) -> Mesh:
    mesh, radius, height = Mesh(), rng.uniform(1.6, 3.0), rng.uniform(4.5, 8.0)
    mesh.rod((0, 0, 0), (0, 0, height), 0.28, BARK, 6, taper=0.4)
    for x, y, z in rng.uniform(-1, 1, (9, 3)) * (radius, radius, radius * 0.6) + (0, 0, height):
        size, outward = radius * rng.uniform(0.45, 0.65), rng.normal(size=(260, 3))
        mesh.rod((0, 0, height * 0.45), (x, y, z), 0.1, BARK, 4)
        _lump(mesh, rng, (x, y, z), (size * 0.8, size * 0.8, size * 0.65), OWN_COLOUR.times(0.6))
        outward *= rng.uniform(0.8, 1.2, (260, 1)) / np.linalg.norm(outward, axis=1, keepdims=True)
        _leaves(mesh, rng, outward * (size, size, size * 0.8) + (x, y, z), 0.24, snow)
    return mesh


def conifer(rng: Generator, snow: bool) -> Mesh:
    mesh, radius, height = Mesh(), rng.uniform(1.8, 2.8), rng.uniform(8, 14)
    mesh.rod((0, 0, 0), (0, 0, 2), 0.22, BARK, 6)
    mesh.rod((0, 0, 1.8), (0, 0, height), radius * 0.7, OWN_COLOUR.times(0.4), 6, taper=0.02)
    down, angles = np.sqrt(rng.random(1500)), rng.uniform(0, 2 * math.pi, 1500)
    out = radius * down * (0.7 + 0.4 * (down * 8 % 1))
    spots = np.column_stack([out * np.cos(angles), out * np.sin(angles), height - down * (height - 1.8)])
    _leaves(mesh, rng, spots, 0.27, snow)
    return mesh


def palm(rng: Generator, snow: bool) -> Mesh:
    mesh, height, lean = Mesh(), rng.uniform(5, 10), rng.uniform(-0.8, 0.8)
    mesh.rod((0, 0, 0), (lean, 0, height), 0.22, WOOD, 6, taper=0.7)
    for heading in rng.uniform(0, 2 * math.pi, 22):
        frond, rise, out = Mesh(), rng.uniform(0, 1.0), np.linspace(0, rng.uniform(2.2, 3.2), 6)
        halves, heights = (0.05, 0.25, 0.32, 0.28, 0.18, 0.02), height + rise * out - 0.25 * out**2
        ribs = [
            [(x, -y, z - y / 2), (x, 0, z), (x, y, z - y / 2)] for x, y, z in zip(out, halves, heights, strict=True)
        ]
        frond.loft(ribs, OWN_COLOUR.times(rng.uniform(0.7, 1.3)), None)
        mesh.add(frond, lean, 0, heading)
    return mesh


def bush(rng: Generator, snow: bool) -> Mesh:
    mesh, radius = Mesh(), rng.uniform(0.6, 1.3)
    _lump(mesh, rng, (0, 0, radius / 3), (radius * 0.8, radius * 0.8, radius * 0.6), OWN_COLOUR.times(0.6))
    _leaves(mesh, rng, rng.normal(0, 0.42, (260, 3)) * (radius, radius, radius * 0.6) + (0, 0, radius / 2), 0.14, snow)
    return mesh


def rock(rng: Generator, snow: bool) -> Mesh:
    mesh = Mesh()
    for x, y, size in rng.uniform((-1, -1, 0.3), (1, 1, 1.3), (3, 3)):
        _lump(mesh, rng, (x, y, 0.1), (size, size * 0.8, size * 0.7), SNOW if snow else any_paint(rng, "8a8074 9a8a72"))
    return mesh


def hill(rng: Generator) -> Mesh:
    """Of radius 1, for the horizon."""
    mesh = Mesh()
    _lump(mesh, rng, (0, 0, -0.02), (1, 1, rng.uniform(0.1, 0.22)), OWN_COLOUR._replace(smooth=1))
    return mesh


def _windows(mesh: Mesh, rng: Generator, length: float, width: float, storeys: int) -> None:
    pitch, share, tall = rng.uniform(2.4, 3.4), rng.uniform(0.2, 0.42), rng.uniform(1.3, 1.9)
    for quarter, (along, out) in enumerate([(length, width), (width, length)] * 2):
        count, wall = max(int(along / pitch), 1), Mesh()
        x, z = np.meshgrid((np.arange(count) - (count - 1) / 2) * pitch, np.arange(storeys) * STOREY_M + 0.9)
        pane = np.array([(-1, 0, 0), (1, 0, 0), (1, 0, 1), (-1, 0, 1)]) * (pitch * share, 0, tall)
        corners = np.stack([x, np.full_like(x, out / 2 + 0.03), z], -1).reshape(-1, 1, 3) + pane
        wall.quads(corners, np.where(rng.random((len(corners), 1)) < 0.3, LIT_WINDOW, GLASS))
        mesh.add(wall, heading=quarter * math.pi / 2)


def _pitched_roof(mesh: Mesh, length: float, width: float, z: tuple[float, float], hip: float, cover: Paint) -> None:
    """In courses of slightly different shades."""
    for course in range(8):
        low, step = course / 8, (z[1] - z[0]) / 8
        x, y, bottom = both(length - 2 * hip * low), both(width * (1 - low)), z[0] + course * step
        mesh.box(x, y, (bottom, bottom + step), cover.times(1 - 0.14 * (course % 2)), inset=(hip / 8, width / 16.1))


def house(rng: Generator, snow: bool) -> Mesh:
    mesh, length, width, storeys = Mesh(), rng.uniform(9, 16), rng.uniform(7, 9.5), pick(rng, [1, 2, 2])
    eaves, cover, walls = storeys * STOREY_M, SNOW if snow else any_paint(rng, TILES), any_paint(rng, WALLS)
    ridge = eaves + width * rng.uniform(0.25, 0.4)
    mesh.box(both(length), both(width), (0, eaves), walls)
    _windows(mesh, rng, length, width, storeys)
    _pitched_roof(mesh, length + 0.8, width + 0.8, (eaves, ridge), pick(rng, [0, width / 2]), cover)
    mesh.box((1, 1.7), (0.6, 1.3), (eaves, ridge + 0.6), walls.times(0.7), DARK)
    if rng.random() < 0.6:
        wing = Mesh()
        wing.box(both(width + 4), both(5), (0, eaves - 0.1), walls)
        _windows(wing, rng, width + 4, 5, storeys)
        _pitched_roof(wing, width + 4.6, 5.6, (eaves - 0.1, eaves + 1.7), pick(rng, [0, 2.5]), cover)
        mesh.add(wing, 2.9 - length / 2, 0, math.pi / 2)
    return mesh


def block(rng: Generator, snow: bool, storeys: tuple[int, int] = (2, 6)) -> Mesh:
    mesh, length, width, count = Mesh(), rng.uniform(14, 30), rng.uniform(11, 18), int(rng.integers(*storeys))
    top, walls = count * STOREY_M + 0.3, any_paint(rng, WALLS)
    mesh.box(both(length), both(width), (0, top), walls)
    _windows(mesh, rng, length, width, count)
    for z in np.arange(1, count + 1) * STOREY_M:
        mesh.box(both(length + 0.3), both(width + 0.3), (z - 0.1, z + 0.1), walls.times(0.8))
    mesh.tub(both(length), both(width), (top, top + 0.8), walls, SNOW if snow else any_paint(rng, FLAT_ROOFS), 0.35)
    for x, y, a, b, c in rng.uniform((-0.4, -0.35, 0.4, 0.4, 0.4), (0.4, 0.35, 1.8, 1.3, 2.2), (7, 5)):
        spans = (x * length - a, x * length + a), (y * width - b, y * width + b), (top, top + c)
        mesh.box(*spans, pick(rng, [STEEL, CONCRETE, walls, paint("1d2c4d", 0.8)]))
    return mesh


def tower(rng: Generator, snow: bool) -> Mesh:
    return block(rng, snow, (5, 13))


def shed(rng: Generator, snow: bool) -> Mesh:
    mesh, length, width, eaves = Mesh(), rng.uniform(18, 42), rng.uniform(11, 22), rng.uniform(4.5, 8)
    cover, rise = SNOW if snow else any_paint(rng, SHEETING, 0.1), width * 0.1
    mesh.box(both(length), both(width), (0, eaves), any_paint(rng, SHEETING + " " + WALLS))
    for x in np.arange(-length / 2, length / 2, 1.5):
        sheet = cover.times(1.35 if rng.random() < 0.1 and not snow else rng.uniform(0.85, 1))
        mesh.box((x, x + 1.45), both(width + 0.5), (eaves, eaves + rise), sheet, inset=(0, width / 2))
    for x in np.arange(3 - length / 2, length / 2 - 5, 7):
        mesh.box((x, x + 3.6), both(width + 0.08), (0, 3.9), DARK)
    return mesh


def silo(rng: Generator, snow: bool) -> Mesh:
    mesh, radius, height, shell = Mesh(), rng.uniform(2.5, 7), rng.uniform(6, 12), any_paint(rng, "d5d6d2 a9adb1", 0.3)
    mesh.rod((0, 0, 0), (0, 0, height), radius, shell, 24)
    mesh.rod((0, 0, height), (0, 0, height + radius / 4), radius, SNOW if snow else shell, 24, taper=0.08)
    return mesh


def containers(rng: Generator, snow: bool) -> Mesh:
    mesh, length, rows = Mesh(), pick(rng, [6.06, 12.2]), int(rng.integers(2, 6))
    for row in range(rows):
        stack = Mesh()
        for z in np.arange(rng.integers(1, 4)) * 2.62:
            ribbed_box(stack, both(length), 2.44, (z, z + 2.59), any_paint(rng, CARGO_COLOURS), 0.6)
        mesh.add(stack, 0, (row - (rows - 1) / 2) * 2.7)
    return mesh


def heap(rng: Generator, snow: bool) -> Mesh:
    mesh, radius, soil = Mesh(), rng.uniform(1.5, 4), SNOW if snow else any_paint(rng, "8a7354 8d8982 b59f72")
    _lump(mesh, rng, (0, 0, -radius / 5), (radius, radius * 0.8, radius * 0.7), soil._replace(smooth=1))
    return mesh


def street_lamp() -> Mesh:
    mesh = Mesh()
    mesh.rod((0, 0, 0), (0, 0, 7.5), 0.09, STEEL, 6, taper=0.6)
    mesh.rod((0, 0, 7.5), (LAMP_REACH_M, 0, 7.9), 0.05, STEEL, 4)
    mesh.box((LAMP_REACH_M - 0.5, LAMP_REACH_M + 0.2), both(0.3), (7.8, 7.95), paint("e0d8c0", glow=5))
    return mesh
