"""Getting a dataset that is not on disk: from the archives that its YAML lists, or by telling the user how."""

from __future__ import annotations

import re
import shutil
import tarfile
import zipfile
import zlib
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ultralytics.utils import LOGGER, SETTINGS, TQDM

from yolo_uav.errors import BadFileError, MissingFileError, one_line

if TYPE_CHECKING:
    from yolo_uav.data.spec import DataSpec

TIMEOUT_S = 30
_URL = re.compile(r"https?://\S+", re.IGNORECASE)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, RuntimeError, OSError)


def can_download(spec: DataSpec) -> bool:
    """Downloads go only into a new or empty folder. A `root=` that does not exist is more likely a typing error."""
    free = spec.root.is_dir() and not any(spec.root.iterdir()) if spec.root.exists() else not spec.root_overridden
    return free and bool(_urls(spec)) and (spec.root_overridden or _may_choose_root(spec))


def _may_choose_root(spec: DataSpec) -> bool:
    """Someone else's YAML must not put files where a shell or Python would run them, such as ~/.config."""
    root = spec.root.resolve()
    beside = root.parent == spec.yaml_path.parent.resolve() and not root.name.startswith(".")
    return beside or root.is_relative_to(Path(SETTINGS["datasets_dir"]).resolve())


def missing_dataset(spec: DataSpec, absent: Path) -> MissingFileError:
    """The error that says where we looked, where the data is to be had, and how it should be laid out."""
    source = " ".join(spec.texts("homepage") or _urls(spec))
    parts = dict.fromkeys(text for texts in spec.sources.values() for text in texts)
    layout = " ".join(spec.texts("layout")) or f"{', '.join(parts)}, with labels in the {spec.format} format"
    sentences = [f"The data of {spec.yaml_path.name} was not found: {absent} does not exist."]
    if source:
        sentences.append(f"Get it from {source} .")
    if _urls(spec):
        sentences.append("To have it downloaded, pass an empty folder as root=.")
    elif spec.texts("download"):
        sentences.append(f"The `download:` script in {spec.yaml_path} is never run: follow its steps yourself.")
    sentences.append(f"{spec.root} should hold {layout}. If the data is elsewhere, pass root=<folder>.")
    return MissingFileError(" ".join(" ".join(sentences).split()))


def download_dataset(spec: DataSpec) -> None:
    """Fetch and unpack every archive beside `spec.root`, which appears in one step once all of it is there."""
    urls, root = _urls(spec), spec.root.resolve()
    root.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{root.name}.partial-", dir=root.parent) as scratch:
        archive, unpacked, whole = (Path(scratch, name) for name in ("archive", "unpacked", "whole"))
        for url in urls:
            LOGGER.info(f"Downloading {_public(url)} to {root}")
            _fetch(url, archive)
            _unpack(archive, unpacked, url)
            _move_files(_without_wrapper(unpacked, spec, alone=len(urls) == 1), whole)
            shutil.rmtree(unpacked)
        if root.exists():
            root.rmdir()
        whole.rename(root)


def _urls(spec: DataSpec) -> tuple[str, ...]:
    texts = spec.texts("download")
    return texts if all(map(_URL.fullmatch, texts)) else ()


def _public(url: str) -> str:
    """An address without its password or signed query, for messages."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


def _fetch(url: str, target: Path) -> None:
    import requests

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_S) as response, target.open("wb") as file:
            response.raise_for_status()
            length = response.headers.get("Content-Length", "")
            with TQDM(total=int(length) if length.isdecimal() else None, desc="Downloading", unit="B") as bar:
                for chunk in response.iter_content(1 << 20):
                    bar.update(file.write(chunk))
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        remedy = "Try again, or fetch and unpack it yourself and pass root=<folder>."
        raise MissingFileError(f"{_public(url)} could not be downloaded ({cause}). {remedy}") from None


def _unpack(archive: Path, folder: Path, url: str) -> None:
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                if not all(member.isfile() or member.isdir() for member in tar):
                    raise RuntimeError("it holds links or devices")
                _check_members([(member.name, member.size) for member in tar], folder)
                tar.extractall(folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                _check_members([(member.filename, member.file_size) for member in zipped.infolist()], folder)
                zipped.extractall(folder)
    except _ARCHIVE_ERRORS as error:
        remedy = "`download:` must be the address of a zip or tar archive of plain files."
        raise BadFileError(f"{_public(url)} was not unpacked: {one_line(error)}. {remedy}") from None


def _check_members(members: list[tuple[str, int]], folder: Path) -> None:
    for name, _ in members:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise RuntimeError(f"'{name}' points outside the archive")
    needed = sum(size for _, size in members)
    if not needed:
        raise RuntimeError("it is empty")
    if needed > shutil.disk_usage(folder.parent).free:
        raise RuntimeError(f"the disk has no room for its {needed >> 20} MB")


def _without_wrapper(folder: Path, spec: DataSpec, alone: bool) -> Path:
    """Most archives wrap the dataset in one folder. That is dropped, unless it is a part of the layout."""
    tops = [path for path in folder.iterdir() if path.name != "__MACOSX" and not path.name.startswith(".")]
    if len(tops) != 1 or not tops[0].is_dir():
        return folder
    in_layout = any(PurePosixPath(texts[0]).parts[:1] == (tops[0].name,) for texts in spec.sources.values())
    return tops[0] if not in_layout and (alone or tops[0].name == spec.root.name) else folder


def _move_files(source: Path, target: Path) -> None:
    for path in sorted(source.rglob("*")):
        moved = target / path.relative_to(source)
        (moved if path.is_dir() else moved.parent).mkdir(parents=True, exist_ok=True)
        if path.is_file():
            path.replace(moved)
