"""Every event with its label so far. Copies of one text are labelled together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ise_dspy.data.inputs import inputs_in
from ise_dspy.data.labelled import other_labels
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import SPLITS, Label
from ise_dspy.data.sources import BUNDLED, open_source
from ise_dspy.data.tables import column_key, listed
from ise_dspy.data.writing import encoded
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError
from ise_dspy.labelling.entries import Entry


class LabelTable:
    """`texts` holds the entries of each distinct text, by its fingerprint."""

    def __init__(self, entries: list[Entry], notices: Sequence[str] = ()) -> None:
        self.entries, self.notices = entries, list(notices)
        self.texts: dict[str, list[Entry]] = {}
        for entry in entries:
            self.texts.setdefault(fingerprint(entry.scenario), []).append(entry)

    @classmethod
    def read(cls, source: Any, options: DataOptions, record_fields: Sequence[str] = ()) -> Self:
        opened = open_source(source, (*options.scenario_column, *record_fields), to_label=True)
        tables = sorted(opened.tables, key=lambda table: SPLITS.index(table.split or "train"))
        named = {options.group_column: "group", options.label_column: "label"}
        for table in tables:
            table.require(
                {
                    column: f"Name the right one with --{role}-column."
                    for column, role in named.items()
                    if column and column_key(column) != role
                }
            )
        lines = [(line, table.split) for table in tables for line in table.lines]
        inputs = inputs_in(tables, options, record_fields)
        entries = []
        bundled = any(notice.format(name) in opened.facts.notices for name, notice in BUNDLED.items())
        for (line, split), name, (_, scenario) in zip(
            lines, (one.id for one in opened.identified()), inputs, strict=True
        ):
            entries.append(Entry.of(line, name, scenario, options, "model" if bundled else "person"))
            if split and not line.has("split"):
                entries[-1].cells["split"] = split
        labelled = [line for line, _ in lines if line.get(options.label_column) is not None]
        return cls(entries, other_labels(labelled, options, opened.facts.name))

    def resume(self, earlier: "LabelTable", path: Path) -> None:
        """Go on from the labels that an earlier run wrote to `path`, which is about to be replaced."""
        gone = [text for text in earlier.texts if text not in self.texts]
        if lost := [entry.id for text in gone for entry in earlier.texts[text] if entry.by_people]:
            raise InputError(
                f"{path} holds people's labels for {len(lost):,} rows that are not among these events, such as ids "
                f"{listed(lost, 3)}. They would be lost, so choose another --out."
            )
        differing = []
        for text, copies in self.texts.items():
            for entry, old in zip(copies, earlier.texts.get(text, ()), strict=False):
                if entry.by_people and old.by_people and entry.label != old.label and not old.asked:
                    differing.append(entry.id)
                if old.by_people or not (entry.by_people or (entry.label and not old.label)):
                    entry.copy_label(old)
        if differing:
            self.notices.append(f"People's labels in {path} were kept, though the events differ: {listed(differing)}.")

    def spread(self) -> None:
        """Give a text's label to its copies: people's, if they agree, and otherwise the model's to those with none."""
        for copies in self.texts.values():
            best = [entry for entry in copies if entry.by_people] or [entry for entry in copies if entry.label]
            if len({entry.label for entry in best}) == 1:
                for entry in copies:
                    if entry.label is None or (best[0].by_people and not entry.by_people):
                        entry.label, entry.source = best[0].label, best[0].source
                        entry.model_label = entry.model_label or best[0].model_label

    def answered(self, text: str) -> bool:
        return any(entry.source == "person" for entry in self.texts[text])

    def give_answer(self, text: str, label: Label) -> None:
        for entry in self.texts[text]:
            if entry.source != "person":
                entry.chance = None  # That of being shown to a user says nothing of this label.
            entry.label, entry.source, entry.asked = label, "person", entry.asked or "doubtful"

    def give_verdict(self, text: str, label: Label, probability: float) -> None:
        for entry in self.texts[text]:
            entry.model_label, entry.model_probability = label, round(probability, 4)
            if not entry.by_people:
                entry.label, entry.source = label, "model"

    def copy_of(self, text: str) -> list[Entry]:
        return [replace(entry) for entry in self.texts[text]]

    def conflicts(self) -> Iterator[str]:
        return (text for text, copies in self.texts.items() if len({entry.label for entry in copies} - {None}) > 1)

    def encoded(self, path: Path) -> bytes:
        return encoded(path, [entry.written() for entry in self.entries])
