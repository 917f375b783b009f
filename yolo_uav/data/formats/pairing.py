"""Finding a dataset's files whatever their letter case or Unicode form, and sharing them out between splits."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from yolo_uav.errors import BadFileError, YOLOUAVError, one_line

IMAGE_SUFFIXES = (".jpg", ".png", ".tif", ".jpeg", ".tiff", ".bmp", ".webp", ".avif", ".jp2", ".mpo", ".dng", ".heic")


class AbsentError(Exception):
    """A part of the layout is not on disk. `reading` answers with another layout, a download or an explanation."""

    def __init__(self, path: Path) -> None:
        self.path = path


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what the file system refuses (no permission, a full disk, a file where a folder should be) into one line."""
    try:
        yield
    except OSError as error:
        if isinstance(error, YOLOUAVError):
            raise
        raise BadFileError(f"The dataset's files cannot be used ({one_line(error)}). Check that path.") from None


class Finder:
    """Looks files up by name. Each folder is listed once, so the time is linear in the number of files."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, path: Path) -> Path | None:
        """`path` as it is spelt on disk."""
        return path if path.exists() else self._in(path.parent, path.name)

    def require(self, *alternatives: Path) -> Path:
        """The first of `alternatives` that exists."""
        for path in alternatives:
            if found := self.find(path):
                return found
        raise AbsentError(alternatives[0])

    def named(self, stem: str, folders: Iterable[Path], suffixes: Collection[str]) -> Path | None:
        """The first file in `folders` that is called `stem` with one of `suffixes`."""
        return next((path for folder in folders for end in suffixes if (path := self._in(folder, stem + end))), None)

    def image(self, name: str, folders: Iterable[Path]) -> Path | None:
        """The image that a list or a label file calls `name`: a path, with its suffix, another one, or none."""
        parent, slash, last = name.replace("\\", "/").rpartition("/")
        folders = [folder / (parent + slash) for folder in folders]
        stem, dot, suffix = last.rpartition(".")
        if dot + suffix.lower() in IMAGE_SUFFIXES:
            return self.named(last, folders, [""]) or self.named(stem, folders, IMAGE_SUFFIXES)
        return self.named(last, folders, IMAGE_SUFFIXES)

    def walk(self, folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, deep: bool = True) -> list[Path]:
        """The files under `folder` in order of name, through links, without hidden ones such as macOS's `._a.jpg`."""
        found, queue, seen = [], [folder], {folder.resolve()}
        for current in queue:
            for path in sorted(path for path in current.iterdir() if not path.name.startswith(".")):
                if path.suffix.lower() in suffixes and not path.is_dir():
                    found.append(path)
                elif deep and path.is_dir() and path.resolve() not in seen:
                    seen.add(path.resolve())
                    queue.append(path)
        return sorted(found)

    def _in(self, folder: Path, name: str) -> Path | None:
        if folder not in self._listings:
            real = self.find(folder) if folder != folder.parent or folder.exists() else None
            paths = sorted(real.iterdir()) if real and real.is_dir() else []
            self._listings[folder] = {_fold(path.name): path for path in paths} | {path.name: path for path in paths}
        return self._listings[folder].get(name) or self._listings[folder].get(_fold(name))


def mirrors(image: Path, label_folders: Sequence[str]) -> list[Path]:
    """The image's folder with its last `images` or `JPEGImages` part replaced by each of `label_folders`."""
    parts = image.parent.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            return [Path(*parts[:index], name, *parts[index + 1 :]) for name in label_folders]
    return []


def seeded_split(names: Collection[str], split: str, val_share: float) -> list[str]:
    """The `names` that fall in "train", or else in the rest. Ranking by a hash gives the same on every machine."""
    ranked = sorted(names, key=lambda name: sha256(os.fsencode(_fold(name))).digest())
    cut = max(round(len(ranked) * val_share), int(len(ranked) > 1))
    return sorted(ranked[cut:] if split == "train" else ranked[:cut])


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
