"""Check the lines of one labelled source, and make rows of them."""

from collections.abc import Container, Sequence
from dataclasses import replace

from ise_dspy.data import cells
from ise_dspy.data.cells import label_key, source_in, text_in
from ise_dspy.data.copies import copy_key
from ise_dspy.data.facts import ASK, Facts
from ise_dspy.data.options import DataOptions
from ise_dspy.data.provenance import any_by_model, weigh_by_chance
from ise_dspy.data.rows import LABELS, SPLITS, Row
from ise_dspy.data.scenarios import has_text, scenario_in, without_text
from ise_dspy.data.sources import Source
from ise_dspy.data.tables import Line, column_key, listed
from ise_dspy.data.times import times_in
from ise_dspy.errors import InputError
from ise_dspy.upgrade import upgrade

Placed = tuple[Row, str | None]  # A row, and the split that its source gives it.


def read_rows(
    source: Source, options: DataOptions, facts: Facts, left_out: Container[Line], after: int
) -> tuple[list[Placed], Facts]:
    """The source's rows, and `facts` with notes about them. Rows without an id are numbered from `after`."""
    for table in source.tables:
        table.require(_required(options))
    fields, columns = facts.record_fields, options.scenario_column
    upgrade("labels", source.lines, source.facts.name, scenario_of=lambda line: scenario_in(line, columns, fields))
    ids, named = source.ids(after), source.splits
    every = [line for line in ids if line not in left_out]
    events = [line for line in every if not _is_empty_event(line, options)]
    lines = [line for line in events if line.get(options.label_column) is not None or not options.skip_unlabelled]
    if every and not lines:
        raise InputError(f"No row of {source.facts.name} has a label and a text. Make some with `ise label`.")

    times = times_in(lines, options.time_column) if options.time_column else [None] * len(lines)
    rows = [_row(line, ids[line], time, fields, options) for line, time in zip(lines, times, strict=True)]
    # A `split` column divides a lone table or a training one; any other table is its own split.
    splits = [named[one] if named[one] in SPLITS[1:] else cells.split_in(one) or named[one] for one in lines]
    if any(splits) and None in splits:
        fix = "Fill it in, or remove the column."
        raise lines[splits.index(None)].error(f"the 'split' cell is empty, but other rows have one. {fix}")

    # A given test split of people's labels is weighted only if all of it is a random sample.
    test = {row.id: row for row, split in zip(rows, splits, strict=True) if split == "test"}
    kept = bool(test) and not any_by_model([*test.values()])
    if kept and not all(row.chance for row in test.values()):
        rows = [replace(row, chance=None) if row.id in test else row for row in rows]
    facts = facts.with_notes(
        *other_labels(lines, options, source.facts.name),
        *without_text(len(every) - len(events)),
        *_unlabelled(len(events) - len(lines), sampled=kept or any(row.chance for row in rows)),
    )
    return list(zip(rows if source.prepared else weigh_by_chance(rows), splits, strict=True)), facts


def _is_empty_event(line: Line, options: DataOptions) -> bool:
    """Whether to skip a line for having no text. If it has a label, that is an error, unless `ise label` wrote it."""
    no_fault = line.get(options.label_column) is None or line.has("label_format")
    return no_fault and not has_text(line, options.scenario_column)


def _row(line: Line, name: str, time: float | None, fields: Sequence[str], options: DataOptions) -> Row:
    scenario = scenario_in(line, options.scenario_column, fields)
    label = cells.label_in(line, options.label_column, options.act_label)
    source, model_label, chance = cells.provenance_in(line, label)
    # A column of the scenario keeps that one meaning, whatever it is called.
    weighted = "weight" not in map(column_key, options.scenario_column)
    return Row(
        id=name,
        scenario=scenario,
        label=label,
        category=text_in(line, "category"),
        group=text_in(line, options.group_column or "group") or name,
        weight=cells.weight_in(line) if weighted else 1.0,
        worked=cells.worked_in(line) if column_key(options.label_column) != "worked" else None,
        label_source=source,
        model_label=model_label,
        chance=chance,
        time=time,
        copy_key=copy_key(scenario),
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


def _unlabelled(count: int, *, sampled: bool) -> list[str]:
    doubt = "" if sampled else f" The rest may not be typical, which would bias every figure. {ASK}"
    return [f"{count:,} rows without a label were left out.{doubt}"] if count else []


def other_labels(lines: Sequence[Line], options: DataOptions, name: str) -> list[str]:
    """With `--act-label`, every other label is ABSTAIN. Say so where that could hide a typing error."""
    if options.act_label is None:
        return []
    given = ((text_in(line, options.label_column) or "", source_in(line)) for line in lines)
    spellings = dict.fromkeys(text for text, source in given if not (source and text in LABELS))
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
