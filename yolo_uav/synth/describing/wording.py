"""Class names and numbers as English."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import inflect

ENGLISH: Any = inflect.engine()
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z])(?=[A-Z][a-z])")


class Noun(NamedTuple):
    one: str
    many: str

    def form(self, count: int) -> str:
        return self.one if count == 1 else self.many

    def counted(self, count: int, exact: bool = True) -> str:
        return f"{'' if exact else 'at least '}{_NUMBERS[count] if count < len(_NUMBERS) else count} {self.form(count)}"


@cache
def noun(name: str) -> Noun:
    """`BoxTruck` gives box truck and box trucks, `SUV` keeps its capitals, and `people` gives person and people."""
    *first, last = [word if word.isupper() else word.lower() for word in _WORD_BREAK.split(name.strip()) if word]
    if last.isupper() or not last.replace("-", "").isalpha():
        forms = last, f"{last}s"
    elif last.endswith("craft"):
        forms = last, last
    elif not last.endswith(("ss", "us", "is")) and (singular := ENGLISH.singular_noun(last)):
        forms = singular, last
    else:
        forms = last, "people" if last == "person" else ENGLISH.plural_noun(last)
    return Noun(*(" ".join([*first, form]) for form in forms))


@cache
def with_article(phrase: str) -> str:
    return str(ENGLISH.a(phrase))


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else parts[0]
