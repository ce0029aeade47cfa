"""Read what has no ACT or ABSTAIN label: scenarios to decide, and questions to solve."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from ise_dspy.data.cells import text_in
from ise_dspy.data.documents import json_values
from ise_dspy.data.formats import data_files, read_file
from ise_dspy.data.options import DataOptions
from ise_dspy.data.scenarios import has_text, scenario_in
from ise_dspy.data.scenarios import record_fields as fields_of
from ise_dspy.data.tables import MAX_ROW_BYTES, Line, Table, check_row_size, line_of, listed
from ise_dspy.errors import InputError
from ise_dspy.upgrade import upgrade

_NAME_IT = "Name the right one with --scenario-column."


def read_inputs(
    source: str | os.PathLike[str], options: DataOptions, record_fields: Sequence[str] = ()
) -> Iterator[tuple[str, str]]:
    """Each row's id (or else its position) and scenario, up to the limit. `record_fields` are a program's.

    A file is checked whole before the first pair is returned. Standard input, `-`, is JSONL and is read as it comes.
    """
    if str(source) == "-":
        inputs = (_input(line, number, options, record_fields) for number, line in enumerate(_piped(), 1))
        return islice(inputs, options.limit)
    tables = read_file(Path(source), (*options.scenario_column, *record_fields))
    return islice(_inputs(tables, options, record_fields), options.limit)


def events_in(tables: Sequence[Table], options: DataOptions, fields: Sequence[str]) -> dict[Line, tuple[str, str]]:
    """The id and scenario of each line that has a text. A raw log may hold events without one, which are skipped.

    Any labels on the lines are upgraded, for the caller to read.
    """
    kept = [replace(one, lines=[line for line in one.lines if _has_text(line, options, fields)]) for one in tables]
    lines, tables = [line for table in kept for line in table.lines], [table for table in kept if table.lines] or tables
    events = dict(zip(lines, _inputs(tables, options, fields), strict=True))
    upgrade("labels", lines, tables[0].name, scenario_of={line: text for line, (_, text) in events.items()}.get)
    return events


def _inputs(tables: Sequence[Table], options: DataOptions, record_fields: Sequence[str]) -> list[tuple[str, str]]:
    for table in tables:
        flat = any(_is_flat_record(line, options, record_fields) for line in table.lines)
        table.require(
            dict.fromkeys(record_fields, "The program was compiled with it; add it, even if it is empty.")
            if flat
            else dict.fromkeys(options.scenario_column, _NAME_IT)
        )
    lines = [line for table in tables for line in table.lines]
    fields = record_fields or fields_of(lines, options.scenario_column)
    return [_input(line, number, options, fields) for number, line in enumerate(lines, 1)]


def _has_text(line: Line, options: DataOptions, fields: Sequence[str]) -> bool:
    return has_text(line, fields if _is_flat_record(line, options, fields) else options.scenario_column)


def read_questions(source: str | os.PathLike[str]) -> list[tuple[str, str]]:
    """Each question with its answer, from a file, or a folder that holds one file."""
    files = data_files(Path(source)) if Path(source).is_dir() else [Path(source)]
    if len(files) > 1:
        raise InputError(f"{source} holds {listed(file.name for file in files)}. Give one file.")
    columns = ("question", "answer")
    pairs = []
    for table in read_file(files[0], columns):
        table.require(dict.fromkeys(columns, "Name the columns 'question' and 'answer'."))
        for line in table.lines:
            question, answer = (text_in(line, column) for column in columns)
            if not question or not answer:
                raise line.error(f"the {'answer' if question else 'question'} is empty. Fill it in, or remove the row.")
            pairs.append((question, answer))
    return pairs


def _input(line: Line, number: int, options: DataOptions, fields: Sequence[str]) -> tuple[str, str]:
    columns = options.scenario_column
    if _is_flat_record(line, options, fields):
        line = Line(line.place, {"id": line.get("id"), "scenario": {field: line.get(field) for field in fields}})
        columns = ("scenario",)
    elif not any(map(line.has, columns)):
        Table(line.place, [line]).require({columns[0]: _NAME_IT})
    elif len(columns) > 1 and {column.lower() for column in columns} != {field.lower() for field in fields}:
        fields = columns
    return text_in(line, "id") or str(number), scenario_in(line, columns, fields)


def _is_flat_record(line: Line, options: DataOptions, fields: Sequence[str]) -> bool:
    """Whether the line has the program's fields as columns of its own, and the user named no others."""
    if options.scenario_column != DataOptions.model_fields["scenario_column"].default:
        return False
    if line.has("scenario") and ("scenario" not in map(str.lower, fields) or isinstance(line.get("scenario"), dict)):
        return False
    return any(map(line.has, fields))


def _piped() -> Iterator[Line]:
    for number in count(1):
        place = f"standard input, line {number}"
        raw = sys.stdin.buffer.readline(MAX_ROW_BYTES + 1)
        if not raw:
            return
        check_row_size(place, len(raw))
        try:
            text = raw.decode("utf-8")
        except UnicodeDecodeError:
            raise InputError(f"{place}: the text is not UTF-8. Send it as UTF-8.") from None
        for _, value in json_values(text, "standard input", number):
            # An empty row is an error here, since whoever sent it is waiting for a verdict.
            yield line_of(place, value) or Line(place, {"scenario": None})
