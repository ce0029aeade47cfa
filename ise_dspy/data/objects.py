"""Read rows that are given in Python: a Dataset, a DataFrame, or a list of dicts or of `dspy.Example`."""

import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from ise_dspy.data import arrow
from ise_dspy.data.tables import MAX_ROWS, Table, check_row_count, listed, table_of
from ise_dspy.errors import InputError


def object_table(name: str, rows: Any, split: str | None) -> Table:
    if is_instance(rows, "datasets", "Dataset"):
        return arrow.read_dataset(name, rows, split)
    if is_instance(rows, "pandas", "DataFrame"):
        check_row_count(name, len(rows))
        if not rows.columns.is_unique:
            raise InputError(
                f"{name}: two columns are named {listed(rows.columns[rows.columns.duplicated()])}. Rename one."
            )
        frame = rows.reset_index() if rows.index.name not in (None, *rows.columns) else rows
        return table_of(name, frame.astype(object).where(frame.notna(), None).to_dict("records"), split)
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping):
        raise InputError(
            f"Cannot read rows from a {type(rows).__name__}. Give a Dataset, a DataFrame or a list of dicts."
        )
    return table_of(name, [*map(_example_row, islice(rows, MAX_ROWS + 1))], split)


def is_instance(value: Any, library: str, kind: str) -> bool:
    """`isinstance`, without the seconds that importing the library would take."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _example_row(item: Any) -> Any:
    """Its inputs are the scenario and its `decision` is the label, unless it has those. Other things pass through."""
    if not is_instance(item, "dspy", "Example"):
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
