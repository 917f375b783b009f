"""Reading the lists of words that users type: prompts, and the names of classes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from yolo_uav.errors import ArgumentError, BadFileError
from yolo_uav.files import read_text
from yolo_uav.text.names import distinct, name_key

MAX_PROMPTS, MAX_PROMPT_LENGTH, MAX_FILE_BYTES = 1000, 200, 1 << 20
FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".names")
_SEPARATORS = re.compile(r"[,;\t\r\n]")
_CELL = re.compile(r' *"[^"]*"|[^,;\t]+')
_NO_WORDS = re.compile(r"\s*#|```|sep=.$")
"""A comment, a Markdown fence, or Excel's line that names the separator."""


def read_words(value: Any) -> list[str]:
    """Take a list as it is. Split text at commas, semicolons, tabs and line ends, dropping brackets and quotes."""
    if isinstance(value, Mapping):  # Such as `Results.names`.
        value = value.values()
    if isinstance(value, str):
        text = value.strip()
        parts = _SEPARATORS.split(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
        words = [word for part in parts if (word := _unquoted(part.strip()))]
    else:
        words = [str(item).strip() for item in (value if isinstance(value, Iterable) else [value])]
    if not words or not all(map(name_key, words)):
        raise ValueError("one or more names, none of them empty, such as 'car,storage tank'")
    return words


def read_prompts(value: Any) -> list[str]:
    """Read `prompts=`: words, or a file of them. A word that is repeated in any spelling counts once."""
    if isinstance(value, Path) or (isinstance(value, str) and value.lower().endswith(FILE_SUFFIXES)):
        value = _words_in(Path(value).expanduser())
    prompts = distinct(read_words(value))
    for word in prompts:
        if len(word) > MAX_PROMPT_LENGTH:
            raise ArgumentError(f"The prompt '{word[:40]}...' is over {MAX_PROMPT_LENGTH} characters. Shorten it.")
    if len(prompts) > MAX_PROMPTS:
        raise ArgumentError(f"{len(prompts)} prompts are more than the limit of {MAX_PROMPTS}. Split them over runs.")
    return list(prompts)


def _words_in(path: Path) -> list[str]:
    """A spreadsheet must be one row or one column, since a table's headings and numbers are no prompts."""
    text = read_text(path, MAX_FILE_BYTES).strip()
    lines = text[1:-1].split("\n") if text.startswith("[") and text.endswith("]") else text.split("\n")
    kept = {number: line for number, line in enumerate(lines, 1) if not _NO_WORDS.match(line)}
    cells = {number: [_unquoted(cell.strip()) for cell in _CELL.findall(line)] for number, line in kept.items()}
    rows = {number: words for number, row in cells.items() if (words := list(filter(name_key, row)))}
    if not rows:
        raise BadFileError(f"{path} holds no prompt. Write one on each line.")
    wide = [number for number, words in rows.items() if len(words) > 1]
    is_grid = len({len(_SEPARATORS.findall(kept[number])) for number in rows}) == 1
    if wide and len(rows) > 1 and is_grid and path.suffix.lower() in (".csv", ".tsv"):
        raise BadFileError(f"{path}:{wide[0]}: this is a table. Keep only the row or the column that has the prompts.")
    return [word for words in rows.values() for word in words]


def _unquoted(word: str) -> str:
    return word[1:-1].strip() if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word
