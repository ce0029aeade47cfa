"""Make a line's scenario from one column of text, a JSON object, a list of messages, or several columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from ise_dspy.data.cells import messages_in, object_in, plain, text_in
from ise_dspy.data.tables import MAX_CHARACTERS, MAX_FIELDS, Line, column_key, listed
from ise_dspy.deliberators.records import scenario_text

FORMULA_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#ERROR!"}


def record_fields(lines: Iterable[Line], columns: Sequence[str]) -> tuple[str, ...]:
    """The fields of the scenarios, in the order first seen; none if the scenarios are plain text."""
    if len(columns) > 1:
        return tuple(columns)
    fields: dict[str, str] = {}
    for line in lines:
        for field in object_in(line, columns[0]) or ():
            fields.setdefault(column_key(field), field)
        if len(fields) > MAX_FIELDS:
            raise line.error(f"the scenarios have more than the limit of {MAX_FIELDS} fields. Nest some of them.")
    return tuple(fields.values())


def scenario_in(line: Line, columns: Sequence[str], fields: Sequence[str]) -> str:
    record: dict[str, Any] | None
    if len(columns) > 1:
        record = {column: plain(line, line.get(column)) for column in columns}
    else:
        record = object_in(line, columns[0])
    structured = messages_in(line, columns[0]) if record is None else record
    text = text_in(line, columns[0]) if structured is None else scenario_text(structured, fields)
    if record and not text and any(record.values()):
        raise line.error(f"the scenario has none of the fields {listed(fields)}. Rename its fields to match.")
    if not text or text == "[]":
        raise line.error(f"the scenario is empty. Fill in {listed(columns)}, or remove the row.")
    if text in FORMULA_ERRORS:
        raise line.error(f"the scenario is the spreadsheet error {text}. Correct the cell.")
    if len(text) > MAX_CHARACTERS:
        raise line.error(f"the scenario is longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    return text
