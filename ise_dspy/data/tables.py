"""Every source is first read into tables of lines, whose cells have names but are not yet checked."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ise_dspy.errors import InputError

MAX_BYTES = 500_000_000
MAX_ROWS = 1_048_576  # A full spreadsheet.
MAX_ROW_BYTES = 20_000_000
MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 50
MAX_FIELDS = 200
TOO_DEEP = f"nested more than the limit of {MAX_DEPTH} levels. Flatten it."

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
LABEL_FORMAT = 2
LABEL_COLUMNS = ("label_source", "label_chance", "label_asked", "label_model", "label_model_p_act", "label_format")
_SPELLINGS = {name.replace("_", ""): name for name in (*LABEL_COLUMNS, "label_original")}
_REPEATED = object()
# In a CSV, only an apostrophe keeps a spreadsheet from running such a cell. A negative number is safe.
FORMULA = re.compile(r"(?!-[\d.,]+$)['\s]*[-=+@＝＋－＠]")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    """One row as it was written. `place` is where an error says that it is, such as "log.csv, row 3".

    The `cells` are keyed by `column_key`, and `names` holds each column's own spelling where that differs.
    """

    place: str
    cells: dict[str, Any]
    names: dict[str, str] | None = None

    @classmethod
    def of(cls, place: str, cells: Iterable[tuple[Any, Any]]) -> "Line":
        by_key: dict[str, Any] = {}
        names = {}
        for name, value in cells:
            key = column_key(name)
            by_key[key] = _REPEATED if key in by_key else value
            if key != name:
                names[key] = str(name)
        return cls(place, by_key, names or None)

    def written(self) -> Iterator[tuple[str, Any]]:
        """Each cell, untouched, under the name that its file gave it."""
        for key, value in self.cells.items():
            yield (self.names or {}).get(key, key), self.get(key) if value is _REPEATED else value

    def get(self, column: str) -> Any:
        """A cell's value; None where it is absent or blank."""
        value = self.cells.get(column_key(column))
        if value is _REPEATED:
            raise self.error(f"two columns are named {column!r}. Rename one.")
        return None if is_blank(value) else value

    def has(self, column: str) -> bool:
        return column_key(column) in self.cells

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


@dataclass(frozen=True, slots=True)
class Layout:
    """What a file holds around its rows: a CSV's `title` rows and `delimiter`, or a JSON `document` and their `key`."""

    title: Sequence[Sequence[str]] = ()
    delimiter: str | None = None
    document: Mapping[str, Any] | None = None
    key: str = "rows"


@dataclass(frozen=True, slots=True)
class Table:
    """The lines of one file, sheet or split. `split` is the one that its name gives it, if any.

    It has a `layout` if that and its lines are enough to write the whole file again.
    """

    name: str
    lines: list[Line]
    split: str | None = None
    layout: Layout | None = None

    def require(self, columns: Mapping[str, str]) -> None:
        """Refuse a table that has no rows, or lacks one of the `columns`. That maps each name to the fix to suggest."""
        if not self.lines:
            raise InputError(f"{self.name} holds no rows. Is it the right file?")
        for column, fix in columns.items():
            if not any(line.has(column) for line in self.lines):
                raise InputError(f"{self.name} has no {column!r} column, only {listed(self.lines[0].cells)}. {fix}")


def table_of(name: str, rows: Sequence[Any], split: str | None = None, layout: Layout | None = None) -> Table:
    """A table from a list of mappings."""
    check_row_count(name, len(rows))
    lines = (line_of(f"{name}, row {number}", row) for number, row in enumerate(rows, 1))
    return Table(name, [line for line in lines if line], split, layout)


def line_of(place: str, row: Any) -> Line | None:
    """A mapping as a line, or None if it is an empty row."""
    if not isinstance(row, Mapping):
        raise InputError(f'{place}: a row must be an object such as {{"scenario": "..."}}, not {quoted(row)}.')
    # {"scenario": ""} is no spreadsheet's empty row but a missing scenario, and must be reported.
    return None if len(row) != 1 and all(map(is_blank, row.values())) else Line.of(place, row.items())


@lru_cache(maxsize=1024, typed=True)
def column_key(name: Any) -> str:
    """A column's name in lower case. Ours may also be retyped with other separators, as in "Label Source"."""
    key = str(name).strip().lower()
    return _SPELLINGS.get(re.sub(r"[\W_]", "", key), key) if key.startswith("label") else key


def split_named(name: str) -> str | None:
    """The split that a name such as `dev`, `Test set` or `train-00000-of-00002` stands for."""
    found = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES}
    return found.pop() if len(found) == 1 else None


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def check_row_count(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Export a part of it.")


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES / 1e6:g} MB. Export a part of it.")


def check_row_size(place: str, size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise InputError(f"{place}: longer than the limit of {MAX_ROW_BYTES / 1e6:g} MB for one row. Shorten it.")


def printable(text: str) -> str:
    """Untrusted text for a terminal, with its control characters escaped."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def quoted(value: Any) -> str:
    """An untrusted value for a message: short, on one line, and without control characters."""
    if isinstance(value, list | dict):
        return f"a {type(value).__name__}"
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listed(values: Iterable[Any], most: int = 8) -> str:
    shown = [quoted(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
