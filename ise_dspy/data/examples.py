"""A `dspy.Example` as a row."""

import sys
from typing import Any


def as_row(item: Any) -> Any:
    """Its inputs are the scenario and its `decision` is the label, unless it has those. Other things pass through."""
    dspy = sys.modules.get("dspy")  # Whoever has an Example has imported it.
    if not (dspy and isinstance(item, dspy.Example)):
        return item
    row = dict(item.items())
    inputs = {name: value for name, value in row.items() if name in (item._input_keys or ())}
    if len(inputs) > 1:
        row["scenario"] = inputs
    elif inputs:
        row.setdefault("scenario", *inputs.values())
    if "decision" in row:
        row.setdefault("label", row["decision"])
    return row
