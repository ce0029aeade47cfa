"""Read a time column, for its order alone. A date with two readings is refused, never guessed."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from dateutil import parser

from ise_dspy.data.cells import text_in
from ise_dspy.data.tables import Line, quoted

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " "})
_NO_DATE = datetime(4, 1, 1)
_FIX = "Write times like 2025-03-31 14:05."


def times_in(lines: Sequence[Line], column: str) -> list[float]:
    """A number for each line, larger where it is newer. Times without a zone are taken as UTC."""
    texts = [text_in(line, column) or "" for line in lines]
    numbers = [_number(text) for text in texts]
    if None not in numbers:
        return [number or 0.0 for number in numbers]
    for line, text, number in zip(lines, texts, numbers, strict=True):
        if not text:
            raise line.error(f"the {column!r} cell is empty. Fill it in, or remove the row.")
        if (number is None and numbers[0] is not None) or (number is not None and numbers[0] is None):
            raise line.error(f"the {column!r} column mixes numbers with other times, such as {quoted(text)}. {_FIX}")
    day_first = _day_comes_first(lines, texts)
    return [_seconds(line, text, day_first) for line, text in zip(lines, texts, strict=True)]


def _number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _day_comes_first(lines: Sequence[Line], texts: Sequence[str]) -> bool:
    """One date such as 31/03/2025 settles the whole column. Dates with dots always begin with the day."""
    readings = {True, False}
    doubtful = None
    for line, text in zip(lines, texts, strict=True):
        if match := _YEAR_LAST.search(text):
            first, second = int(match[1]), int(match[3])
            readings &= {True} if first > 12 else {False} if second > 12 else {True, False}
            if not readings:
                raise line.error(f"{quoted(text)} has day and month in another order than earlier rows. {_FIX}")
            if first != second and match[2] != ".":
                doubtful = doubtful or line.error(f"{quoted(text)} could begin with the day or the month. {_FIX}")
    if len(readings) == 2 and doubtful:
        raise doubtful
    return True in readings


def _seconds(line: Line, text: str, day_first: bool) -> float:
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = parser.parse(
                text[:100].translate(_CHINESE),
                default=_NO_DATE,
                dayfirst=day_first and bool(_YEAR_LAST.search(text)),
                tzinfos=lambda name, offset: offset,
            )
        if moment.year != _NO_DATE.year:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        pass
    raise line.error(f"{quoted(text)} is not a date. {_FIX}")
