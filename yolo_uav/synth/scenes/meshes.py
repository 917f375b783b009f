"""A small kit for modelling with painted triangles. Lengths are metres; x is forward, y left and z up."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Span = tuple[float, float]
Point = tuple[float, float, float]
T = TypeVar("T")


class Paint(NamedTuple):
    """Colours are linear."""

    red: float = 0.0
    green: float = 0.0
    blue: float = 0.0
    tint: float = 0.0
    """How much of the placed object's own colour is added, so that one mesh serves for many."""
    gloss: float = 0.0
    glow: float = 0.0
    """How brightly it shines after dark."""
    terrain: float = 0.0
    """1 where the ground's texture shows."""
    smooth: float = 0.0

    def times(self, factor: float) -> "Paint":
        return Paint._make([*(value * factor for value in self[:4]), *self[4:]])


def paint(srgb: str, gloss: float = 0.0, glow: float = 0.0) -> Paint:
    """From six hexadecimal digits."""
    red, green, blue = ((byte / 255) ** 2.2 for byte in bytes.fromhex(srgb))
    return Paint(red, green, blue, gloss=gloss, glow=glow)


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def any_paint(rng: Generator, colours: str, gloss: float = 0.0) -> Paint:
    """One of the `colours`, which stand between spaces, a little lighter or darker."""
    return paint(pick(rng, colours.split()), gloss).times(rng.uniform(0.8, 1.1))


def both(width: float) -> Span:
    """A span of that width about the middle."""
    return -width / 2, width / 2


def turned(points: ArrayLike, x: float, y: float, heading: float) -> NDArray[np.float64]:
    """Turn points (..., 2 or 3) anticlockwise by `heading` radians, and move them."""
    moved, cos, sin = np.array(points, float), math.cos(heading), math.sin(heading)
    moved[..., :2] = moved[..., :2] @ np.array([[cos, sin], [-sin, cos]]) + (x, y)
    return moved


class Mesh:
    def __init__(self) -> None:
        self._parts: list[tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.float64]]] = []
        self._count = 0

    def arrays(self) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32]]:
        """Vertices (V, 3), triangles (T, 3) and each triangle's `Paint` (T, 8)."""
        vertices, triangles, paints = map(np.concatenate, zip(*self._parts, strict=True))
        return vertices.astype(np.float32), triangles.astype(np.int32), paints.astype(np.float32)

    @property
    def size_m(self) -> tuple[float, float, float]:
        """Of the box about the origin that holds it."""
        x, y, z = np.abs(self.arrays()[0]).max(0).tolist()
        return 2 * x, 2 * y, z

    def triangles(self, vertices: ArrayLike, triangles: ArrayLike, paints: ArrayLike) -> None:
        points, corners = np.asarray(vertices, float).reshape(-1, 3), np.asarray(triangles).reshape(-1, 3)
        self._parts.append((points, corners + self._count, np.broadcast_to(paints, (len(corners), 8))))
        self._count += len(points)

    def add(self, other: "Mesh", x: float = 0, y: float = 0, heading: float = 0) -> None:
        vertices, triangles, paints = other.arrays()
        self.triangles(turned(vertices, x, y, heading), triangles, paints)

    def quads(self, corners: ArrayLike, paints: ArrayLike) -> None:
        """Loose four-cornered faces (..., 4, 3), with one paint or one each."""
        faces = np.asarray(corners, float).reshape(-1, 4, 3)
        triangles = np.arange(len(faces))[:, None] * 4 + (0, 1, 2, 0, 2, 3)
        self.triangles(faces, triangles, np.broadcast_to(paints, (len(faces), 8)).repeat(2, 0))

    def polygon(self, points: ArrayLike, colour: Paint) -> None:
        """A convex face."""
        fan = [(0, n, n + 1) for n in range(1, len(np.asarray(points)) - 1)]
        self.triangles(points, fan, colour._replace(smooth=0))

    def patch(self, x: Span, y: Span, z: float, colour: Paint) -> None:
        self.quads(_rectangle(x, y, z), colour)

    def loft(self, rings: ArrayLike, paints: ArrayLike, ends: Paint | None) -> None:
        """A skin over rings (R, K, 3), with one paint or one for each of the K sides, and lids on both `ends`."""
        points = np.asarray(rings, float)
        here = np.arange(points.size // 3).reshape(points.shape[:2])
        beside = np.roll(here, -1, 1)
        triangles = np.stack([here[:-1], beside[:-1], beside[1:], here[:-1], beside[1:], here[1:]], -1)
        self.triangles(points, triangles, np.broadcast_to(paints, (*here[1:].shape, 8)).reshape(-1, 8).repeat(2, 0))
        if ends is not None:
            self.polygon(points[0], ends)
            self.polygon(points[-1], ends)

    def box(self, x: Span, y: Span, z: Span, colour: Paint, top: Paint | None = None, inset: Span = (0, 0)) -> None:
        """`inset` draws the top in along x and y, which at its most makes a ridge or a point."""
        upper = _rectangle((x[0] + inset[0], x[1] - inset[0]), (y[0] + inset[1], y[1] - inset[1]), z[1])
        self.loft([_rectangle(x, y, z[0]), upper], colour, top or colour)

    def tub(self, x: Span, y: Span, z: Span, wall: Paint, floor: Paint, thickness: float = 0.1) -> None:
        """A box that is open at the top."""
        inner = (x[0] + thickness, x[1] - thickness), (y[0] + thickness, y[1] - thickness)
        rings = _rectangle(x, y, z[0]), _rectangle(x, y, z[1]), _rectangle(*inner, z[1]), _rectangle(*inner, z[0])
        self.loft(rings, wall, None)
        self.patch(*inner, z[0] + 0.05, floor)

    def rod(self, start: Point, end: Point, radius: float, colour: Paint, sides: int = 10, taper: float = 1) -> None:
        """A cylinder or a cone, or with four sides a beam."""
        along = np.subtract(end, start)
        along = along / np.linalg.norm(along)
        level = math.hypot(along[0], along[1])
        first = np.array([-along[1] / level, along[0] / level, 0] if level > 1e-6 else [0, 1, 0])
        second = np.array([-along[2] * first[1], along[2] * first[0], level])
        angles = (np.arange(sides)[:, None] + 0.5) * (2 * math.pi / sides)
        ring = radius * (np.cos(angles) * first + np.sin(angles) * second)
        self.loft([ring + start, ring * taper + end], colour._replace(smooth=sides > 6), colour)

    def hull(self, stations: Sequence[tuple[float, float, float, float]], colour: Paint, bevel: float = 0.12) -> None:
        """A rounded body through cross-sections of (x, width, bottom, top)."""
        rings = []
        for x, width, bottom, top in stations:
            edge, curve = width / 2, min(bevel, (top - bottom) / 2, width / 3)
            side = [(edge - curve / 3, bottom), (edge, bottom + curve / 2), (edge, top - curve)]
            side += [(edge - curve / 3, top - curve / 3), (edge - curve, top - curve / 8), (edge / 4, top)]
            rings.append([(x, y, z) for y, z in side] + [(x, -y, z) for y, z in reversed(side)])
        self.loft(rings, colour._replace(smooth=1), colour)

    def slab(self, outline_xz: Sequence[Span], y: Span, colour: Paint) -> None:
        """A convex side view, drawn out across `y`."""
        self.loft([[(x, side, z) for x, z in outline_xz] for side in y], colour, colour)


def _rectangle(x: Span, y: Span, z: float) -> list[Point]:
    return [(x[0], y[0], z), (x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z)]
