"""Find wordings of danger in a clause, in English and Chinese. They are listed in danger_words.txt."""

import re
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".txt")
GAP = r"(?:[^ ]+ ){0,3}"


@cache
def patterns() -> dict[str, re.Pattern[str]]:
    """One pattern for each section: `harmless`, `urgent` and `doubtful`."""
    _, *sections = re.split(r"^\[(\w+)\]$", SOURCE.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {name: _pattern(body) for name, body in zip(sections[::2], sections[1::2], strict=True)}


def _pattern(section: str) -> re.Pattern[str]:
    lines = [
        line.replace("~", GAP).replace("(", "(?:").replace("(?:?:", "(?:")
        for line in section.splitlines()
        if line and not line.startswith("#")
    ]
    english = "|".join(line for line in lines if line.isascii())
    chinese = "|".join(line for line in lines if not line.isascii())
    return re.compile(rf"\b(?:{english})\b|(?=[\u4e00-\u9fff])(?:{chinese})", re.ASCII)


def mentions(section: str, text: str) -> bool:
    plain = " ".join(text.lower().split()).replace("’", "'").replace("n't", " not")
    return patterns()[section].search(patterns()["harmless"].sub("", plain)) is not None
