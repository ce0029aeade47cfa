"""Read JSON and JSON Lines. The content decides which it is, since each is often saved under the other's name."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ise_dspy.data import tables
from ise_dspy.data.tables import SPLIT_NAMES, Layout, Table, column_key, line_of, quoted, table_of
from ise_dspy.errors import InputError
from ise_dspy.files import read_text

MAX_CONTAINERS = 10_000_000
_OBJECT_LINE = re.compile(r"^\{.*", re.MULTILINE)
# A byte order mark turns up between values where files were joined.
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")


def read_json(path: Path, wanted: Sequence[str]) -> list[Table]:
    name = str(path)
    text = read_text(path, max_bytes=tables.MAX_BYTES)
    _check_unparsed(path, text)
    values = list(json_values(text, name))
    if len(values) == 1 and (found := _unwrapped(name, values[0][1], wanted)):
        return found
    tables.check_row_count(name, len(values))
    return [Table(name, [line for place, value in values if (line := line_of(place, value))], layout=Layout())]


def _check_unparsed(path: Path, text: str) -> None:
    """Parsed JSON can take twenty times the memory of its text, so its limits are checked on the text."""
    lines = text.count("}\n{") + 1
    tables.check_row_count(str(path), lines)
    if lines > 1 or path.suffix.lower() != ".json":  # A whole document may well be on one line.
        longest = max(_OBJECT_LINE.finditer(text), key=lambda line: line.end() - line.start(), default=None)
        if longest:
            number = text.count("\n", 0, longest.start()) + 1
            tables.check_row_size(f"{path}, line {number}", longest.end() - longest.start())
    if text.count("{") + text.count("[") > MAX_CONTAINERS:
        problem = f"{path} has more than the limit of {MAX_CONTAINERS:,} objects and lists"
        raise InputError(f"{problem}. Export fewer rows, or only the columns that are needed.")


def json_values(text: str, name: str, number: int = 1) -> Iterator[tuple[str, Any]]:
    """Each JSON value in `text`, with its place. `number` is that of the text's first line."""
    first, start, end = number, 0, 0
    while match := _NEXT_VALUE.search(text, end):
        number += text.count("\n", start, match.start())
        start, place = match.start(), f"{name}, line {number}"
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # An unfinished line is noticed only at the start of the next.
            line = text.count("\n", 0, len(text[: error.pos].rstrip())) + first
            raise InputError(f"{name}, line {line}: not valid JSON ({error.msg}). Check quotes and commas.") from None
        except RecursionError:
            raise InputError(f"{place}: {tables.TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{place}: {str(error).split(':')[0]}. Correct it.") from None
        yield place, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        for key, value in pairs:
            if values[key] is not value and values[key] != value:
                raise ValueError(f"the key {quoted(key)} has two values in one object")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _unwrapped(name: str, document: Any, wanted: Sequence[str]) -> list[Table]:
    """The tables inside a file's only value, or none if that value is itself a row."""
    if isinstance(document, list):
        return [table_of(name, document, layout=Layout())]
    if not isinstance(document, dict) or not document:
        return []
    if _has_any(document, wanted):
        return _by_column(name, document)
    lists = {
        key: rows for key, rows in document.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if not all(column_key(key) in SPLIT_NAMES for key in lists):  # A chat export may also list its participants.
        lists = {key: rows for key, rows in lists.items() if any(_has_any(row, wanted) for row in rows)} or lists
    if lists and all(column_key(key) in SPLIT_NAMES for key in lists):
        rest = {key: value for key, value in document.items() if key not in lists}
        layout = None if Layout().key in rest else Layout(document=rest or None)
        return [
            table_of(f"{name}, {quoted(key)}", rows, SPLIT_NAMES[column_key(key)], layout)
            for key, rows in lists.items()
        ]
    if len(lists) == 1:
        key, rows = lists.popitem()
        return [table_of(name, rows, layout=Layout(document=document, key=key))]
    if all(isinstance(row, dict) for row in document.values()):
        by_id = [row if "id" in map(column_key, row) else {"id": key, **row} for key, row in document.items()]
        return [table_of(name, by_id)]
    return []


def _has_any(row: Any, wanted: Sequence[str]) -> bool:
    return isinstance(row, dict) and not set(map(column_key, wanted)).isdisjoint(map(column_key, row))


def _by_column(name: str, document: dict[str, Any]) -> list[Table]:
    """Rows from a list for each column, or from pandas' default: for each column, an object by row number."""
    columns = list(document.values())
    if len(columns) > 1 and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [table_of(name, [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)])]
    if all(isinstance(column, dict) and all(map(str.isdigit, column)) for column in columns):
        numbers = dict.fromkeys(number for column in columns for number in column)
        return [table_of(name, [{key: column.get(number) for key, column in document.items()} for number in numbers])]
    return []
