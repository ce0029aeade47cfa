"""Every event with its label so far. A model labels a text for all its copies; a person labels one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ise_dspy.data.inputs import has_text, inputs_in
from ise_dspy.data.label_columns import upgrade
from ise_dspy.data.labelled import other_labels
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label
from ise_dspy.data.scenarios import without_text
from ise_dspy.data.sources import BUNDLED, open_source
from ise_dspy.data.tables import Layout, column_key, is_blank
from ise_dspy.data.writing import flat
from ise_dspy.labelling.entries import Entry

# Another label, a decision log's verdict or a worked demo would sway whoever answers.
_NOT_SHOWN = ("id", "scenario", "label_original", "decision", "decided_by", "worked")


@dataclass
class LabelTable:
    """`rows` are all that the file holds. The `entries` are those with a text, and `texts` has them by fingerprint."""

    rows: list[Entry]
    notices: list[str]
    hidden: set[str]
    layout: Layout | None
    entries: list[Entry] = field(init=False)
    texts: dict[str, list[Entry]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.entries = [entry for entry in self.rows if entry.scenario]
        for entry in self.entries:
            self.texts.setdefault(entry.text, []).append(entry)

    @classmethod
    def read(cls, events: Any, options: DataOptions, fields: Sequence[str] = ()) -> Self:
        """`fields` are those of the labelling program's records."""
        source = open_source(events, (*options.scenario_column, *fields), to_label=True)
        for table in source.tables:
            for column, role in ((options.group_column, "group"), (options.label_column, "label")):
                named = column and column_key(column) != role
                table.require({str(column): f"Name the right one with --{role}-column."} if named else {})
        tables = [
            replace(table, lines=[line for line in table.lines if has_text(line, options, fields)])
            for table in source.tables
        ]
        lines = [line for table in tables for line in table.lines]
        inputs = inputs_in([table for table in tables if table.lines] or source.tables, options, fields)
        scenarios = {id(line): scenario for line, (_, scenario) in zip(lines, inputs, strict=True)}
        upgrade(source.lines, lambda line: scenarios.get(id(line), ""))

        bundled = any(notice.format(name) in source.facts.notes for name, notice in BUNDLED.items())
        rows = []
        for name, line, split in source.identified():
            rows.append(Entry.of(line, name, scenarios.get(id(line), ""), options, "model" if bundled else "person"))
            if split and not line.has("split"):
                rows[-1].cells["split"] = split
        labelled = [line for line in lines if line.get(options.label_column) is not None]
        notices = [*other_labels(labelled, options, source.facts.name), *without_text(len(rows) - len(lines))]
        hidden = {*map(column_key, (*_NOT_SHOWN, *options.scenario_column, *fields, options.label_column))}
        return cls(rows, notices, hidden, source.tables[0].layout)

    def context(self, entry: Entry) -> dict[str, str]:
        """The row's other columns, such as its user and time, for whoever answers."""
        shown = ((name, value) for name, value in entry.cells.items() if column_key(name) not in self.hidden)
        return {name: "" if is_blank(value) else str(flat(value)) for name, value in shown}

    def set_model_label(self, text: str, label: Label, probability: float | None) -> None:
        for entry in self.texts[text]:
            entry.model_label, entry.model_probability = label, probability
            if not entry.by_people:
                entry.label, entry.source = label, "model"

    def share_model_labels(self) -> None:
        """Give the model's label for a text to the copies that have come since."""
        for text, copies in self.texts.items():
            known = [entry for entry in copies if entry.model_label]
            labels = {entry.model_label for entry in copies if entry.model_label}
            if len(known) < len(copies) and len(labels) == 1:
                self.set_model_label(text, labels.pop(), known[0].model_probability)

    def conflicts(self) -> Iterator[list[Entry]]:
        """The copies of each text on which people disagree, or else the model does."""
        for copies in self.texts.values():
            peers = [entry for entry in copies if entry.by_people] or [entry for entry in copies if entry.label]
            if len({entry.label for entry in peers}) > 1:
                yield peers
