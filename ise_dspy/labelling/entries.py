"""One row of a label file: the user's own cells, its label, and how that came about."""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

from ise_dspy.data.cells import label_in, provenance_in, source_in, text_in
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label, LabelSource
from ise_dspy.data.tables import LABEL_COLUMNS, LABEL_FORMAT, Line, column_key, is_blank
from ise_dspy.data.writing import flat
from ise_dspy.deliberators.records import fingerprint

Asked = Literal["random", "doubtful"]
_ASKED: dict[str | None, Asked] = {"random": "random", "doubtful": "doubtful"}
_UNSTABLE = re.compile(r"\s|(?<=\d)t(?=\d)|\.0$")  # Formats differ in spacing, the T of a time, and whole numbers.


@dataclass(slots=True, eq=False)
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
    def of(cls, line: Line, name: str, scenario: str, options: DataOptions, default: LabelSource) -> Self:
        """Read a line, whose id is `name`. A label that names no source has the `default` one."""
        entry = cls(name, scenario, text_in(line, options.group_column or "group"), _own_cells(line, options))
        entry.asked = _ASKED.get((text_in(line, "label_asked") or "").lower())
        source, column = source_in(line), options.label_column
        # Where the user's labels have another column, our `label` column holds the missing ones and the corrections.
        if source and line.get("label") and (line.get(column) is None or (entry.asked and source == "person")):
            column = "label"
        entry.label = None if line.get(column) is None else label_in(line, column, options.act_label)
        source, entry.model_label, entry.chance = provenance_in(line, entry.label)
        entry.source = (source or default) if entry.label else None
        if entry.source == "model":
            entry.model_label = entry.label
        entry.model_probability = _probability_in(line) if entry.model_label else None
        return entry

    @property
    def by_people(self) -> bool:
        return self.source in ("person", "feedback")

    @property
    def answered(self) -> bool:
        return self.source == "person"

    @property
    def key(self) -> str:
        """The fingerprint of the scenario, which its copies share."""
        return fingerprint(self.scenario)

    def answer(self, label: Label) -> None:
        if not self.answered:
            self.chance = None  # It was the chance of being shown to a user, which does not apply to an answer.
        self.label, self.source, self.asked = label, "person", self.asked or "doubtful"

    def copy_label(self, other: "Entry") -> None:
        """Take the other's label, with its history."""
        self.label, self.source, self.chance, self.asked = other.label, other.source, other.chance, other.asked
        self.model_label, self.model_probability = other.model_label, other.model_probability

    def written(self) -> dict[str, Any]:
        ours = self.source, self.chance, self.asked, self.model_label, self.model_probability, LABEL_FORMAT
        return self.cells | {"label": self.label} | dict(zip(LABEL_COLUMNS, ours, strict=True))


def comparable(cells: dict[str, Any]) -> dict[str, str]:
    """The filled cells in a form that is the same whichever file format held them."""
    filled = ((name, str(flat(value))) for name, value in cells.items() if not is_blank(value))
    return {column_key(name): _UNSTABLE.sub("", text.casefold()) for name, text in filled}


def _own_cells(line: Line, options: DataOptions) -> dict[str, Any]:
    cells = {name: value for name, value in line.written() if column_key(name) not in ("label", *LABEL_COLUMNS)}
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
