"""The columns that `ise label` adds to a user's rows, and the upgrade of a file in their first format."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from ise_dspy.data.cells import chance_in, label_in, number_in, source_in, text_in
from ise_dspy.data.rows import Label, LabelSource
from ise_dspy.data.tables import Line
from ise_dspy.deliberators.records import fingerprint

FORMAT = 2


def provenance_in(line: Line, label: Label | None) -> tuple[LabelSource | None, Label | None, float | None]:
    """A label's source, the model's label, and the row's chance. A model's label that was changed is a person's."""
    source = source_in(line)
    model_label = None if line.get("label_model") is None else label_in(line, "label_model", None)
    if label is None:
        return None, model_label, None
    if source == "model":
        return ("model", label, None) if model_label in (None, label) else ("person", model_label, None)
    return source, model_label, chance_in(line)


def upgrade(lines: Sequence[Line], scenario_of: Callable[[Line], str]) -> None:
    """Format 1 gave an answer to every copy of its text. It now stays with the first, which was the one shown."""
    asked = defaultdict(list)
    for line in lines:
        version = number_in(line, "label_format", FORMAT, f"up to {FORMAT}. Restore the cell, or upgrade ise-dspy")
        if version != FORMAT and line.get("label_asked"):
            asked[fingerprint(scenario_of(line)), text_in(line, "label")].append(line)
    for first, *copies in asked.values():
        if copies and source_in(first) == "person" and (chance := chance_in(first)):
            first.cells["label_chance"] = chance / (1 + len(copies))  # The chance was that of any one of them.
        for line in copies:
            line.cells["label_asked"] = None
            if source_in(line) == "person":
                line.cells["label_chance"] = None
                if line.get("label_model"):
                    line.cells.update(label=line.get("label_model"), label_source="model")
