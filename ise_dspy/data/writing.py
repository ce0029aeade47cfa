"""Write rows in any format that can be read back. Text stays text: a spreadsheet runs none of it as a formula."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from pathlib import Path
from typing import Any

from ise_dspy.data.formats import FORMATS, read_file
from ise_dspy.data.tables import FORMULA, Layout
from ise_dspy.errors import InputError

Rows = Sequence[Mapping[str, Any]]

MAX_CELL = 32_767
# What XML cannot hold, and an underscore that would pass for the start of such an escape.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def encoded(path: Path, rows: Rows, layout: Layout | None = None, style: Callable[[Any], None] | None = None) -> bytes:
    """The rows as the content of a file of that name. `style` formats a workbook's sheet."""
    suffix, layout = path.suffix.lower(), layout or Layout()
    try:
        if suffix in (".csv", ".tsv", ".txt"):
            return _delimited([*layout.title, *_grid(rows)], layout.delimiter or ("," if suffix == ".csv" else "\t"))
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _document(rows, layout, lines=suffix != ".json")
        if suffix in (".parquet", ".xlsx"):
            return _parquet(rows) if suffix == ".parquet" else _workbook(rows, style)
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot hold these rows ({cause}). Write a .jsonl file.") from None
    raise InputError(f"Cannot tell the format of {path} from its name. Name it for {FORMATS}.")


def holds_only_values(path: Path, wanted: Sequence[str]) -> bool:
    """Whether writing the file's rows gives the file again, so that it has no other sheet, formula, style or type."""
    try:
        again = encoded(path, [dict(line.written()) for line in read_file(path, wanted)[0].lines])
    except InputError:
        return False
    if path.suffix.lower() != ".xlsx":
        return again == path.read_bytes()
    with zipfile.ZipFile(path) as theirs, zipfile.ZipFile(io.BytesIO(again)) as ours:
        parts = [{(one.filename, one.CRC) for one in book.infolist()} for book in (theirs, ours)]
    return {name for name, _ in parts[0] ^ parts[1]} <= {"docProps/core.xml"}  # That part holds the time of writing.


def _workbook(rows: Rows, style: Callable[[Any], None] | None) -> bytes:
    from openpyxl import Workbook

    book, content = Workbook(), io.BytesIO()
    for number, row in enumerate(_grid(rows), 1):
        for column, value in enumerate(row, 1):
            if not isinstance(value, str):
                book.active.cell(number, column, value)
            elif len(text := _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)) > MAX_CELL:
                raise ValueError(f"row {number} has a text of more than {MAX_CELL:,} characters")
            else:
                book.active.cell(number, column, text).data_type = "s"
    if style:
        style(book.active)
    book.save(content)
    return content.getvalue()


def _delimited(grid: Sequence[Sequence[Any]], delimiter: str) -> bytes:
    text = io.StringIO()
    escaped = ([f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in grid)
    csv.writer(text, delimiter=delimiter).writerows(escaped)
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8.


def _document(rows: Rows, layout: Layout, *, lines: bool) -> bytes:
    if layout.document:
        return _json({**layout.document, layout.key: rows}, indent=2) + b"\n"
    return b"".join(_json(row) + b"\n" for row in rows) if lines else b"[\n" + b",\n".join(map(_json, rows)) + b"\n]\n"


def _parquet(rows: Rows) -> bytes:
    import pyarrow.parquet

    content, columns = io.BytesIO(), {name: [row.get(name) for row in rows] for name in _names(rows)}
    pyarrow.parquet.write_table(pyarrow.table(columns), content)
    return content.getvalue()


def _grid(rows: Rows) -> list[list[Any]]:
    names = _names(rows)
    return [names, *([flat(row.get(name)) for name in names] for row in rows)]


def _names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def flat(value: Any) -> Any:
    """A value as one cell can hold it."""
    if isinstance(value, int) and abs(value) >= 10**15:  # A spreadsheet would round it.
        return str(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return _json(value).decode() if isinstance(value, dict | list | tuple) else value


def _json(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_jsonable).encode("utf-8", "backslashreplace")


def _jsonable(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
