"""`annotate`: label every frame of a recording, and write the labels as COCO."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import joblib
from ultralytics.utils import LOGGER, TQDM

from yolo_uav.data.formats import synth
from yolo_uav.data.formats.labels import Problem
from yolo_uav.data.formats.pairing import seeded_split
from yolo_uav.data.formats.uemm_air import VAL_SHARE
from yolo_uav.data.headers import upright_size
from yolo_uav.data.masks import outline_objects
from yolo_uav.data.reading import MAX_SHOWN, listed
from yolo_uav.data.spec import DataSpec
from yolo_uav.errors import ArgumentError, BadFileError, one_line
from yolo_uav.files import refuse_to_overwrite, replacing, write_bytes, write_yaml
from yolo_uav.geo.camera import Camera
from yolo_uav.synth.labelling.depth import View
from yolo_uav.synth.labelling.instances import separate
from yolo_uav.synth.labelling.legend import Legend
from yolo_uav.synth.labelling.recordings import Shot, find_shots
from yolo_uav.synth.rendering import settings
from yolo_uav.synth.rendering.folder import MIN_OBJECT_PIXELS

LEFT_OUT = "frames left out"
STRANGE_COLOURS = "masks with colours that are not in the palette, which were taken as background"
FILES = ("annotations.json", "train.json", "val.json", "data.yaml")


class Labelled(NamedTuple):
    image: dict[str, Any] | None
    objects: list[dict[str, Any]]
    problem: Problem | None = None


def annotate_recording(spec: DataSpec, out: Path, exist_ok: bool) -> Path:
    """A faulty frame is reported once all the others have been written."""
    legend, shots = Legend(spec), find_shots(spec.root)
    paths = [out / name for name in FILES]
    if paths[3].resolve() == spec.yaml_path.resolve() or (out / settings.FILE).exists():
        raise ArgumentError(f"{paths[3]} describes the data, and would be replaced. Give another folder as out=.")
    refuse_to_overwrite(paths, exist_ok)
    groups = [shot.sequence for shot in shots]
    groups = groups if len(set(groups)) > 1 else [str(index * 5 // len(shots)) for index in range(len(shots))]
    for_val = set(seeded_split(set(groups), "val", VAL_SHARE))
    problems: list[Problem] = []
    work = joblib.Parallel(-1, prefer="threads", return_as="generator")
    results = work(joblib.delayed(_label_or_report)(shot, legend) for shot in shots)
    with ExitStack() as stack:
        whole, train, val = (stack.enter_context(_coco_file(path, legend.names)) for path in paths[:3])
        for number, (image, objects, problem) in enumerate(TQDM(results, f"Labelling {spec.root}", len(shots))):
            problems += filter(None, [problem])
            if image:
                image["id"] = number + 1
                whole.add(image, objects)
                (val if groups[number] in for_val else train).add(image, objects)
    splits = {split: f"{split}.json" for split, file in (("train", train), ("val", val)) if file.images}
    content = {**splits, "images": str(spec.root), "names": [*spec.names], "ignore": legend.names[len(spec.names) :]}
    write_yaml(paths[3], content)
    LOGGER.info(f"Wrote {whole.count} objects in {len(whole.images)} images to {paths[0]}")
    (report := out / "problems.txt").unlink(missing_ok=True)
    if problems:
        write_bytes(report, "\n".join([*listed(problems), ""]).encode())
        LOGGER.warning("\n".join(listed(problems, MAX_SHOWN)))
        faults = f"{len(problems)} of {len(shots)} frames had a fault; {report} lists them"
        raise BadFileError(f"{str(problems[0]).rstrip('.')}. {faults}. The other labels are in {paths[0]}.")
    return paths[0]


def _label_or_report(shot: Shot, legend: Legend) -> Labelled:
    try:
        return label(shot, legend)
    except BadFileError as error:
        return Labelled(None, [], Problem(LEFT_OUT, str(error)))
    except OSError as error:  # Only the colour image's header is read unguarded.
        return Labelled(None, [], Problem(LEFT_OUT, str(shot.image), one_line(error)))


def label(shot: Shot, legend: Legend) -> Labelled:
    (classes, strangers), depth = legend.read_mask(shot.mask), legend.read_depth(shot.depth, shot.depth_type)
    height, width = classes.shape
    sizes = {shot.depth: depth.values.shape[::-1]} | ({shot.image: upright_size(shot.image)} if shot.image else {})
    for path, (across, down) in sizes.items():
        if (across, down) != (width, height):
            raise BadFileError(f"{path} is {across}x{down}, but its mask is {width}x{height}. Record both at one size.")
    facts = synth.read_record(shot.record) if shot.record else shot.facts
    flight = facts.get("flight") or {}
    position_m, fov_deg = (0, 0, flight.get("altitude_m", 0)), flight.get("fov_deg", legend.fov_deg)
    view = View(depth, Camera((width, height), fov_deg, position_m, pitch_deg=flight.get("pitch_deg", -90)))
    numbers, kinds = separate(classes, view.levelled(classes == 0, "pitch_deg" in flight), legend.sizes_m)
    objects = [
        {"category_id": kinds[number - 1], "iscrowd": int(shape["area"] < MIN_OBJECT_PIXELS), **shape}
        for number, shape in outline_objects(numbers).items()
    ]
    image = {"width": width, "height": height} | {key: facts[key] for key in ("flight", "scene") if facts.get(key)}
    image["file_name"] = (shot.image or shot.mask).relative_to(legend.spec.root).as_posix()
    problem = Problem(STRANGE_COLOURS, str(shot.mask), f"not in the palette: {strangers}") if strangers else None
    return Labelled(image, objects, problem)


class _CocoWriter:
    """Writes the annotations as they come, since a recording's masks may not fit in memory."""

    def __init__(self, file: Any) -> None:
        self.file, self.count = file, 0
        self.images: list[dict[str, Any]] = []

    def add(self, image: dict[str, Any], objects: list[dict[str, Any]]) -> None:
        self.images.append(image)
        for item in objects:
            self.file.write(
                "," * bool(self.count) + json.dumps({"id": self.count + 1, "image_id": image["id"], **item})
            )
            self.count += 1


@contextmanager
def _coco_file(path: Path, names: list[str]) -> Iterator[_CocoWriter]:
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(f'{{"info": {{}}, "categories": {json.dumps(categories)}, "annotations": [')
        yield (writer := _CocoWriter(file))
        file.write(f'], "images": {json.dumps(writer.images)}}}')
