"""Made-up objects, painted into training crops so that the proposer learns outlines and not a dataset's classes."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MIN_LENGTH_PX, MAX_LENGTH_SHARE = 14, 0.75
MARGIN_PX, MARGIN_SHARE = 2, 0.04
"""People draw a box a little outside an object, and so a shape's box stands off it."""
MAX_GROUPS, TRIES = 4, 6
LIMBED_SHARE, MIN_LIMBED_PX = 0.45, 22
"""Taught only solid shapes, the proposer takes the parts of anything else for objects, and never the whole."""
MAX_SHARED = 0.15
"""A shape is painted only where it hides less than this share of any other object's box, and the reverse."""
Points = NDArray[np.float64]


def paint_shapes(canvas: NDArray[np.uint8], taken_xyxy: NDArray[Any], rng: np.random.Generator) -> NDArray[np.float32]:
    """Paint a few shapes or rows of one shape beside the `taken_xyxy` boxes, and return their boxes."""
    side, source, painted = len(canvas), canvas.copy(), list[Points]()
    lengths = np.exp(rng.uniform(np.log(MIN_LENGTH_PX), np.log(side * MAX_LENGTH_SHARE), rng.integers(MAX_GROUPS) + 1))
    for length in np.sort(lengths)[::-1]:
        size = length / np.array([1, np.exp(abs(rng.normal(0, 0.7)) * (rng.random() < 0.75))])
        angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        limbed = length > MIN_LIMBED_PX and rng.random() < LIMBED_SHARE
        outline = (_limbed if limbed else _outline)(np.maximum(size, 4), rng) @ turn
        margin = MARGIN_PX + MARGIN_SHARE * size.min()
        low, high = outline.min(0) - margin, outline.max(0) + margin
        counts = rng.integers(1, (3, 5)).tolist() if rng.random() < 0.4 else (1, 1)
        places = (np.indices(counts).reshape(2, -1).T * size * (1.03 + abs(rng.normal(0, 0.3)))) @ turn
        taken = np.concatenate([taken_xyxy, np.reshape(painted, (-1, 4))])
        for _ in range(TRIES):
            centres = (places + rng.uniform(-low, np.maximum(side - high, -low))).round()
            boxes = np.column_stack([centres + low, centres + high])
            free = (boxes >= 0).all(1) & (boxes <= side).all(1) & _clear_of(boxes, taken)
            if free.any():
                _stamp(canvas, source, outline, turn, centres[free].astype(int), rng)
                painted.extend(boxes[free])
                break
    return np.array(painted, np.float32).reshape(-1, 4)


def _outline(size_wh: Points, rng: np.random.Generator) -> Points:
    """A rectangle with corners from sharp to round, an ellipse, a polygon or a star, around the origin."""
    kind, angles = rng.random(), (np.arange(32) + 0.5) * np.pi / 16
    if kind > 0.7:
        count = rng.integers(3, 7) * 2
        angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 2 * np.pi / count
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    if kind < 0.5:
        radius = size_wh.min() / 2 * rng.uniform(-1.5, 1.3, 1).clip(0, 1)
        return ring * radius + np.sign(ring) * (size_wh / 2 - radius)
    if kind > 0.7:
        ring *= rng.uniform(0.7, 1, (len(ring), 1))
        ring[::2] *= min(rng.uniform(0.2, 1.6), 1)
    return ring * size_wh / 2


def _limbed(size_wh: Points, rng: np.random.Generator) -> Points:
    """A spine along x, with a few swept limbs to each side or with many, as on a comb."""
    many = size_wh[0] > 2 * max(MIN_LIMBED_PX, 0.6 * size_wh[1]) and rng.random() < 0.7
    count = rng.integers(6, 16) if many else rng.integers(1, 4)
    spine, step = rng.uniform(0.06, 0.2), 2 / count
    roots = (np.arange(count) + 0.5 + rng.uniform(-0.3, 0.3, count) * (not many)) * step - 1
    sweep, width = rng.normal(0, 0.25) * (not many), rng.uniform(0.15, 0.35) * min(step, 0.6)
    xs = np.array([-1, -1, 1, 1]) * np.array([1, taper := rng.uniform(0.2, 1), taper, 1]) * width
    is_tip, sides = np.array([0, 1, 1, 0]), []
    for side in (1, -1):
        if side == 1 or many:
            reaches = rng.uniform(0.3, 1, (count, 1))
            reaches /= reaches.max()
        limbs = np.stack([roots[:, None] + xs + is_tip * sweep * reaches, np.maximum(is_tip * reaches, spine)], axis=-1)
        sides.append(np.vstack([[-1, spine / 2], limbs.reshape(-1, 2), [1, spine / 2]])[::side] * (1, side))
    return np.vstack(sides) * size_wh / 2


def _clear_of(boxes: Points, others: Points) -> NDArray[np.bool_]:
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    areas = [(b[:, 2:] - b[:, :2]).prod(1) for b in (boxes, others)]
    return np.all(sides.clip(min=0).prod(-1) <= MAX_SHARED * np.minimum(areas[0][:, None], areas[1]), axis=1)


def _stamp(
    canvas: NDArray[np.uint8],
    source: NDArray[np.uint8],
    outline: Points,
    turn: Points,
    centres: NDArray[np.int64],
    rng: np.random.Generator,
) -> None:
    """Draw the shape once, on a sprite with premultiplied alpha, and lay that at each centre."""
    extent = np.abs(outline).max(0)
    shadow = rng.normal(0, 1 + 0.12 * extent.min(), 2)
    half = np.ceil(extent + np.abs(shadow) + 3).astype(int)
    sprite = np.zeros((2 * half[1], 2 * half[0], 4), np.uint8)

    def draw(points: Points, opacity: float, thickness: int = 0, colour: Points | None = None) -> None:
        if colour is None:
            colour = (rng.uniform(30, 230) + rng.normal(0, rng.uniform(0, 45), 3)).clip(0, 255)
        fixed_point, paint = (
            [((points + half - 0.5) * 16).astype(np.int32)],
            (np.append(colour, 255) * opacity).tolist(),
        )
        if thickness:
            cv2.polylines(sprite, fixed_point, True, paint, thickness, cv2.LINE_AA, 4)
        else:
            cv2.fillPoly(sprite, fixed_point, paint, cv2.LINE_AA, 4)

    if rng.random() < 0.4:
        draw(outline + shadow, rng.uniform(0.3, 0.8), colour=np.full(3, 15.0))
    only_rim = rng.random() < 0.25
    opacity = rng.uniform(0, 0.25) if only_rim else min(rng.uniform(0.35, 1.3), 1)
    draw(outline, opacity)
    if rng.random() < 0.3:
        draw(outline * rng.uniform(0.5, 0.85), opacity)
    ink, strength = np.full(3, rng.uniform(0, 255)), rng.uniform(max(opacity, 0.3), 1)
    for _ in range(rng.integers(1, 5) * (rng.random() < 0.5)):
        share = rng.uniform(0.1, 0.45)
        mark = _outline(np.ptp(outline @ turn.T, axis=0) * share * rng.uniform(0.3, 1, 2), rng) @ turn
        draw(mark + rng.choice(outline) * rng.uniform(0, 1 - share), strength, int(rng.integers(2)), ink)
    if only_rim or rng.random() < 0.35:
        draw(outline, strength, 1 + rng.integers(1 + extent.min() // 20), ink)

    soft = cv2.GaussianBlur(sprite, (0, 0), rng.uniform(0.3, 0.9)).astype(np.float32)
    alpha = soft[..., 3:] / 255
    # The grain of another part of the photo keeps a shape from standing out by its smoothness.
    grain = cv2.getRectSubPix(source, (2 * half).tolist(), rng.uniform(0, len(source), 2).tolist()).astype(np.float32)
    layer = soft[..., :3] + (grain - cv2.blur(grain, (7, 7))) * alpha * rng.uniform(0, 0.8)
    for corner in centres - half:
        (x1, y1), (x2, y2) = corner.clip(0), (corner + 2 * half).clip(max=len(canvas))
        part = np.s_[y1 - corner[1] : y2 - corner[1], x1 - corner[0] : x2 - corner[0]]
        canvas[y1:y2, x1:x2] = (canvas[y1:y2, x1:x2] * (1 - alpha[part]) + layer[part]).clip(0, 255)
