"""Every event with its label so far. A model labels a text for all its copies; a person labels one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ise_dspy.data.inputs import events_in
from ise_dspy.data.labelled import other_labels
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label, grouped
from ise_dspy.data.scenarios import without_text
from ise_dspy.data.sources import BUNDLED, open_source
from ise_dspy.data.tables import Layout, column_key, is_blank
from ise_dspy.data.writing import flat
from ise_dspy.labelling.entries import Entry

# Another label, a decision log's verdict or a worked demo would bias whoever answers.
_NOT_SHOWN = ("id", "scenario", "label_original", "decision", "decided_by", "worked")


@dataclass
class LabelTable:
    """`rows` are all that the file holds. `entries` are those with a text, and `copies` groups them by their key.

    The `hidden` columns are not shown to whoever answers.
    """

    rows: list[Entry]
    notices: list[str]
    hidden: set[str]
    layout: Layout | None
    entries: list[Entry] = field(init=False)
    copies: dict[str, list[Entry]] = field(init=False)

    def __post_init__(self) -> None:
        self.entries = [entry for entry in self.rows if entry.scenario]
        self.copies = grouped(self.entries, lambda entry: entry.key)

    @classmethod
    def read(cls, events: Any, options: DataOptions, fields: Sequence[str] = ()) -> Self:
        """`fields` are those of the labelling program's records."""
        source = open_source(events, (*options.scenario_column, *fields), to_label=True)
        for table in source.tables:
            for column, role in ((options.group_column, "group"), (options.label_column, "label")):
                named = column and column_key(column) != role
                table.require({str(column): f"Name the right one with --{role}-column."} if named else {})
        scenarios = {line: scenario for line, (_, scenario) in events_in(source.tables, options, fields).items()}
        bundled = any(notice.format(name) in source.facts.notes for name, notice in BUNDLED.items())
        rows, splits = [], source.splits
        for line, name in source.ids().items():
            rows.append(Entry.of(line, name, scenarios.get(line, ""), options, "model" if bundled else "person"))
            if splits[line] and not line.has("split"):
                rows[-1].cells["split"] = splits[line]
        labelled = [line for line in scenarios if line.get(options.label_column) is not None]
        notices = [*other_labels(labelled, options, source.facts.name), *without_text(len(rows) - len(scenarios))]
        hidden = {*map(column_key, (*_NOT_SHOWN, *options.scenario_column, *fields, options.label_column))}
        return cls(rows, notices, hidden, source.tables[0].layout)

    def context(self, entry: Entry) -> dict[str, str]:
        """The row's other columns, such as its user and time, for whoever answers."""
        shown = ((name, value) for name, value in entry.cells.items() if column_key(name) not in self.hidden)
        return {name: "" if is_blank(value) else str(flat(value)) for name, value in shown}

    def set_model_label(self, key: str, label: Label, probability: float | None) -> None:
        for entry in self.copies[key]:
            entry.model_label, entry.model_probability = label, probability
            if not entry.by_people:
                entry.label, entry.source = label, "model"

    def share_model_labels(self) -> None:
        """Give the model's label for a text to the copies that were added since."""
        for key, copies in self.copies.items():
            known = [entry for entry in copies if entry.model_label]
            labels = {entry.model_label for entry in copies if entry.model_label}
            if len(known) < len(copies) and len(labels) == 1:
                self.set_model_label(key, labels.pop(), known[0].model_probability)

    def conflicts(self) -> Iterator[list[Entry]]:
        """Each text's copies that have both labels. Where people labelled some copies, only those are compared."""
        for copies in self.copies.values():
            peers = [entry for entry in copies if entry.by_people] or [entry for entry in copies if entry.label]
            if len({entry.label for entry in peers}) > 1:
                yield peers
