"""Paints and parts that many vehicles share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from yolo_uav.synth.scenes.meshes import Mesh, Paint, Span, any_paint, both, paint

BODY = Paint(tint=1, gloss=0.6)
MATT = Paint(tint=1, gloss=0.1)
GLASS, RUBBER, DARK = paint("1a232b", gloss=1), paint("222222"), paint("38393b", gloss=0.1)
STEEL, WHITE, WOOD = paint("a9adb1", gloss=0.5), paint("e4e4e0", gloss=0.2), paint("8a6f4d")
HEADLAMP, TAIL_LAMP, BEACON = paint("fff4dc", 0.8, glow=6), paint("b01010", 0.8, glow=6), paint("ff9010", glow=3)

CAR_COLOURS = "e8e8e6 e8e8e6 f0eee6 b4b7ba 9a9da1 62666b 2a2b2e 222325 a81e1e 6e1820 1f3f86 24344e 4f86b5 2f5540 b8a57f"
CAR_COLOURS += " d9b322 c9601d 5a4332"
LORRY_COLOURS = "e8e8e6 e8e8e6 b3221c 1f4a9a 2f79b8 2c6b3c d9a51e d0621a 55595e"
PLANT_COLOURS = "e0a810 e0a810 e6bb1c dd7a14 d85a18 b82a1c 2f7a4a 2a68a8"
CARGO_COLOURS = "e4e4e0 e4e4e0 c9cbcc 9aa0a4 2b5797 9c3224 2f6a4b c8922a"
LOAD_COLOURS = "8a7354 77736d b59f72 3c3a38"


class Vehicle(NamedTuple):
    """A class of object: how to model one, its colours, and where it is found."""

    build: Callable[[Generator], Mesh]
    colours: str
    role: str
    """A `car` drives and parks in bays, a `lorry` drives and parks in depots, and `plant` stands on sites."""
    weight: float = 1.0
    """How common it is, beside the others of its role."""


def wheels(mesh: Mesh, axles_x: Iterable[float], width: float, radius: float, tread: float = 0.25) -> None:
    for x in axles_x:
        for side in (-1, 1):
            outer = side * (width / 2 + 0.01)
            mesh.rod((x, outer - side * tread, radius), (x, outer, radius), radius, RUBBER, 12)
            mesh.rod((x, outer, radius), (x, outer + side * 0.015, radius), radius * 0.58, STEEL, 8, taper=0.8)


def tracks(mesh: Mesh, x: Span, width: float, height: float, tread: float) -> None:
    bend = height / 2
    outline = [(x[0] + bend, 0), (x[1] - bend, 0), (x[1], bend), (x[1] - bend / 2, height)]
    outline += [(x[0] + bend / 2, height), (x[0], bend)]
    for y in ((-width / 2, tread - width / 2), (width / 2 - tread, width / 2)):
        mesh.slab(outline, y, paint("403a34"))
        for start in np.arange(x[0] + bend / 2, x[1] - bend / 2, 0.3):
            mesh.patch((start, start + 0.08), y, height + 0.01, paint("7a7268"))
    for axle in np.linspace(x[0] + bend * 1.3, x[1] - bend * 1.3, 5):
        mesh.rod((axle, -width / 2 - 0.02, bend), (axle, width / 2 + 0.02, bend), bend * 0.6, MATT.times(0.5), 8)


def cabin(
    mesh: Mesh, x: Span, width: float, z: Span, rakes: Span = (0.05, 0.1), panes: str = "g", roof: Paint = BODY
) -> None:
    """Windows between pillars, under a roof. `rakes` lean the back and the front in.

    `panes` has a letter for each side panel from the back: g for glass, b for bodywork.
    """

    def ring(back: float, front: float, half: float, height: float) -> list[tuple[float, float, float]]:
        posts = np.linspace(back + 0.12, front - 0.12, len(panes) + 1)
        along = [posts[0], *(post + side for post in posts[1:-1] for side in (-0.045, 0.045)), posts[-1]]
        side = [(back, half - 0.12), *((spot, half) for spot in along), (front, half - 0.12)]
        return [(a, b, height) for a, b in side] + [(a, -b, height) for a, b in reversed(side)]

    side = [BODY, *(part for pane in panes for part in (GLASS if pane == "g" else BODY, BODY))]
    back, front, half = x[0] + rakes[0], x[1] - rakes[1], width / 2 - min(0.16, max(rakes) / 3)
    eaves = ring(back, front, half, z[1] - 0.06)
    mesh.loft([ring(*x, width / 2, z[0]), eaves], [*side, GLASS, *side[::-1], side[1]], None)
    mesh.loft([eaves, ring(back + 0.14, front - 0.14, half - 0.1, z[1])], roof, roof)


def lamps(mesh: Mesh, x: Span, width: float, z: float) -> None:
    """Head and tail lamps, a grille and number plates."""
    for y in ((width * 0.24, width * 0.43), (-width * 0.43, -width * 0.24)):
        mesh.box((x[1] - 0.22, x[1] + 0.01), y, (z - 0.07, z + 0.08), HEADLAMP)
        mesh.box((x[0] - 0.01, x[0] + 0.12), y, (z + 0.02, z + 0.17), TAIL_LAMP)
    mesh.box((x[1] - 0.1, x[1] + 0.015), both(width * 0.42), (z - 0.16, z + 0.04), RUBBER)
    for end in ((x[0] - 0.02, x[0] + 0.05), (x[1] - 0.05, x[1] + 0.025)):
        mesh.box(end, both(0.45), (z - 0.26, z - 0.16), WHITE)


def mirrors(mesh: Mesh, x: float, width: float, z: float) -> None:
    mesh.box((x - 0.05, x + 0.05), both(width + 0.24), (z, z + 0.11), BODY.times(0.5))


def lorry(rng: Generator, length: float, width: float, rear_axles: int, cab_m: float = 2.0) -> Mesh:
    """A cab on a bare chassis, whose deck is 1.1 m high."""
    mesh, (back, front), roof = Mesh(), both(length), width * rng.uniform(1.08, 1.22)
    mesh.box((back, front - 0.2), both(width - 0.5), (0.55, 1.1), DARK)
    body = [(front - cab_m, width, 0.5, 1.75), (front - 0.2, width, 0.4, 1.75), (front, width - 0.2, 0.4, 1.7)]
    mesh.hull(body, BODY, 0.08)
    cabin(mesh, (front - cab_m, front - 0.04), width - 0.04, (1.68, roof), (0.0, rng.uniform(0.2, 0.45)), "bg")
    mesh.box((front - cab_m + 0.5, front - cab_m + 1.0), both(0.7), (roof, roof + 0.05), BODY.times(0.6))
    mirrors(mesh, front - 0.45, width, 1.9)
    lamps(mesh, (back, front), width, 0.85)
    wheels(mesh, [front - 1.25, *(back + 1.3 + 1.25 * axle for axle in range(rear_axles))], width, 0.5, 0.45)
    return mesh


def ribbed_box(mesh: Mesh, x: Span, width: float, z: Span, colour: Paint, pitch: float) -> None:
    mesh.box(x, both(width), z, colour)
    for rib in np.linspace(x[0], x[1] - 0.08, max(round((x[1] - x[0]) / pitch), 2)):
        mesh.box((rib - 0.005, rib + 0.085), both(width + 0.04), (z[0], z[1] + 0.02), colour.times(0.78))


def tipper(mesh: Mesh, rng: Generator, x: Span, width: float, z: Span) -> None:
    """An open body, empty or heaped."""
    mesh.tub(x, both(width), z, MATT, MATT.times(0.35), 0.14)
    for rib in np.linspace(x[0] + 0.3, x[1] - 0.3, 5):
        for side in (-width / 2, width / 2):
            mesh.box((rib - 0.07, rib + 0.07), (side - 0.04, side + 0.04), z, MATT.times(0.7))
    if rng.random() < 0.6:
        heap, inset = (z[1] - 0.35, z[1] + 0.3), (width * 0.45, width * 0.36)
        mesh.box((x[0] + 0.14, x[1] - 0.14), both(width - 0.28), heap, any_paint(rng, LOAD_COLOURS), inset=inset)


def canopy(mesh: Mesh, x: Span, width: float, z: Span) -> None:
    """A seat and a roof on four posts."""
    for post in ((a, b) for a in x for b in both(width)):
        mesh.rod((*post, z[0]), (*post, z[1]), 0.055, DARK, 4)
    mesh.box((x[0] + 0.05, x[0] + 0.55), both(0.5), (z[0], z[0] + 0.45), RUBBER, inset=(0.1, 0))
    mesh.box((x[0] - 0.06, x[1] + 0.06), both(width + 0.12), (z[1], z[1] + 0.06), DARK)
    mesh.rod((x[0], 0, z[1]), (x[0], 0, z[1] + 0.18), 0.07, BEACON, 6)
