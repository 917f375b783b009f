"""Taking part of a dataset: some classes, or some images."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from yolo_uav.errors import ArgumentError, suggest
from yolo_uav.records import EVERY_CLASS, Sample
from yolo_uav.text.names import name_key

if TYPE_CHECKING:
    from yolo_uav.data.spec import DataSpec

Others = Literal["drop", "ignore", "background"]
Item = TypeVar("Item")
SINGLE_CLASS = "item"


def find_classes(typed: Iterable[str | int], names: Sequence[str], argument: str) -> tuple[str, ...]:
    """The members of `names`, in their order, that an argument lists by name or by number."""
    by_key = {str(index): name for index, name in enumerate(names)} | {name_key(name): name for name in names}
    found = set()
    for word in map(str, typed):
        if word.startswith("-") or name_key(word) not in by_key:
            hint = suggest(word, names) or f" The classes are: {', '.join(names)}."
            raise ArgumentError(f"{argument}: '{word}' is not one of the classes.{hint}")
        found.add(by_key[name_key(word)])
    return tuple(name for name in names if name in found)


def held_out_classes(holdout: Sequence[str], spec: DataSpec) -> tuple[str, ...]:
    """Read `holdout=`, whose words are classes or the names of splits in the data YAML."""
    splits = {name_key(name): classes for name, classes in spec.splits.items()}
    words = [name for word in holdout for name in splits.get(name_key(word), (word,))]
    try:
        return find_classes(words, spec.names, "holdout")
    except ArgumentError as error:
        raise ArgumentError(f"{error} Named splits: {', '.join(spec.splits) or 'none'}.") from None


def keep_classes(samples: Sequence[Sample], names: Sequence[str], others: Others) -> list[Sample]:
    """Renumber the samples to `names`. An object of another class costs its image, is ignored, or is background."""
    names, before = tuple(names), samples[0].names
    if names == before:
        return list(samples)
    gone, numbers = EVERY_CLASS - 1, {name_key(name): number for number, name in enumerate(names)}
    # The last entry takes EVERY_CLASS, which is -1, to itself.
    renumbered = np.array([*(numbers.get(name_key(name), gone) for name in before), EVERY_CLASS])
    labelled = {s: frozenset(renumbered[list(s)].tolist()) - {gone} for s in {s.labelled for s in samples}}
    kept = []
    for sample in samples:
        class_ids, region_ids = renumbered[sample.class_ids], renumbered[sample.ignored_class_ids]
        stays = class_ids != gone
        if others == "drop" and (gone in class_ids or gone in region_ids):
            continue
        regions = np.concatenate([sample.ignored_xyxy, sample.boxes_xyxy[~stays]])
        region_ids = np.concatenate([region_ids, class_ids[~stays]])
        ignored = (region_ids != gone) | (others == "ignore")
        kept.append(
            replace(
                sample,
                names=names,
                labelled=labelled[sample.labelled],
                boxes_xyxy=sample.boxes_xyxy[stays],
                class_ids=class_ids[stays],
                masks=sample.masks and tuple(mask for mask, keep in zip(sample.masks, stays, strict=True) if keep),
                ignored_xyxy=regions[ignored],
                ignored_class_ids=region_ids[ignored].clip(min=EVERY_CLASS),
            )
        )
    return kept


def as_single_class(samples: Sequence[Sample]) -> list[Sample]:
    """Ultralytics' `single_cls`."""
    names, labelled = (SINGLE_CLASS,), frozenset([0])
    return [
        replace(s, names=names, labelled=labelled, class_ids=s.class_ids * 0, ignored_class_ids=s.ignored_class_ids * 0)
        for s in samples
    ]


def spread(items: Sequence[Item], amount: float) -> list[Item]:
    """A share (up to 1.0) or a count (an int) of `items`, evenly spaced, since datasets are often sorted by class."""
    count = min(amount if isinstance(amount, int) else max(round(amount * len(items)), 1), len(items))
    return [items[index * len(items) // count] for index in range(count)]
