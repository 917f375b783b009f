"""Errors that a user can put right. Each message is one line that names the cause and the remedy."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class YOLOUAVError(Exception):
    """Bad input of any kind. The command line prints it without a traceback."""


class ArgumentError(YOLOUAVError, ValueError):
    """An argument is unknown, or its value makes no sense."""


class MissingFileError(YOLOUAVError, FileNotFoundError):
    """A file, folder, dataset or set of public weights is not where it should be."""


class MissingExtraError(YOLOUAVError, ImportError):
    """A library that one of the package's extras installs is not there."""


class BadFileError(YOLOUAVError, ValueError):
    """A file exists but cannot be read as what it should be."""


class UnreadableImagesError(BadFileError):
    """Raised after `predict` has done all the other images, whose results it holds."""

    def __init__(self, faults: dict[str, str]) -> None:
        """`faults` gives each file's own message."""
        more = f" {len(faults) - 5} more files have faults." if len(faults) > 5 else ""
        super().__init__(f"{' '.join(list(faults.values())[:5])}{more} Any other files were done.")
        self.paths = list(faults)
        self.results: list[Any] = []


def collected(results: Iterable[Any]) -> list[Any]:
    """A stream of results as a list, which an `UnreadableImagesError` takes with it."""
    done: list[Any] = []
    try:
        done.extend(results)
    except UnreadableImagesError as error:
        error.results = done
        raise
    return done


def suggest(typed: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice nearest to `typed`, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def one_line(error: BaseException) -> str:
    """Return another library's message in a form that fits inside one of ours."""
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def hushed(logger: logging.Logger, level: int) -> Iterator[None]:
    """Meanwhile, `logger` drops what is under `level`."""
    before = logger.level
    logger.setLevel(max(before, level))
    try:
        yield
    finally:
        logger.setLevel(before)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a library that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtraError(f'{purpose} needs {module}. Run: pip install "yolo_uav[{extra}]"') from None
