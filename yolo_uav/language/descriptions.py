"""The texts of a dataset's images: from the files that its YAML names under `captions`, else made from its labels."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hotcoco import mask as coco_masks
from ultralytics.utils import LOGGER

from yolo_uav.data.masks import RunLengths, mask_of, united
from yolo_uav.data.merging import Datasets
from yolo_uav.data.sensors import Sensors
from yolo_uav.data.spec import DataSpec
from yolo_uav.errors import BadFileError, one_line, suggest
from yolo_uav.files import read_text
from yolo_uav.language.sentences import checked_sentence
from yolo_uav.records import Sample
from yolo_uav.synth.describing.captions import captions_of
from yolo_uav.synth.describing.contents import Contents, narrower_classes
from yolo_uav.synth.describing.describer import name_and_chance
from yolo_uav.synth.describing.expressions import expressions_of

MAX_FILE_BYTES = 2 << 30
INSIDE_SHARE = 0.5
"""Where only a mask is given, it means the objects that have this much of themselves in it."""
Lines = dict[Path, list[tuple[str, dict[str, Any]]]]
"""For each image, its lines' places and contents."""


class Referral(NamedTuple):
    kind: str
    text: str
    objects: list[int]
    mask: RunLengths | None = None
    """If it is not simply that of the objects."""


class Described(NamedTuple):
    sample: Sample
    captions: list[str]
    expressions: list[Referral]


def read_described(args: Any, split: str, needs: str) -> tuple[Datasets, list[Described]]:
    """The split's images that have some of what a task `needs`: `captions` or `expressions`."""
    datasets = Datasets.load(args.data, args.root)
    datasets, described = datasets.using([(colour := datasets.spec.sensors.colour).name]), []
    if not Sensors((replace(colour, kind="colour", border_px=()),)).plain:
        raise BadFileError(f"This model takes ordinary pictures, which the {colour.name} of {args.data} are not.")
    for member in datasets.members:
        samples = Datasets((member,), datasets.spec).read(split, args.fraction)
        own = list((_given if member.texts("captions", split) else _made)(member, datasets.spec, split, samples))
        described += (kept := [item for item in own if getattr(item, needs)])
        if len(kept) < len(own) and member.texts("captions", split):
            LOGGER.warning(f"{split}: {len(own) - len(kept)} of {len(own)} images have no {needs}, and are left out.")
    if not described:
        remedy = "Check its labels, and the files under its `captions` key"
        raise BadFileError(f"No image in the {split} split of {args.data} has {needs}. {remedy}.")
    return datasets, described


def _made(member: DataSpec, merged: DataSpec, split: str, samples: list[Sample]) -> Iterator[Described]:
    """What `caption` writes by default, whatever the run's seed, so that scores can be compared."""
    narrower = narrower_classes(merged.names, merged.parents)
    for sample in samples:
        contents, rng = Contents(sample, narrower), name_and_chance(sample, member.root, seed=0)[1]
        captions = captions_of(contents, rng, member.nadir)
        yield Described(sample, captions, [Referral(*found) for found in expressions_of(contents, rng)])


def _given(member: DataSpec, merged: DataSpec, split: str, samples: list[Sample]) -> Iterator[Described]:
    lines: Lines = {}
    for path in member.paths(member.texts("captions", split)):
        for number, text in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
            if text.strip():
                where = f"{path}:{number}"
                line = _parsed(text, where)
                lines.setdefault(member.paths((line["image"],))[0].resolve(), []).append((where, line))
    if lines.keys().isdisjoint(sample.path.resolve() for sample in samples):
        example = name_and_chance(samples[0], member.root, 0)[0]
        raise BadFileError(
            f"The `captions` of {member.yaml_path} name no image of its {split} split. Give each as a path from "
            f"{member.root}, such as {example}."
        )
    for sample in samples:
        described = Described(sample, [], [])
        for where, line in lines.get(sample.path.resolve(), ()):
            try:
                described.captions.extend(map(checked_sentence, _listed(line, "captions")))
                described.expressions.extend(_referral(item, sample) for item in _listed(line, "expressions"))
            except (ValueError, TypeError, KeyError, OverflowError) as error:
                raise BadFileError(f"{where}: {one_line(error).rstrip('.')}. Correct that line.") from None
        yield described


def _parsed(text: str, where: str) -> dict[str, Any]:
    try:
        line = json.loads(text)
    except (ValueError, RecursionError):
        line = None
    if not isinstance(line, dict) or not isinstance(line.get("image"), str) or "\0" in line["image"]:
        raise BadFileError(f'{where}: each line must be JSON such as {{"image": "a.jpg", "captions": ["A ship."]}}.')
    if line.keys().isdisjoint(keys := ("captions", "expressions")):
        hint = next(filter(None, (suggest(key, keys) for key in line)), " Add one of them.")
        raise BadFileError(f"{where}: this has neither `captions` nor `expressions`.{hint}")
    return line


def _listed(line: dict[str, Any], key: str) -> list[Any]:
    value = line.get(key) or []
    return value if isinstance(value, list) else [value]


def _referral(item: Any, sample: Sample) -> Referral:
    if not isinstance(item, dict) or "text" not in item or item.keys().isdisjoint(("objects", "mask")):
        raise ValueError("an expression needs `text`, and `objects` or `mask`")
    count = len(sample.class_ids)
    mask = united([item["mask"]], sample.size_wh[::-1]) if item.get("mask") else None
    objects = item.get("objects") or []
    if mask and "objects" not in item and count:
        inside = coco_masks.iou([mask_of(sample, [index]) for index in range(count)], [mask], [True])
        objects = [index for index in range(count) if inside[index][0] >= INSIDE_SHARE]
    if not isinstance(objects, list) or not all(type(index) is int and 0 <= index < count for index in objects):
        raise ValueError(f"`objects` must list indices of the image's {count} boxes, from 0")
    return Referral(str(item.get("kind", "")), checked_sentence(item["text"]), objects, mask)
