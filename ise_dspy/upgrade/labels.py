"""The steps between the formats of a label file. Files get joined and sorted, so each line states its own format."""

from collections.abc import Callable, Sequence

from ise_dspy.data.cells import chance_in, number_in, source_in, text_in
from ise_dspy.data.rows import grouped
from ise_dspy.data.tables import LABEL_FORMAT, Line
from ise_dspy.deliberators.records import fingerprint


def version_of(lines: Sequence[Line]) -> int:
    return min(map(_format_of, lines), default=LABEL_FORMAT)


def _format_of(line: Line) -> int:
    rule = f"up to {LABEL_FORMAT}. Restore the cell, or upgrade ise-dspy"
    return max(int(number_in(line, "label_format", LABEL_FORMAT, rule) or 1), 1)


def _from_1(lines: Sequence[Line], *, scenario_of: Callable[[Line], str]) -> None:
    """Format 1 gave an answer to every copy of its text. It now stays with the first, which was the one shown."""
    asked = (line for line in lines if line.get("label_asked") and _format_of(line) == 1)
    for first, *copies in grouped(asked, lambda one: (fingerprint(scenario_of(one)), text_in(one, "label"))).values():
        if copies and source_in(first) == "person" and (chance := chance_in(first)):
            first.cells["label_chance"] = chance / (1 + len(copies))  # The chance was that of any one of them.
        for line in copies:
            line.cells["label_asked"] = None
            if source_in(line) == "person":
                line.cells["label_chance"] = None
                if line.get("label_model"):
                    line.cells.update(label=line.get("label_model"), label_source="model")


STEPS = (_from_1,)
