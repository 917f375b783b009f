"""Telling apart the objects in a class mask.

As in the paper, a jump in depth cuts a blob. But a jump also parts a lorry's cab from its load, and a branch parts a
car. So the pieces are then placed in space, and joined where together they fit in one object of their class.

Shapes: N pixels, P pieces, A directions, of which all are level but the last, which is up.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from yolo_uav.synth.labelling.depth import Floats, Indices, View

JUMP_M = 0.4
SLACK_M = 0.25
"""By how much an object may exceed its class's size."""
TOUCH_M, STEP_M = 0.35, 1.5
"""Pieces this close on the ground touch. In a class without a size, only those are joined, and up no higher step."""
TALLEST_M = 4.0
MAX_HALVINGS = 3
SEEN_THROUGH = 0.2
"""Two pieces are of two objects if this share of the line between them shows what lies behind them."""
_ALONG = np.linspace(0, 1, 24)[:, None]
_ANGLES = np.radians(np.arange(0, 180, 2))
LEVEL = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
DIRECTIONS = block_diag(LEVEL, np.float32(1))
ACROSS = np.roll(np.arange(len(_ANGLES)), len(_ANGLES) // 2)
Numbers = NDArray[np.integer]


class Extents(NamedTuple):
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

    def measured(pieces: Numbers, probes: Indices) -> tuple[Indices, Extents, NDArray[np.bool_]]:
        """Each piece's class and extents, and whether that is too large for one object."""
        piece_kinds = np.zeros(pieces.max() + 1, np.intp)
        piece_kinds[pieces[probes]] = kinds[probes]
        extents = _extents(pieces[probes], *view.spans(pixels[probes], tallest_m[kinds[probes]]))
        return piece_kinds, extents, _excess(extents.high - extents.low, sizes_m[piece_kinds]) > SLACK_M

    jumps = np.full(len(pixels), max(JUMP_M, 1.01 * view.depth.step_m), np.float32)
    pieces, probes, creased = _pieces(pixels, kinds, metres, jumps, numbers)
    piece_kinds, extents, too_large = measured(pieces, probes)
    # The jump between two objects may fade out at some point. Then the smallest step must cut them.
    if (leaky := too_large & np.isin(np.arange(len(too_large)), creased)).any():
        jumps[leaky[pieces]] = max(view.depth.step_m / 2, JUMP_M / 4)
        pieces, probes, _ = _pieces(pixels, kinds, metres, jumps, numbers)
        piece_kinds, extents, too_large = measured(pieces, probes)
    beyond = np.flatnonzero(metres >= view.depth.limit_m - view.depth.step_m / 2)
    for _ in range(MAX_HALVINGS):  # Past the limit of depth there is no step either, and only the outline is left.
        if not len(doubtful := beyond[too_large[pieces[beyond]]]):
            break
        for new, piece in enumerate(np.unique(pieces[doubtful]), len(piece_kinds)):
            own = doubtful[pieces[doubtful] == piece]
            pieces[own[_one_half(np.column_stack(np.divmod(pixels[own], classes.shape[1])))]] = new
        pieces, probes = np.unique(pieces, return_inverse=True)[1], np.union1d(probes, doubtful)
        piece_kinds, extents, too_large = measured(pieces, probes)

    areas, objects = np.bincount(pieces), np.zeros(len(piece_kinds), np.int32)
    places = [*np.divmod(pixels[probes], classes.shape[1]), metres[probes]]
    middles = np.column_stack([np.bincount(pieces[probes], axis) / np.bincount(pieces[probes]) for axis in places])
    found: list[int] = []
    for kind in np.unique(piece_kinds).tolist():
        members = np.flatnonzero(piece_kinds == kind)
        members = members[np.argsort(-areas[members], kind="stable")]
        parted = partial(_seen_through, classes, view, middles[members])
        groups = _joined(Extents(extents.low[members], extents.high[members]), sizes_m[kind], parted)
        objects[members] = groups + len(found) + 1
        found += [kind] * (groups.max() + 1)
    numbers.put(pixels, objects[pieces])
    return numbers, found


def _pieces(
    pixels: Indices, kinds: NDArray[np.uint8], metres: Floats, jumps: Floats, scratch: NDArray[np.int32]
) -> tuple[Numbers, Indices, Numbers]:
    """Each pixel's piece, the pixels that begin or end a run along a row, and the pieces with a jump inside them."""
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
    pieces = connected_components(graph, directed=False)[1][runs]
    above, beside = np.flatnonzero(~linked & (under >= 0)), np.flatnonzero(~follows & (np.diff(pixels) == 1))
    first, second = pieces[np.concatenate([above, beside])], pieces[np.concatenate([under[above], beside + 1])]
    return pieces, ends, first[first == second]


def _one_half(points: Indices) -> NDArray[np.bool_]:
    """One side of the straight cut through pixels (N, 2) that leaves both most nearly convex. None, if they are so."""

    def hull_area(part: NDArray[np.int32]) -> float:
        """Around the pixels' corners, and not their centres."""
        return cv2.contourArea(hull := cv2.convexHull(part)) + sum(cv2.boundingRect(hull)[2:]) if len(part) else np.inf

    along, narrow = (points @ LEVEL[:, ::10]).T, points.astype(np.int32)
    sides = (along > np.quantile(along, np.linspace(0.2, 0.8, 7), axis=1)[..., None]).reshape(-1, len(points))
    areas = [hull_area(narrow[side]) + hull_area(narrow[~side]) for side in sides]
    return np.asarray(sides[np.argmin(areas)] & (min(areas) < hull_area(narrow) - 1))


def _extents(pieces: Numbers, middles: Floats, halves: Floats) -> Extents:
    order = np.argsort(pieces, kind="stable")
    firsts = np.flatnonzero(np.diff(pieces[order], prepend=-1))
    along, doubt = DIRECTIONS.T @ middles[order].T, np.abs(DIRECTIONS.T @ halves[order].T)
    return Extents(np.minimum.reduceat(along + doubt, firsts, 1).T, np.maximum.reduceat(along - doubt, firsts, 1).T)


def _excess(spreads: Floats, size_m: Floats) -> Floats:
    """By how much things that spread so far (P, A) stick out of an upright box that is turned to fit them best."""
    level = np.maximum(spreads[:, :-1] - size_m[..., :1], spreads[:, ACROSS] - size_m[..., 1:2]).min(1)
    return np.asarray(np.maximum(level, spreads[:, -1] - size_m[..., 2]))


def _seen_through(
    classes: NDArray[np.uint8], view: View, middles: NDArray[np.float64], first: int, second: int
) -> bool:
    """`middles` has each piece's row, column and depth."""
    rows, columns, metres = (middles[first] + _ALONG * (middles[second] - middles[first])).T
    line = rows.round().astype(np.intp) * classes.shape[1] + columns.round().astype(np.intp)
    behind = view.metres(line) > metres.max() - JUMP_M
    return bool((behind & (classes.take(line) == 0)).mean() > SEEN_THROUGH and metres.max() < view.depth.limit_m - 1)


def _joined(extents: Extents, size_m: Floats, parted: Callable[[int, int], bool]) -> NDArray[np.int32]:
    """Number the objects that pieces make, the largest first. Those that touch join first, then the nearest."""
    # With `low` negated, a union is a maximum, and its two halves add up to the spread.
    reach, groups, count = np.stack([extents.high, -extents.low], 1), np.zeros(len(extents.low), np.int32), 0
    objects, firsts, sizeless = np.empty_like(reach), [], np.isnan(size_m[0])

    def gaps(others: Floats, own: Floats) -> Floats:
        return np.asarray(-(others + own[::-1])[..., :-1].min((1, 2)))

    def fit(others: Floats, own: Floats) -> NDArray[np.bool_]:
        if sizeless:
            return np.asarray((others + own[::-1])[..., -1].min(1) >= -STEP_M)
        return _excess(np.maximum(others, own).sum(1), size_m) <= SLACK_M

    for index, own in enumerate(reach):
        apart = gaps(objects[:count], own)
        touching = np.flatnonzero(apart < TOUCH_M)
        if len(touching) and len(touching := touching[fit(objects[touching], own)]):
            groups[index] = nearest = touching[apart[touching].argmin()]
            np.maximum(objects[nearest], own, out=objects[nearest])
        else:
            objects[count], groups[index], count = own, count, count + 1
            firsts.append(index)
    pairs: list[tuple[float, int, int]] = []
    for second in range(1, 0 if sizeless else count):
        fitting = np.flatnonzero(fit(objects[:second], objects[second]))
        pairs += zip(gaps(objects[fitting], objects[second]), fitting, [second] * len(fitting), strict=True)
    owners = np.arange(count)
    for _, first, second in sorted(pairs):
        owner, other = owners[[first, second]]
        if owner != other and fit(objects[[owner]], objects[other]) and not parted(firsts[first], firsts[second]):
            np.maximum(objects[owner], objects[other], out=objects[owner])
            owners[owners == other] = owner
    return np.unique(owners, return_inverse=True)[1].astype(np.int32)[groups]
