"""What passes from a format's reader to the collector, and the reading of label files that formats share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from yolo_uav.data.formats.pairing import Finder
from yolo_uav.errors import BadFileError
from yolo_uav.files import read_text

if TYPE_CHECKING:
    from yolo_uav.data.spec import DataSpec

MAX_TEXT_BYTES = 64 << 20
BAD_ROW = "label rows skipped"
NO_IMAGE = "labelled or listed images that are missing"
NO_LABELS = "images left out because they have no labels"

Box = tuple[float, float, float, float]
T = TypeVar("T")
_FIELD = re.compile(r"[^\s,;|()\"'\x1a\ufeff]+")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet's #N/A or #REF! starts a bad row instead.


class Row(NamedTuple):
    """One object as its file gives it, not yet checked."""

    label: str | float | None
    """A class's name, or its index in `names`, or None for a region that hides every class."""
    xyxy: Box
    ignored: bool = False
    mask: Any = None
    where: str = ""
    """The file and line."""

    def at(self, where: str) -> Row:
        """`_replace` is too slow for a dataset's million rows."""
        return Row(self.label, self.xyxy, self.ignored, self.mask, where)


@dataclass(slots=True)
class Entry:
    """One image and its rows, which may be read from their file only as they are iterated."""

    image: Path
    rows: Iterable[Row] = ()
    normalised: bool = False
    """Coordinates are shares of the image's width and height."""
    stated_wh: tuple[Any, Any] = (None, None)
    """The size that the labels say the image has."""
    sequence: str | None = None
    flight: dict[str, float] = field(default_factory=dict)
    scene: dict[str, str] = field(default_factory=dict)


class Problem(NamedTuple):
    """Something that was wrong but did not stop the reading."""

    kind: str
    where: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.where}: {self.detail}" if self.detail else self.where


@dataclass
class Scan:
    """One reading of one split."""

    spec: DataSpec
    split: str
    files: Finder = field(default_factory=Finder)
    problems: list[Problem] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)
    """The classes that the label files list ahead of their boxes."""

    def report(self, kind: str, where: str | Path, detail: str = "") -> None:
        self.problems.append(Problem(kind, str(where), detail))

    def folders(self, key: str) -> list[Path]:
        """The folders that the YAML's `images` or `labels` key gives for this split."""
        return [self.files.require(path) for path in self.spec.paths(self.spec.texts(key, self.split))]

    def pair(
        self, images: Iterable[Path], suffix: str, places: Callable[[Path], Sequence[Path]], unlabelled: str = NO_LABELS
    ) -> list[tuple[Path, Path | None]]:
        """Give each image its label file from the first of its `places` that has one, and report those without."""
        sensors = self.spec.sensors

        def label_of(image: Path) -> Path | None:
            stems = dict.fromkeys([image.stem, sensors.bare_stem(image)])
            return next(filter(None, (self.files.named(stem, places(image), [suffix]) for stem in stems)), None)

        pairs = [(image, label_of(image)) for image in images if not sensors.is_beside_first(image)]
        if pairs and not any(label for _, label in pairs):
            image = pairs[0][0]
            raise BadFileError(
                f"None of the {len(pairs)} {self.split} images has a label file: {image} should have "
                f"{places(image)[0] / image.stem}{suffix}. Put the labels there, or set `format:` in the data YAML."
            )
        self.problems += [Problem(unlabelled, str(image)) for image, label in pairs if not label]
        return pairs

    def report_strays(self, pairs: list[tuple[Path, Path | None]], roots: Iterable[Path] = ()) -> None:
        """Report the label files that lie among those of `pairs`, or anywhere under `roots`, but have no image."""
        used = {label for _, label in pairs if label}
        suffixes = {label.suffix.lower() for label in used}
        folders = dict.fromkeys((label.parent for label in used), False) | dict.fromkeys(roots, True)
        found = {label for folder, deep in folders.items() for label in self.files.walk(folder, suffixes, deep)}
        for label in sorted(found - used):
            if label.name != "classes.txt":
                self.report(NO_IMAGE, label, "no image has this name")

    def listed_images(
        self, listing: Path, folders: Sequence[Path], name_of: Callable[[str], str] = str
    ) -> Iterator[Path]:
        """The images that a text file lists, one a line, each found in the first of `folders` that has it."""
        lines = list(numbered_lines(listing))
        if not lines:
            self.report("empty lists", listing, "it names no image")
        for number, line in lines:
            if image := self.files.image(name_of(line.strip('"')), folders):
                yield image
            else:
                self.report(NO_IMAGE, f"{listing}:{number}", f"'{line[:200]}' is not in {folders[0]}")

    def parsed(self, path: Path, parse: Callable[[str], T | None], form: str) -> Iterator[tuple[str, T]]:
        """Parse each line of a text file, and say where it was. `parse` raises ValueError for a line not in `form`."""
        lines = list(numbered_lines(path))
        failures = 0
        for number, line in lines:
            try:
                value = parse(line)
            except ValueError:
                failures += 1
                self.report(BAD_ROW, f"{path}:{number}", f"{line[:60]!r} is not `{form}`")
                continue
            if value is not None:
                yield f"{path}:{number}", value
        if failures == len(lines) > 1:
            number, line = lines[0]
            remedy = "Correct the file, or `format:` in the data YAML."
            raise BadFileError(f"{path}:{number}: {line[:60]!r} is not `{form}`, nor is any other row. {remedy}")

    def rows(self, path: Path, parse: Callable[[str], Row | None], form: str) -> Iterator[Row]:
        """The rows of a text file that describes one image."""
        return (row.at(where) for where, row in self.parsed(path, parse, form))


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a text file that are neither blank nor comments."""
    for number, line in enumerate(read_text(path, MAX_TEXT_BYTES).split("\n"), 1):
        if "\0" in line:
            raise BadFileError(f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8.")
        if _FIELD.search(line) and not _COMMENT.match(line):
            yield number, line.strip()


def fields(line: str) -> list[str]:
    """Split a row at spaces, commas, semicolons, bars, brackets and quotes."""
    return _FIELD.findall(line)


def numbers(line: str, count: int) -> list[float]:
    """Exactly `count` numbers, so that an empty cell cannot shift the others into the wrong columns."""
    values = list(map(float, fields(line)))
    if len(values) != count:
        raise ValueError(line)
    return values


def from_xywh(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def around(points: Sequence[float]) -> Box:
    """The upright box around `x y x y ...`."""
    if len(points) < 6 or len(points) % 2 or not all(map(isfinite, points)):
        raise ValueError(points)
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
