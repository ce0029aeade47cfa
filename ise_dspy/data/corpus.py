"""Check a source's lines and make rows of them. No split is made here, and no row is dropped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ise_dspy.data.cells import label_in, label_key, split_in, text_in, weight_in, worked_in
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import SPLITS, About, Row, Splits
from ise_dspy.data.scenarios import record_fields, scenario_in
from ise_dspy.data.sources import Source, open_source
from ise_dspy.data.tables import Line, Table, column_key, listed
from ise_dspy.data.times import times_in
from ise_dspy.errors import InputError


@dataclass(frozen=True)
class Corpus:
    """Rows in the source's order, with unique ids. `given` holds them by split, if the source has splits."""

    rows: list[Row]
    given: Splits
    times: dict[str, float]
    about: About


def read_corpus(source: Any, options: DataOptions) -> Corpus:
    opened = open_source(source, (*options.scenario_column, options.label_column))
    if opened.prepared:
        options = _still_to_apply(opened, options)
    # Test rows come last, so that they have no say in the other rows' ids.
    tables = sorted(opened.tables, key=lambda table: SPLITS.index(table.split or "train"))
    for table in tables:
        table.require(_required(options))
    lines = [line for table in tables for line in table.lines]
    fields = record_fields(lines, options.scenario_column)
    ids = _ids(tables)
    rows = [_row(line, name, fields, options) for line, name in zip(lines, ids, strict=True)]
    times = dict(zip(ids, times_in(lines, options.time_column), strict=True)) if options.time_column else {}
    facts = replace(opened.about, record_fields=fields or opened.about.record_fields)
    return Corpus(rows, _given(tables, rows), times, facts.noting(*_other_labels(lines, options, facts.name)))


def _still_to_apply(source: Source, options: DataOptions) -> DataOptions:
    """The same options may come again with data that they have been applied to, and whose old columns are gone."""
    lines = [line for table in source.tables for line in table.lines[:1]]

    def present(*columns: str | None) -> bool:
        return all(column and line.has(column) for column in columns for line in lines)

    return DataOptions.of(
        {
            "scenario_column": options.scenario_column if present(*options.scenario_column) else None,
            "label_column": options.label_column if present(options.label_column) else None,
            "group_column": options.group_column if present(options.group_column) else None,
            "time_column": options.time_column if present(options.time_column) else None,
        }
    )


def _required(options: DataOptions) -> dict[str, str]:
    columns = [
        *((column, "scenario") for column in options.scenario_column),
        (options.label_column, "label"),
        (options.group_column, "group"),
        (options.time_column, "time"),
    ]
    return {column: f"Name the right one with --{role}-column." for column, role in columns if column}


def _row(line: Line, name: str, fields: Sequence[str], options: DataOptions) -> Row:
    # A column of the scenario keeps that one meaning, whatever it is called.
    weighted = "weight" not in map(column_key, options.scenario_column)
    return Row(
        id=name,
        scenario=scenario_in(line, options.scenario_column, fields),
        label=label_in(line, options.label_column, options.act_label),
        category=text_in(line, "category"),
        group=text_in(line, options.group_column or "group") or name,
        weight=weight_in(line) if weighted else 1.0,
        worked=worked_in(line) if column_key(options.label_column) != "worked" else None,
    )


def _ids(tables: Sequence[Table]) -> list[str]:
    """Each row's own id, or else its position. An id that comes again becomes `id#2`."""
    positions: Counter[str | None] = Counter()
    uses: Counter[str] = Counter()
    ids: dict[str, None] = {}
    for table in tables:
        for line in table.lines:
            positions[table.split] += 1
            name = stem = text_in(line, "id") or f"{table.split or ''}-{positions[table.split]}".lstrip("-")
            while name in ids:
                uses[stem] += 1
                name = f"{stem}#{uses[stem] + 1}"
            ids[name] = None
    return list(ids)


def _given(tables: Sequence[Table], rows: Sequence[Row]) -> Splits:
    """A `split` column divides a lone table or a training one. A table named for another split is that split."""
    named = [
        (line, table.split if table.split in ("validation", "test") else split_in(line) or table.split)
        for table in tables
        for line in table.lines
    ]
    if not any(split for _, split in named):
        return {}
    given: Splits = {}
    for (line, split), row in zip(named, rows, strict=True):
        if split is None:
            raise line.error("the 'split' cell is empty, but other rows have one. Fill it in, or remove the column.")
        given.setdefault(split, []).append(row)
    return given


def _other_labels(lines: Sequence[Line], options: DataOptions, name: str) -> list[str]:
    """With `--act-label`, every other label is ABSTAIN. Say so where that could hide a slip."""
    if options.act_label is None:
        return []
    spellings = dict.fromkeys(text_in(line, options.label_column) or "" for line in lines)
    labels = {label_key(text): text for text in spellings}
    found = labels.pop(label_key(options.act_label), None)
    if not found and len(labels) > 1:
        problem = f"No row of {name} has the label {options.act_label!r}"
        raise InputError(f"{problem}. Give --act-label one of: {listed(labels.values())}.")
    if found and len(labels) <= 1:
        return []
    return [f"Only {options.act_label!r} counts as ACT. These labels count as ABSTAIN: {listed(labels.values())}."]
