"""Make a line's scenario from one column of text, a JSON object, a list of messages, or several columns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ise_dspy.data.cells import json_in, object_in, plain, text_in
from ise_dspy.data.facts import Facts
from ise_dspy.data.tables import MAX_CHARACTERS, MAX_FIELDS, Line, column_key, listed
from ise_dspy.deliberators.records import FieldError, is_bare, scenario_text

FORMULA_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#ERROR!"}


def record_fields(lines: Iterable[Line], columns: Sequence[str], known: Sequence[str] = ()) -> tuple[str, ...]:
    """The `known` fields and then those of the scenarios, in the order first seen. Plain text has none."""
    fields = {column_key(field): field for field in (*known, *(columns if len(columns) > 1 else ()))}
    for line in lines if len(columns) == 1 else ():
        for field in object_in(line, columns[0]) or ():
            fields.setdefault(column_key(field), field)
        if len(fields) > MAX_FIELDS:
            raise line.error(f"the scenarios have more than the limit of {MAX_FIELDS} fields. Nest some of them.")
    return tuple(fields.values())


def with_record_fields(
    facts: Facts, sources: Sequence[tuple[Sequence[Line], Sequence[str]]], known: Sequence[str] = ()
) -> Facts:
    """Add the scenarios' fields to `facts`. Each source is a pair of its lines and its scenario's columns.

    If the records share a field with a program's `known` ones, those come first and keep their order.
    """
    fields = facts.record_fields
    for lines, columns in sources:
        fields = record_fields(lines, columns, fields)
    if {*map(column_key, known)} & {*map(column_key, fields)}:
        fields = (*known, *(field for field in fields if column_key(field) not in map(column_key, known)))
    texts = (text_in(line, columns[0]) for lines, columns in sources if fields and len(columns) == 1 for line in lines)
    records_only = bool(fields) and not any(text and is_bare(text, fields) for text in texts)
    return replace(facts, record_fields=fields, records_only=records_only)


def has_text(line: Line, columns: Sequence[str]) -> bool:
    """Whether the line has a scenario. A photo in a chat export has none."""
    if (record := object_in(line, columns[0])) is not None and len(columns) == 1:
        return bool(scenario_text(record))
    return any(text_in(line, column) not in (None, "[]") for column in columns)


def without_text(count: int) -> list[str]:
    return [f"Events with no text were skipped: {count:,}."] if count else []


def scenario_in(line: Line, columns: Sequence[str], fields: Sequence[str]) -> str:
    if len(columns) > 1:
        value = {column: plain(line, line.get(column)) for column in columns}
    else:
        value = plain(line, json_in(line, columns[0]))
    try:
        text = scenario_text(value, fields) if isinstance(value, dict | list) else text_in(line, columns[0])
    except FieldError as error:
        raise line.error(str(error)) from None
    if not text or text == "[]":
        raise line.error(f"the scenario is empty. Fill in {listed(columns)}, or remove the row.")
    if text in FORMULA_ERRORS:
        raise line.error(f"the scenario is the spreadsheet error {text}. Correct the cell.")
    if len(text) > MAX_CHARACTERS:
        raise line.error(f"the scenario is longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    return text
