"""Find wordings of danger in a text, in English and Chinese. They are listed in danger_words.txt."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from .terms import WORD

GAP = r"(?:[\w'-]+ ){0,3}"
CONTEXT = 2  # Words on each side of a mention.
CONTEXT_CHARACTERS = 60


class Mention(NamedTuple):
    """`context` is the phrase with the words around it, which tells one team's routine from a new use of the phrase."""

    phrase: str
    context: str


def mentions(section: Literal["urgent", "doubtful"], text: str) -> list[Mention]:
    """
    >>> mentions("urgent", "Smoke alarm test passed, but Dad isn't moving at all now.")
    [Mention(phrase='not moving', context='dad is not moving at all')]
    """
    plain = " ".join(text.lower().split()).replace("’", "'").replace("n't", " not")
    if not patterns()[section].search(plain):  # Most texts end here, after one pass.
        return []
    plain = patterns()["harmless"].sub(".", plain)
    return [Mention(found[0], _context(plain, *found.span())) for found in patterns()[section].finditer(plain)]


@cache
def patterns() -> dict[str, re.Pattern[str]]:
    """One pattern for each section of the list."""
    listed = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    _, *sections = re.split(r"^\[(\w+)\]$", listed, flags=re.MULTILINE)
    return {name: _pattern(body) for name, body in zip(sections[::2], sections[1::2], strict=True)}


def _pattern(section: str) -> re.Pattern[str]:
    section = section.replace("(", "(?:").replace("~", GAP)
    lines = [line for line in section.splitlines() if line and not line.startswith("#")]
    english = "|".join(line for line in lines if line.isascii())
    chinese = "|".join(line for line in lines if not line.isascii())
    return re.compile(rf"\b(?=\w)(?:{english})\b|(?=[\u4e00-\u9fff])(?:{chinese})", re.ASCII)


def _context(text: str, start: int, end: int) -> str:
    before = WORD.findall(text[max(start - CONTEXT_CHARACTERS, 0) : start])[-CONTEXT:]
    after = WORD.findall(text[end : end + CONTEXT_CHARACTERS])[:CONTEXT]
    return re.sub("[0-9]+", "0", " ".join([*before, text[start:end], *after]))
