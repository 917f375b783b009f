"""When two spellings are one class name."""

import re
import unicodedata
from collections.abc import Iterable

_SEPARATORS = re.compile(r"[\s_\-\u2010-\u2015]+")


def name_key(name: str) -> str:
    """What is left of a name without its case, spaces, hyphens and underscores. Equal keys mean the same class."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def spoken(name: str) -> str:
    """A name as words for the text encoder: `Storage_Tank` becomes `storage tank`."""
    return _SEPARATORS.sub(" ", name).strip().lower()


def distinct(words: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each name, in their order. What is only separators is no name."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(name_key(word), word)
    return tuple(word for key, word in first.items() if key)
