"""Check a source's lines and make rows of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ise_dspy.data.cells import chance_in, label_in, label_key, source_in, split_in, text_in, weight_in, worked_in
from ise_dspy.data.facts import ASK, Facts
from ise_dspy.data.feedback import unexplored_decisions
from ise_dspy.data.options import DataOptions
from ise_dspy.data.provenance import any_by_model, around_sample, overruled, weigh_by_chance
from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.data.scenarios import record_fields, scenario_in
from ise_dspy.data.sources import Source, open_source
from ise_dspy.data.tables import Line, Table, column_key, listed
from ise_dspy.data.times import times_in
from ise_dspy.errors import InputError


@dataclass(frozen=True)
class Corpus:
    """Rows in the source's order, with unique ids. `given` holds them by split, if the source or a sample has splits.

    `prepared` rows came from `load_dataset`, and are weighted already.
    """

    rows: list[Row]
    given: BySplit
    facts: Facts
    prepared: bool = False


def read_corpus(source: Any, options: DataOptions) -> Corpus:
    opened = open_source(source, (*options.scenario_column, options.label_column))
    if opened.prepared:
        options = _still_to_apply(opened, options)
    # Test rows come last, so that they have no say in the other rows' ids.
    tables = sorted(opened.tables, key=lambda table: SPLITS.index(table.split or "train"))
    for table in tables:
        table.require(_required(options))
    every = dict(zip(ids_of(tables), (line for table in tables for line in table.lines), strict=True))
    fields = record_fields(every.values(), options.scenario_column)
    lines = _labelled(every, options, opened.facts.name)
    rows = overruled([_row(line, name, fields, options) for name, line in lines.items()])
    if options.time_column:
        times = times_in([*lines.values()], options.time_column)
        rows = [replace(row, time=time) for row, time in zip(rows, times, strict=True)]
    splits = _given(tables, every, rows)

    # A test split of people's labels is kept as it was given. A random sample replaces one that a model labelled.
    test = [row for row in rows if splits.get(row.id) == "test"]
    kept = bool(test) and not any_by_model(test)
    if kept and not all(row.chance for row in test):
        rows = [replace(row, chance=None) if splits[row.id] == "test" else row for row in rows]
    sampled = any(row.chance for row in rows)
    facts = replace(opened.facts, record_fields=fields or opened.facts.record_fields).with_notes(
        *other_labels([*lines.values()], options, opened.facts.name),
        *_skipped(len(every) - len(lines), sampled=sampled or kept),
    )
    if decisions := unexplored_decisions(lines.values()):
        facts = replace(facts, unexplored=True, only_acts=decisions == {"ACT"})
    rows, given = rows if opened.prepared else weigh_by_chance(rows), BySplit()
    if sampled and not kept and not opened.prepared:
        given, facts = around_sample(rows, facts, options.split_seed)
    elif splits:
        for row in rows:
            given.setdefault(splits[row.id], []).append(row)
    return Corpus(rows, given, facts, opened.prepared)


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
    fixes = {column: f"Name the right one with --{role}-column." for column, role in columns if column}
    fixes[options.label_column] += " If the rows have no labels yet, make some with `ise label`."
    return fixes


def _row(line: Line, name: str, fields: Sequence[str], options: DataOptions) -> Row:
    # A column of the scenario keeps that one meaning, whatever it is called.
    weighted = "weight" not in map(column_key, options.scenario_column)
    label, source = label_in(line, options.label_column, options.act_label), source_in(line)
    model_label = None if line.get("label_model") is None else label_in(line, "label_model", None)
    return Row(
        id=name,
        scenario=scenario_in(line, options.scenario_column, fields),
        label=label,
        category=text_in(line, "category"),
        group=text_in(line, options.group_column or "group") or name,
        weight=weight_in(line) if weighted else 1.0,
        worked=worked_in(line) if column_key(options.label_column) != "worked" else None,
        label_source=source,
        model_label=model_label or (label if source == "model" else None),
        chance=None if source == "model" else chance_in(line),
    )


def ids_of(tables: Sequence[Table]) -> list[str]:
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


def _labelled(lines: dict[str, Line], options: DataOptions, name: str) -> dict[str, Line]:
    labelled = {key: line for key, line in lines.items() if line.get(options.label_column) is not None}
    if not labelled and options.skip_unlabelled:
        raise InputError(f"No row of {name} has a label. Make some with `ise label`.")
    return labelled if options.skip_unlabelled else lines


def _skipped(count: int, *, sampled: bool) -> list[str]:
    doubt = "" if sampled else f" The rest may not be typical, which would bias every figure. {ASK}"
    return [f"{count:,} rows without a label were left out.{doubt}"] if count else []


def _given(tables: Sequence[Table], lines: Mapping[str, Line], rows: Sequence[Row]) -> dict[str, str]:
    """Each row's split. A `split` column divides a lone table or a training one; any other table is its own split."""
    homes = dict(zip(lines, (table.split for table in tables for _ in table.lines), strict=True))
    named = {
        row.id: homes[row.id] if homes[row.id] in ("validation", "test") else split_in(lines[row.id]) or homes[row.id]
        for row in rows
    }
    given = {name: split for name, split in named.items() if split}
    if given and (name := next((name for name in named if name not in given), None)):
        raise lines[name].error("the 'split' cell is empty, but other rows have one. Fill it in, or remove the column.")
    return given


def other_labels(lines: Sequence[Line], options: DataOptions, name: str) -> list[str]:
    """With `--act-label`, every other label is ABSTAIN. Say so where that could hide a slip."""
    if options.act_label is None:
        return []
    cells = ((text_in(line, options.label_column) or "", source_in(line)) for line in lines)
    spellings = dict.fromkeys(text for text, source in cells if not (source and text in LABELS))
    if not spellings:
        return []
    labels = {label_key(text): text for text in spellings}
    found = labels.pop(label_key(options.act_label), None)
    if not found and len(labels) > 1:
        problem = f"No row of {name} has the label {options.act_label!r}"
        raise InputError(f"{problem}. Give --act-label one of: {listed(labels.values())}.")
    if found and len(labels) <= 1:
        return []
    return [f"Only {options.act_label!r} counts as ACT. These labels count as ABSTAIN: {listed(labels.values())}."]
