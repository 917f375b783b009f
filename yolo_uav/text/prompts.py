"""Reading the lists of words that users type: prompts, and the names of classes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from yolo_uav.errors import ArgumentError
from yolo_uav.files import read_text
from yolo_uav.text.names import name_key

MAX_PROMPTS, MAX_PROMPT_LENGTH, MAX_FILE_BYTES = 1000, 200, 1 << 20
FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".names")
_SEPARATORS = re.compile(r"[,;\t\r\n]")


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
        value = read_text(Path(value).expanduser(), MAX_FILE_BYTES)
    prompts: dict[str, str] = {}
    for word in read_words(value):
        if len(word) > MAX_PROMPT_LENGTH:
            raise ArgumentError(f"The prompt '{word[:40]}...' is over {MAX_PROMPT_LENGTH} characters. Shorten it.")
        prompts.setdefault(name_key(word), word)
    if len(prompts) > MAX_PROMPTS:
        raise ArgumentError(f"{len(prompts)} prompts are more than the limit of {MAX_PROMPTS}. Split them over runs.")
    return list(prompts.values())


def _unquoted(word: str) -> str:
    return word[1:-1].strip() if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word
