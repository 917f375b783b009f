"""Class names and numbers as English."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import inflect

ENGLISH: Any = inflect.engine()
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_ACRONYMS = ("SUV", "UAV", "UGV", "USV", "ATV", "APC", "EV")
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
    if found := re.fullmatch(r"(.+?) (or|with|of) (.+)", name, re.IGNORECASE):
        head, tail, word = noun(found[1]), noun(found[3]), found[2].lower()
        rests = tail if word == "or" else [found[3].lower()] * 2
        return Noun(*(f"{form} {word} {rest}" for form, rest in zip(head, rests, strict=True)))
    *first, last = [word if _is_acronym(word) else word.lower() for word in _WORD_BREAK.split(name.strip()) if word]
    if not last.isascii():
        forms = last, last
    elif _is_acronym(last) or not last.replace("-", "").isalpha():
        forms = last.removesuffix("s"), f"{last.removesuffix('s')}s"
    elif last.endswith(("craft", "cattle")):
        forms = last, last
    elif not last.endswith(("ss", "us", "is")) and (singular := ENGLISH.singular_noun(last)):
        forms = singular, last
    else:
        forms = last, "people" if last == "person" else ENGLISH.plural_noun(last)
    return Noun(*(" ".join([*first, form]) for form in forms))


def _is_acronym(word: str) -> bool:
    """`SUV` and `UAVs`, but not a word in capitals, such as `BUS` or `PEOPLE`."""
    letters = word.removesuffix("s")
    return letters.isupper() and (not re.search("[AEIOU]", letters) or letters in _ACRONYMS)


@cache
def with_article(phrase: str) -> str:
    return str(ENGLISH.a(phrase))


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else parts[0]
