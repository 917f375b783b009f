"""Synonym files: `class: [synonym, ...]` in YAML, for the class extension of UAV-OVD (eq. 14)."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

from yolo_uav.errors import ArgumentError, BadFileError, suggest
from yolo_uav.files import MAX_YAML_BYTES, read_text, read_yaml_as_typed, replacing, shipped_folder
from yolo_uav.text.names import distinct, name_key

SUFFIX = ".synonyms.yaml"
_HEADER = """\
# Other words for each class, as `class: [synonym, another synonym]`. Training uses them in place of the class's name,
# and a prompt that is one of them finds the class. A synonym belongs to one class and is not the name of another.
# Those filled in come from the model-written lists that yolo_uav ships: check that they fit your classes.
"""


def word_lists(mapping: Any, where: str) -> dict[str, tuple[str, ...]]:
    """Check a mapping of names to lists of words. A list may also be typed as `a, b`, or left empty."""
    if not isinstance(mapping, dict):
        raise BadFileError(f"{where} must be written as `name: [word, word]` lines.")
    lists = {}
    for name, value in mapping.items():
        words = value.split(",") if isinstance(value, str) else value
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise BadFileError(f"{where}: '{name}' must have a list of words, as in `{name}: [word, word]`.")
        lists[name.strip()] = distinct(word.strip() for word in words if value not in ("null", "~"))
    return lists


def read_synonyms(path: str | Path) -> dict[str, tuple[str, ...]]:
    """Read a synonym file, keyed by the names as it spells them."""
    path = Path(path)
    typed = read_yaml_as_typed(path)
    seen: set[str] = set()
    document = yaml.compose(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    for key, _ in document.value if document else ():
        if name_key(key.value) in seen:
            raise BadFileError(f"{path}:{key.start_mark.line + 1}: '{key.value}' is listed twice. Join the two lists.")
        seen.add(name_key(key.value))
    return word_lists(typed, str(path))


def match_class(word: str, by_key: dict[str, str], where: str) -> str:
    """Return the class that `word` spells. `by_key` gives each class by its `name_key`."""
    if name_key(word) not in by_key:
        hint = suggest(word, by_key.values()) or " Remove it, or add it to `names`."
        raise BadFileError(f"{where}: '{word}' is not one of the dataset's classes.{hint}")
    return by_key[name_key(word)]


def bind_synonyms(lists: dict[str, tuple[str, ...]], names: Sequence[str], where: str) -> dict[str, tuple[str, ...]]:
    """Key `lists` by every one of `names`, and check that each word leads to one class only."""
    by_key = {name_key(name): name for name in names}
    owners = dict(by_key)
    bound: dict[str, list[str]] = {name: [] for name in names}
    for typed, words in lists.items():
        name = match_class(typed, by_key, where)
        for word in words:
            key = name_key(word)
            if key not in owners:
                owners[key] = name
                bound[name].append(word)
            elif owners[key] != name:
                clash = "is itself a class" if key in by_key else f"is also a synonym of '{owners[key]}'"
                remedy = "Remove it, or use `parents` in the data YAML if one is a kind of the other."
                raise BadFileError(f"{where}: '{word}', a synonym of '{name}', {clash}. {remedy}")
    return {name: tuple(words) for name, words in bound.items()}


def start_synonyms_file(names: Sequence[str], path: str | Path) -> int:
    """Write a synonym file for `names` from the shipped ones, and return how many classes got any."""
    path = Path(path)
    if path.exists():
        raise ArgumentError(f"{path} exists already. Edit it, or delete it to start again.")
    offers = {name: shipped_synonyms(name) for name in names}
    claims = Counter(name_key(word) for name, words in offers.items() for word in (name, *words))
    lists = {name: [word for word in words if claims[name_key(word)] == 1] for name, words in offers.items()}
    body = yaml.safe_dump(lists, default_flow_style=None, sort_keys=False, allow_unicode=True, width=116)
    try:
        with replacing(path) as scratch:
            scratch.write_text(_HEADER + body, encoding="utf-8")
    except OSError as error:
        raise BadFileError(f"{path} cannot be written ({error.strerror}). Set `synonyms:` to another file.") from None
    return sum(map(bool, lists.values()))


@lru_cache(maxsize=1024)
def shipped_synonyms(name: str) -> tuple[str, ...]:
    """The other words of the shipped classes called `name`, or failing that, of those that have it as a synonym."""
    key, groups = name_key(name), _shipped_groups()
    found = [group for group in groups if name_key(group[0]) == key]
    found = found or [group for group in groups if key in map(name_key, group)]
    return distinct(word for group in found for word in group if name_key(word) != key)


@cache
def _shipped_groups() -> list[tuple[str, ...]]:
    files = sorted(shipped_folder("datasets_yaml").glob(f"*{SUFFIX}"))
    return [(name, *words) for file in files for name, words in read_synonyms(file).items()]
