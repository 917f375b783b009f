"""Referring expressions of the paper's three kinds. One that a reader could take to mean other objects is not made."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from yolo_uav.synth.describing.contents import PLACES, Area, Contents
from yolo_uav.synth.describing.wording import noun
from yolo_uav.synth.scenes.meshes import pick

MOST_OF_A_KIND = 6
"""Of those by place, and of the relative ones."""
MARGIN = 0.02
"""An object this near to a dividing line, as a share of the image, is on neither side."""
NEARER_BY = 1.3
_SIDES = {"to the left of": (0, -1), "to the right of": (0, 1), "above": (1, -1), "below": (1, 1)}
_WHOLE_CLASS = ("all of the {many} in the image", "all the {many}", "every {one}")
_IN_PLACE = ("in the {} of the image", "in the {}", "at the {} of the frame")


class Expression(NamedTuple):
    kind: str
    """`class`, `place` or `relative`."""
    text: str
    objects: list[int]
    """Indices of the sample's boxes."""


def expressions_of(contents: Contents, rng: Generator) -> list[Expression]:
    whole, placed = list(_by_class(contents, rng)), list(_by_place(contents, rng))
    # What another object is placed against must be the only one that its words fit: alone of its class, if it can be.
    anchors = {found.objects[0]: found.text for found in (*placed, *whole) if len(found.objects) == 1}
    relative = islice(_relative(contents, rng, anchors), MOST_OF_A_KIND)
    return [*whole, *(placed[i] for i in sorted(rng.permutation(len(placed))[:MOST_OF_A_KIND])), *relative]


def _the(contents: Contents, kind: str, chosen: NDArray[np.bool_], rest: str) -> Expression:
    objects = np.flatnonzero(chosen).tolist()
    word = noun(contents.sample.names[contents.class_ids[objects[0]]]).form(len(objects))
    return Expression(kind, f"the {word} {rest}".strip(), objects)


def _by_class(contents: Contents, rng: Generator) -> Iterator[Expression]:
    for class_id in filter(contents.is_exact, contents.present):
        found = _the(contents, "class", contents.class_ids == class_id, "")
        text = pick(rng, _WHOLE_CLASS).format_map(noun(contents.sample.names[class_id])._asdict())
        yield found._replace(text=text) if len(found.objects) > 1 else found


def _by_place(contents: Contents, rng: Generator) -> Iterator[Expression]:
    for place, area in PLACES.items():
        surely, perhaps = contents.inside(area, -MARGIN), contents.inside(area, MARGIN)
        for class_id in np.unique(contents.class_ids[surely]).tolist():
            own = contents.class_ids == class_id
            if (surely == perhaps)[own].all() and contents.is_exact(class_id, area):
                yield _the(contents, "place", own & surely, pick(rng, _IN_PLACE).format(place))


def _relative(contents: Contents, rng: Generator, anchors: dict[int, str]) -> Iterator[Expression]:
    choices = list(product(anchors, contents.present, [*_SIDES, "nearest to"]))
    for anchor, class_id, relation in (choices[i] for i in rng.permutation(len(choices))):
        if class_id != contents.class_ids[anchor]:
            side = _SIDES.get(relation)
            chosen = _beside(contents, anchor, class_id, *side) if side else _nearest(contents, anchor, class_id)
            if chosen is not None:
                yield _the(contents, "relative", chosen, f"{relation} {anchors[anchor]}")


def _beside(contents: Contents, anchor: int, class_id: int, axis: int, sign: int) -> NDArray[np.bool_] | None:
    """All of the class on that side, if each of them is past the anchor's edge and more that way than across."""
    offsets = (contents.centres - contents.centres[anchor]) * contents.sample.size_wh
    chosen = (contents.class_ids == class_id) & (sign * offsets[:, axis] > -MARGIN * contents.sample.size_wh[axis])
    edge, middle = contents.boxes[anchor, axis + 2 * (sign > 0)], float(contents.centres[anchor, axis])
    clear = (sign * (contents.centres[:, axis] - edge) > 0) & (2 * sign * offsets[:, axis] > abs(offsets[:, 1 - axis]))
    half = [0.0, 0.0, 1.0, 1.0]
    half[axis + 2 * (sign < 0)] = middle
    area: Area = half[0], half[1], half[2], half[3]
    return chosen if chosen.any() and clear[chosen].all() and contents.is_exact(class_id, area) else None


def _nearest(contents: Contents, anchor: int, class_id: int) -> NDArray[np.bool_] | None:
    """One of several, if neither the next one nor anything in doubt is nearly as close."""
    centre, size_wh, doubtful = contents.centres[anchor], contents.sample.size_wh, contents.doubtful(class_id)
    own = np.where(
        contents.class_ids == class_id, np.linalg.norm((contents.centres - centre) * size_wh, axis=1), np.inf
    )
    others = np.linalg.norm((centre.clip(doubtful[:, :2], doubtful[:, 2:]) - centre) * size_wh, axis=1)
    second = np.sort(own)[1]
    return own == own.min() if np.isfinite(second) and own.min() * NEARER_BY < others.min(initial=second) else None
