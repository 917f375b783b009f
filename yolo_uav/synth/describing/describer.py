"""`caption`: a line of JSON for each image of a dataset, with its captions and referring expressions."""

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ultralytics.utils import LOGGER, TQDM

from yolo_uav.data.masks import mask_of
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import DataSpec
from yolo_uav.files import refuse_to_overwrite, replacing
from yolo_uav.records import Sample
from yolo_uav.synth.describing.captions import captions_of
from yolo_uav.synth.describing.contents import Contents, narrower_classes
from yolo_uav.synth.describing.expressions import expressions_of


def describe_dataset(spec: DataSpec, split: str | None, out: Path, seed: int, exist_ok: bool) -> list[Path]:
    """Without a `split`, train and val are done. A test split seldom comes with its labels."""
    splits = [split] if split else [name for name in spec.sources if name != "test"] or ["test"]
    paths, narrower = [out / f"{name}.captions.jsonl" for name in splits], narrower_classes(spec.names, spec.parents)
    refuse_to_overwrite(paths, exist_ok)
    for path, samples in zip(paths, [read_split(spec, name) for name in splits], strict=True):
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            for sample in TQDM(samples, f"Describing {path.name.partition('.')[0]}"):
                name, rng = name_and_chance(sample, spec.root, seed)
                file.write(json.dumps({"image": name} | describe(sample, narrower, rng, spec.nadir)) + "\n")
        LOGGER.info(f"Wrote {path}")
    return paths


def name_and_chance(sample: Sample, root: Path, seed: int) -> tuple[str, np.random.Generator]:
    """An image's path from the dataset's root, which with `seed` alone decides its wording."""
    name = Path(os.path.relpath(sample.path, root)).as_posix()
    return name, np.random.default_rng([abs(seed), zlib.crc32(os.fsencode(name))])


def describe(
    sample: Sample, narrower: Sequence[Sequence[int]], rng: np.random.Generator, nadir: bool
) -> dict[str, Any]:
    contents, (width, height), boxes = Contents(sample, narrower), sample.size_wh, sample.boxes_xyxy.tolist()
    captions, expressions = captions_of(contents, rng, nadir), []
    for kind, text, objects in expressions_of(contents, rng):
        mask = mask_of(sample, objects)
        found = [[round(side, 2) for side in boxes[index]] for index in objects]
        expressions.append({"text": text, "kind": kind, "objects": objects, "boxes_xyxy": found, "mask": mask})
    source = "masks" if sample.masks else "boxes"
    return {"width": width, "height": height, "captions": captions, "masks_from": source, "expressions": expressions}
