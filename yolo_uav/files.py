"""Finding the files that the package ships, reading text, YAML and JSON, and writing without losing anything."""

import json
import os
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from psutil import pid_exists

from yolo_uav.errors import ArgumentError, BadFileError, MissingFileError, one_line, suggest

Shipped = Literal["cfg", "datasets_yaml", "weights"]
MAX_YAML_BYTES, MAX_JSON_BYTES = 4 << 20, 1 << 30
MAX_NESTING = 64
"""Of YAML and XML."""


def shipped_folder(name: Shipped) -> Path:
    """A wheel holds these folders inside the package; a clone holds them beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def shipped_files(folder: Shipped) -> list[str]:
    """The names of the models or datasets that come with the package."""
    return sorted(path.name for path in shipped_folder(folder).glob("*") if path.suffixes in ([".yaml"], [".pt"]))


def find_file(name: str | Path, what: str, *folders: Shipped) -> Path:
    """Return the user's file of that name, else the shipped one. `what` says "Model" or "Dataset" in the error."""
    path = Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    shipped = {file: shipped_folder(folder) / file for folder in folders for file in shipped_files(folder)}
    if str(name).lower() in shipped:
        return shipped[str(name).lower()]
    neighbours = [str(other) for other in path.parent.glob("*") if other.suffix in (".yaml", ".yml", ".pt")]
    hint = suggest(str(name), [*shipped, *neighbours]) or f" Give the path of a file, or one of: {', '.join(shipped)}."
    raise MissingFileError(f"{what} '{name}' was not found.{hint}")


def listed_paths(value: Any) -> list[str]:
    """A list of paths, or text with one path or with several between commas."""
    if isinstance(value, list | tuple):
        return list(map(str, value))
    text = str(value)
    if os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111  pathlib's raise for a long list, and `~old`.
        return [text]
    return [path for part in text.strip("[]").split(",") if (path := part.strip(" '\""))] or [text]


def portable_name(path: Path) -> str:
    """What to store so that `find_file` finds `path` again: a shipped file's name holds in any installation."""
    return path.name if path.parent in map(shipped_folder, get_args(Shipped)) else str(path)


def read_text(path: Path, max_bytes: int) -> str:
    """Read UTF-8 text, with or without a byte order mark."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadFileError(f"{path} is a folder, a device or a pipe. Give a file.")
        if status.st_size > max_bytes:
            raise BadFileError(f"{path} is larger than the limit of {max_bytes >> 20} MB for a file of its kind.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise BadFileError(f"{path} cannot be read ({error.strerror}). Check the file and its permissions.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFileError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


class _Loader(yaml.SafeLoader):
    """Counts each alias as what it stands for, since a few lines of aliases can stand for gigabytes."""

    depth = size = deepest = 0

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.extents: dict[yaml.Node | None, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event, size_before, deepest_before = self.peek_event(), self.size, self.deepest
        size, height = 1 + len(getattr(event, "value", "")), 1
        if isinstance(event, yaml.AliasEvent) and event.anchor in self.anchors:
            size, height = self.extents.get(self.anchors[event.anchor], (0, MAX_NESTING))  # Else it is inside itself.
        self.size, self.deepest = self.size + size, self.depth + height
        if self.deepest > MAX_NESTING or self.size > MAX_YAML_BYTES:
            problem = f"the limits are {MAX_NESTING} levels of nesting and {MAX_YAML_BYTES >> 20} MB with its aliases"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if event.anchor:
            self.extents[node] = self.size - size_before, self.deepest - self.depth
        self.deepest = max(self.deepest, deepest_before)
        return node


def read_yaml(path: Path) -> dict[Any, Any]:
    """Read a YAML file of plain `key: value` data."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = "Retype the file's no-break spaces" if "\xa0" in text else "Correct that line"
        raise BadFileError(f"{path}:{line}: invalid YAML ({error.problem}). {remedy}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # The last three from tags, as `!!bool`.
        raise BadFileError(f"{path}: invalid YAML ({one_line(error)}). Correct the file.") from None
    if not isinstance(content, dict):
        raise BadFileError(f"{path} holds no `key: value` lines. Check that it is the right file.")
    return content


def read_yaml_as_typed(path: Path) -> dict[str, Any]:
    """Read YAML with every value left as text, so that classes called `no` or `010` are not False and 8."""
    plain = read_yaml(path)
    typed = yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    return {key: value for key, value in typed.items() if plain.get(key, value) is not None}


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise BadFileError(f"{path}:{error.lineno}: invalid JSON ({error.msg}). Correct or export it again.") from None
    except (RecursionError, ValueError) as error:
        raise BadFileError(f"{path}:1: invalid JSON ({one_line(error)}). Correct or export it again.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place for a file or a folder, which becomes `path` once the block has written it whole.

    The place has the name of `path`, in a hidden folder. What else a folder at `path` holds, stays.
    """
    hidden = path.with_name(f".{path.name}.partial")
    own = hidden / f"{os.getpid()}-{threading.get_ident()}"
    written, former = own / path.name, own / f"{path.name}~"

    def clear() -> None:
        """This writer's place, and those of writers that were killed."""
        if hidden.is_symlink() or hidden.is_file():  # In a folder from someone else, it could lead anywhere.
            hidden.unlink()
        for place in hidden.glob("*-*"):
            process = place.name.partition("-")[0]
            if process.isdecimal() and not place.is_symlink() and (place == own or not pid_exists(int(process))):
                if (place / former.name).is_dir() and not path.exists():  # Stopped between the two renames.
                    (place / former.name).rename(path)
                shutil.rmtree(place)
        with suppress(OSError):
            hidden.rmdir()

    clear()
    own.mkdir(parents=True)
    try:
        yield written
        for file in written.iterdir() if written.is_dir() else [written]:
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())
        if written.is_dir() and path.is_dir():
            names = [file.name for file in written.iterdir()]
            shutil.copytree(path, written, True, lambda at, _: names * (at == str(path)), dirs_exist_ok=True)
            path.rename(former)
        written.replace(path)
    finally:
        clear()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    write_bytes(
        path, yaml.safe_dump(content, None, default_flow_style=None, sort_keys=False, allow_unicode=True).encode()
    )


def refuse_to_overwrite(paths: Iterable[Path], exist_ok: bool) -> None:
    for path in paths:
        if path.exists() and not exist_ok:
            raise ArgumentError(f"{path} exists. Give another out=, or exist_ok=True to replace it.")
