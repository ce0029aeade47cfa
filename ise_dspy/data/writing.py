"""Write rows in any format that can be read back. Text stays text: nothing becomes a formula in a workbook."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from pathlib import Path
from typing import Any

from ise_dspy.data.formats import FORMATS
from ise_dspy.errors import InputError

Rows = Sequence[Mapping[str, Any]]

MAX_CELL = 32_767
# What XML cannot hold, and an underscore that would pass for the start of such an escape.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def encoded(path: Path, rows: Rows) -> bytes:
    """The content of a file of that name."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"Cannot tell the format of {path} from its name. Name it for {FORMATS}.")
    try:
        return writer(rows)
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot hold these rows ({cause}). Write a .jsonl file.") from None


def as_workbook(rows: Rows, dress: Callable[[Any], None] = lambda sheet: None) -> bytes:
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
    dress(book.active)
    book.save(content)
    return content.getvalue()


def _delimited(rows: Rows, delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(_grid(rows))
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8.


def _parquet(rows: Rows) -> bytes:
    import pyarrow
    import pyarrow.parquet

    content = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table({name: [row.get(name) for row in rows] for name in _names(rows)}), content
    )
    return content.getvalue()


def _grid(rows: Rows) -> list[list[Any]]:
    names = _names(rows)
    return [names, *([_flat(row.get(name)) for name in names] for row in rows)]


def _names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _flat(value: Any) -> Any:
    if isinstance(value, int) and abs(value) >= 10**15:  # A spreadsheet would round it.
        return str(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return _json(value).decode() if isinstance(value, dict | list | tuple) else value


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=_jsonable).encode("utf-8", "backslashreplace")


def _jsonable(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


_WRITERS: dict[str, Callable[[Rows], bytes]] = {
    ".csv": lambda rows: _delimited(rows, ","),
    **dict.fromkeys([".tsv", ".txt"], lambda rows: _delimited(rows, "\t")),
    ".json": lambda rows: b"[\n" + b",\n".join(map(_json, rows)) + b"\n]\n",
    **dict.fromkeys([".jsonl", ".ndjson"], lambda rows: b"".join(_json(row) + b"\n" for row in rows)),
    ".parquet": _parquet,
    ".xlsx": as_workbook,
}
