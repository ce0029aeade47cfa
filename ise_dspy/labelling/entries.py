"""One row of a label file: the user's own cells, its label, and how that came about."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from ise_dspy.data.cells import chance_in, label_in, source_in, text_in
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label, LabelSource
from ise_dspy.data.tables import Line, column_key

Asked = Literal["random", "doubtful"]
_ASKED: dict[str | None, Asked] = {"random": "random", "doubtful": "doubtful"}


@dataclass(slots=True)
class Entry:
    """`asked` is why the row was put to a person, who may not have answered yet. `model_probability` is of ACT."""

    id: str
    scenario: str
    group: str | None
    cells: dict[str, Any]
    label: Label | None = None
    source: LabelSource | None = None
    chance: float | None = None
    asked: Asked | None = None
    model_label: Label | None = None
    model_probability: float | None = None

    @classmethod
    def of(cls, line: Line, name: str, scenario: str, options: DataOptions, usual: LabelSource) -> Self:
        """`usual` is the source of a label that names none."""
        entry = cls(name, scenario, text_in(line, options.group_column or "group"), _own_cells(line, options))
        entry.asked = _ASKED.get(text_in(line, "label_asked"))
        if line.get("label_model") is not None:
            entry.model_label = label_in(line, "label_model", None)
            entry.model_probability = _probability_in(line)
        source, column = source_in(line), options.label_column
        # Beside a column of the user's own, ours holds what that one lacks, and a person's second thoughts.
        if source and line.get("label") and (line.get(column) is None or (entry.asked and source == "person")):
            column = "label"
        if line.get(column) is not None:
            entry.label = label_in(line, column, options.act_label)
            edited = source == "model" and entry.model_label not in (None, entry.label)
            entry.source = "person" if edited else source or usual
            entry.chance = None if entry.source == "model" else chance_in(line)
            if entry.source == "model":
                entry.model_label = entry.label
        return entry

    @property
    def by_people(self) -> bool:
        return self.source in ("person", "feedback")

    def copy_label(self, other: "Entry") -> None:
        """Take the other's label, with its history."""
        self.label, self.source, self.chance, self.asked = other.label, other.source, other.chance, other.asked
        self.model_label, self.model_probability = other.model_label, other.model_probability

    def written(self) -> dict[str, Any]:
        """Format 1. A later format would add a `label_format` column."""
        return self.cells | {
            "label": self.label,
            "label_source": self.source,
            "label_chance": self.chance,
            "label_asked": self.asked,
            "label_model": self.model_label,
            "label_model_p_act": self.model_probability,
        }


_OURS = Entry("", "", None, {}).written().keys()


def _own_cells(line: Line, options: DataOptions) -> dict[str, Any]:
    if text_in(line, "label_format") not in (None, "1"):
        raise line.error("a later release wrote this label file. Upgrade ise-dspy.")
    cells = {name: value for name, value in line.written() if column_key(name) not in _OURS}
    # Ours replaces a `label` column, which loses something only if that held more than ACT and ABSTAIN.
    other_meaning = options.act_label is not None or column_key(options.label_column) != "label"
    if other_meaning and line.has("label") and not source_in(line) and not line.has("label_original"):
        return cells | ({"label_original": line.get("label")} if line.get("label") is not None else {})
    return cells


def _probability_in(line: Line) -> float | None:
    text = text_in(line, "label_model_p_act")
    try:
        if text is None or 0 <= (number := float(text.replace(",", "."))) <= 1:
            return None if text is None else number
    except ValueError:
        pass
    raise line.error("label_model_p_act is not a number from 0 to 1. Correct it, or empty the cell.")
