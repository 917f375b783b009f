"""Reading one split of a dataset, in place, into `Sample` records."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ultralytics.utils import LOGGER, TQDM

from yolo_uav import clock
from yolo_uav.data.download import can_download, download_dataset, missing_dataset
from yolo_uav.data.formats import READERS, yolo
from yolo_uav.data.formats.collector import REPAIRED, Collector
from yolo_uav.data.formats.labels import BAD_ROW, Entry, Problem, Scan
from yolo_uav.data.formats.pairing import AbsentError, plain_errors
from yolo_uav.errors import ArgumentError, BadFileError
from yolo_uav.records import Sample
from yolo_uav.text.names import distinct, name_key

if TYPE_CHECKING:
    from yolo_uav.data.spec import DataSpec

UNREADABLE_LABELS = "label files that cannot be read, each of which would stop a run"
MAX_SHOWN = 5
"""How many problems of each kind are logged."""


def read_split(spec: DataSpec, split: str) -> list[Sample]:
    """Read "train", "val" or "test", always in the same order, and log what was repaired or left out."""
    samples, problems = scan_split(spec, split)
    for paragraph in listed(problems, MAX_SHOWN):
        LOGGER.warning(f"{split}: {paragraph}")
    return samples


def listed(problems: list[Problem], limit: int | None = None) -> list[str]:
    """A paragraph for each kind of problem, with its count and the first `limit` of them."""
    paragraphs = []
    for kind, count in Counter(problem.kind for problem in problems).items():
        shown = [f"  {problem}" for problem in problems if problem.kind == kind][:limit]
        more = [f"  and {count - len(shown)} more"] if count > len(shown) else []
        paragraphs.append("\n".join([f"{kind}: {count}", *shown, *more]))
    return paragraphs


def scan_split(spec: DataSpec, split: str, thorough: bool = False) -> tuple[list[Sample], list[Problem]]:
    """Like `read_split`, but return every problem instead of logging the first few.

    If `thorough`, the problems include each repair, and each label file that would otherwise be an error.
    """
    with plain_errors():
        scan, entries = _list_entries(spec, split)
        collector = Collector(scan)
        samples: list[Sample] = []
        with TQDM(entries, desc=f"{split}: reading {spec.root}") as bar:
            for entry in bar:
                try:
                    samples += filter(None, [collector.sample(entry)])
                except BadFileError as error:
                    if not thorough:
                        raise
                    scan.report(UNREADABLE_LABELS, str(error))
    boxes = sum(len(sample.class_ids) for sample in samples)
    bad_rows = [problem for problem in scan.problems if problem.kind == BAD_ROW]
    if not samples or (bad_rows and not boxes):
        cause = f"(First problem: {(bad_rows or scan.problems)[0]}) " if scan.problems else ""
        remedy = f"Check `{split}`, `format` and `names` in {spec.yaml_path}."
        raise BadFileError(f"The {split} split in {spec.root} has no usable labelled image. {cause}{remedy}")
    if not boxes:
        scan.report("splits with no box at all", spec.root, "every image is a background")
    empty = sum(not len(sample.class_ids) for sample in samples)
    repairs = f", {len(collector.repairs)} {REPAIRED}" if collector.repairs else ""
    LOGGER.info(f"{split}: {len(samples)} images, {boxes} boxes, {empty} backgrounds{repairs}")
    return samples, scan.problems + collector.repairs * thorough


def names_in_labels(spec: DataSpec) -> tuple[str, ...]:
    """The classes of the training labels: in the order that a COCO file declares them, else alphabetical."""
    with plain_errors():
        scan, entries = _list_entries(spec, next(iter(spec.sources)))
        found = scan.declared or sorted({str(row.label) for entry in entries for row in entry.rows}, key=_alphabetical)
    ignored = set(map(name_key, spec.texts("ignore")))
    return tuple(name for name in distinct(found) if name_key(name) not in ignored)


def _alphabetical(name: str) -> tuple[str, str]:
    return name_key(name), name


def _list_entries(spec: DataSpec, split: str) -> tuple[Scan, list[Entry]]:
    """List a split's images in the publisher's layout, else in Ultralytics' conversion of it, else download it."""
    if split not in spec.sources:
        raise ArgumentError(f"{spec.yaml_path} has no `{split}:` key. Add one, or use: {', '.join(spec.sources)}.")
    scan = Scan(spec, split)
    try:
        return scan, list(READERS[spec.format](scan, spec.paths(spec.sources[split])))
    except AbsentError as error:
        absent = error.path
    converted = spec.paths(spec.texts("converted", split))
    if converted and converted[0].exists():
        LOGGER.info(f"{split}: reading Ultralytics' converted labels, which hold no ignored regions")
        return scan, list(yolo.read(scan, converted))
    if not can_download(spec):
        raise missing_dataset(spec, absent)
    with clock.stopped():
        download_dataset(spec)
    return _list_entries(spec, split)
