"""Read a time column. A time with two readings is refused, never guessed."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from dateutil import parser

from ise_dspy.data.cells import text_in
from ise_dspy.data.tables import Line, quoted

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
# dateutil reads "UTC+8" as POSIX does, eight hours behind, and "18.30" as 18:00.
_NAME_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"(?<![\d:.])\d\d?\.\d\d(?![\d.])|(?<=\d[ T])\d\d?\.\d\d\.\d\d(?!\d)")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " "})
_NO_DATE = datetime(4, 1, 1)
_FIX = "Write times like 2025-03-31 14:05, or 2025-03-31 14:05+08:00."


def times_in(lines: Sequence[Line], column: str, zone: tzinfo = UTC) -> list[float]:
    """Each line's time in seconds, or its number if the column holds numbers. `zone` is for times that name none."""
    texts = [text_in(line, column) or "" for line in lines]
    for line, text in zip(lines, texts, strict=True):
        if not text:
            raise line.error(f"the {column!r} cell is empty. Fill it in, or remove the row.")
        if _is_number(text) != _is_number(texts[0]):
            raise line.error(f"the {column!r} column mixes numbers with other times, such as {quoted(text)}. {_FIX}")
    if all(map(_is_number, texts)):
        return [float(text) for text in texts]
    texts = [*map(_standard, texts)]
    day_first = _day_comes_first(lines, texts)
    return [_seconds(line, text, day_first, zone) for line, text in zip(lines, texts, strict=True)]


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _standard(text: str) -> str:
    text = _NAME_BESIDE_OFFSET.sub("", text[:100].translate(_CHINESE))
    return _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)


def _day_comes_first(lines: Sequence[Line], texts: Sequence[str]) -> bool:
    """One date such as 31/03/2025 settles the whole column. Dates with dots begin with the day."""
    dates = [(line, found) for line, text in zip(lines, texts, strict=True) if (found := _YEAR_LAST.search(text))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for _, date in dates)
    settled = day_first or any(int(date[3]) > 12 for _, date in dates)
    for line, date in dates:
        if day_first and int(date[3]) > 12:
            raise line.error(f"{quoted(date.string)} has day and month in another order than other rows. {_FIX}")
        if not settled and int(date[1]) != int(date[3]):
            raise line.error(f"{quoted(date.string)} could begin with the day or the month. {_FIX}")
    return day_first


def _seconds(line: Line, text: str, day_first: bool, zone: tzinfo) -> float:
    def offset_of(name: str | None, offset: int | None) -> int | tzinfo:
        if name and offset is None:
            raise line.error(f"{quoted(text)} names its time zone by letters, which several zones may share. {_FIX}")
        return zone if offset is None else offset

    try:
        moment = parser.parse(
            text, default=_NO_DATE, dayfirst=day_first and bool(_YEAR_LAST.search(text)), tzinfos=offset_of
        )
        if moment.year != _NO_DATE.year:
            return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    raise line.error(f"{quoted(text)} is not a date. {_FIX}")
