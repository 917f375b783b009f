"""Telling apart the objects in a class mask.

As in the paper, a jump in depth cuts a blob. But a jump also parts a lorry's cab from its load, and a branch parts a
car. So the pieces are then laid on the ground, and joined where together they fit in one object of their class.

Shapes: N pixels, P pieces, A directions on the ground.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from yolo_uav.synth.labelling.depth import Floats, Indices, View

JUMP_M = 0.4
SLACK_M = 0.25
"""By how much an object may exceed its class's size."""
TOUCH_M = 0.35
"""Where a class has no size, pieces this close on the ground are one object."""
TALLEST_M = 4.0
MAX_HALVINGS = 3
Numbers = NDArray[np.integer]
_ANGLES = np.radians(np.arange(0, 180, 2))
DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
ACROSS = np.roll(np.arange(len(_ANGLES)), len(_ANGLES) // 2)


class Footprints(NamedTuple):
    """How far pieces surely reach along each direction, (P, A) each."""

    low: Floats
    high: Floats


def separate(classes: NDArray[np.uint8], view: View, sizes_m: Floats) -> tuple[NDArray[np.int32], list[int]]:
    """Number the objects from 1, and give the class of each.

    `classes` is 0 for the background, and `sizes_m` has each class's length, width and height, or NaN.
    """
    numbers, pixels = np.zeros(classes.shape, np.int32), np.flatnonzero(classes)
    if not len(pixels):
        return numbers, []
    kinds, metres = classes.take(pixels), view.metres(pixels)
    tallest_m = np.nan_to_num(sizes_m[:, 2], nan=TALLEST_M)

    def measured(pieces: Numbers, probes: Indices) -> tuple[Indices, Footprints, NDArray[np.bool_]]:
        """Each piece's class and footprint, and whether that is too large for one object."""
        piece_kinds = np.zeros(pieces.max() + 1, np.intp)
        piece_kinds[pieces[probes]] = kinds[probes]
        prints = _footprints(pieces[probes], *view.ground_spans(pixels[probes], tallest_m[kinds[probes]]))
        return piece_kinds, prints, _excess(prints.high - prints.low, sizes_m[piece_kinds]) > SLACK_M

    jumps = np.full(len(pixels), max(JUMP_M, 1.01 * view.depth.step_m), np.float32)
    pieces, probes = _pieces(pixels, kinds, metres, jumps, numbers)
    piece_kinds, prints, too_large = measured(pieces, probes)
    if too_large.any():  # Two objects may meet with no clear jump, and then the smallest step must cut them.
        jumps[too_large[pieces]] = max(view.depth.step_m / 2, JUMP_M / 4)
        pieces, probes = _pieces(pixels, kinds, metres, jumps, numbers)
        piece_kinds, prints, too_large = measured(pieces, probes)
    beyond = np.flatnonzero(metres >= view.depth.limit_m - view.depth.step_m / 2)
    for _ in range(MAX_HALVINGS):  # Past the limit of depth there is no step either, and only the outline is left.
        if not len(doubtful := beyond[too_large[pieces[beyond]]]):
            break
        for new, piece in enumerate(np.unique(pieces[doubtful]), len(piece_kinds)):
            own = doubtful[pieces[doubtful] == piece]
            pieces[own[_one_half(np.column_stack(np.divmod(pixels[own], classes.shape[1])))]] = new
        pieces, probes = np.unique(pieces, return_inverse=True)[1], np.union1d(probes, doubtful)
        piece_kinds, prints, too_large = measured(pieces, probes)

    areas, objects = np.bincount(pieces), np.zeros(len(piece_kinds), np.int32)
    found: list[int] = []
    for kind in np.unique(piece_kinds).tolist():
        members = np.flatnonzero(piece_kinds == kind)
        members = members[np.argsort(-areas[members], kind="stable")]
        groups = _joined(Footprints(prints.low[members], prints.high[members]), sizes_m[kind])
        objects[members] = groups + len(found) + 1
        found += [kind] * (groups.max() + 1)
    numbers.put(pixels, objects[pieces])
    return numbers, found


def _pieces(
    pixels: Indices, kinds: NDArray[np.uint8], metres: Floats, jumps: Floats, scratch: NDArray[np.int32]
) -> tuple[Numbers, Indices]:
    """Each pixel's piece, and the pixels that begin or end a run of their piece along a row."""
    width = scratch.shape[1]
    follows = (np.diff(pixels) == 1) & (pixels[1:] % width > 0) & (np.diff(kinds) == 0)
    follows &= np.abs(np.diff(metres)) <= jumps[1:]
    runs = np.concatenate([[0], np.cumsum(~follows, dtype=np.int32)])
    scratch.put(pixels, np.arange(1, len(pixels) + 1, dtype=np.int32))
    under = scratch.ravel()[width:].take(pixels[: np.searchsorted(pixels, scratch.size - width)]) - 1
    count = len(under)
    linked = (under >= 0) & (kinds[:count] == kinds[under]) & (np.abs(metres[:count] - metres[under]) <= jumps[:count])
    upper, lower = runs[:count][linked], runs[under[linked]]
    new = (np.diff(upper, prepend=-1) != 0) | (np.diff(lower, prepend=-1) != 0)
    graph = coo_array((np.ones(new.sum(), bool), (upper[new], lower[new])), shape=(runs[-1] + 1,) * 2)
    ends = np.flatnonzero(np.concatenate([[True], ~follows]) | np.concatenate([~follows, [True]]))
    return connected_components(graph, directed=False)[1][runs], ends


def _one_half(points: Indices) -> NDArray[np.bool_]:
    """One side of the straight cut through pixels (N, 2) that leaves both sides most nearly convex."""

    def hull_area(part: NDArray[np.int32]) -> float:
        """Around the pixels' corners, and not their centres."""
        return cv2.contourArea(hull := cv2.convexHull(part)) + sum(cv2.boundingRect(hull)[2:]) if len(part) else np.inf

    along, narrow = (points @ DIRECTIONS[:, ::10]).T, points.astype(np.int32)
    sides = (along > np.quantile(along, np.linspace(0.2, 0.8, 7), axis=1)[..., None]).reshape(-1, len(points))
    return np.asarray(min(sides, key=lambda side: hull_area(narrow[side]) + hull_area(narrow[~side])))


def _footprints(pieces: Numbers, middles: Floats, halves: Floats) -> Footprints:
    order = np.argsort(pieces, kind="stable")
    firsts = np.flatnonzero(np.diff(pieces[order], prepend=-1))
    along, doubt = DIRECTIONS.T @ middles[order].T, np.abs(DIRECTIONS.T @ halves[order].T)
    return Footprints(np.minimum.reduceat(along + doubt, firsts, 1).T, np.maximum.reduceat(along - doubt, firsts, 1).T)


def _excess(extents: Floats, size_m: Floats) -> Floats:
    """By how much footprints (P, A) stick out of a rectangle that is turned to fit them best."""
    return np.asarray(np.maximum(extents - size_m[..., :1], extents[:, ACROSS] - size_m[..., 1:2]).min(1))


def _joined(prints: Footprints, size_m: Floats) -> NDArray[np.int32]:
    """Each piece, from the largest down, joins the nearest object that has room for it, or else begins one."""
    low, high = np.empty_like(prints.low), np.empty_like(prints.high)
    groups, count = np.zeros(len(low), np.int32), 0
    for index, (own_low, own_high) in enumerate(zip(*prints, strict=True)):
        gaps = np.maximum(low[:count] - own_high, own_low - high[:count]).max(1)
        lows, highs = np.minimum(low[:count], own_low), np.maximum(high[:count], own_high)
        room = gaps < TOUCH_M if np.isnan(size_m[0]) else _excess(highs - lows, size_m) <= SLACK_M
        if room.any():
            groups[index] = best = np.where(room, gaps, np.inf).argmin()
            low[best], high[best] = lows[best], highs[best]
        else:
            groups[index], low[count], high[count] = count, own_low, own_high
            count += 1
    return groups
