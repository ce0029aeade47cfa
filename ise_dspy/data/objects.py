"""Convert between our rows and Python's: a Dataset, a DataFrame, or a list of dicts or of `dspy.Example`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pydantic import TypeAdapter

from ise_dspy.data import arrow
from ise_dspy.data.facts import Facts
from ise_dspy.data.rows import LABELS, SPLITS, Row
from ise_dspy.data.tables import MAX_ROWS, Table, check_row_count, listed, table_of
from ise_dspy.errors import InputError
from ise_dspy.upgrade import upgrade

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

_COLUMNS = {name: name for name in ("id", "scenario", "label", "category", "group", "weight", "worked")}
_OPTIONAL = {"label_source": "label_source", "label_model": "model_label", "label_chance": "chance"}


def object_table(name: str, rows: Any, split: str | None) -> Table:
    if is_instance(rows, "datasets", "Dataset"):
        return arrow.read_dataset(name, rows, split)
    if is_instance(rows, "pandas", "DataFrame"):
        check_row_count(name, len(rows))
        if not rows.columns.is_unique:
            repeated = rows.columns[rows.columns.duplicated()]
            raise InputError(f"{name}: two columns are named {listed(repeated)}. Rename one.")
        frame = rows.reset_index() if rows.index.name not in (None, *rows.columns) else rows
        return table_of(name, frame.astype(object).where(frame.notna(), None).to_dict("records"), split)
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping):
        fix = "Give a Dataset, a DataFrame or a list of dicts."
        raise InputError(f"Cannot read rows from a {type(rows).__name__}. {fix}")
    return table_of(name, [*map(_example_row, islice(rows, MAX_ROWS + 1))], split)


def is_instance(value: Any, library: str, kind: str) -> bool:
    """`isinstance`, without the seconds that importing the library would take."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _example_row(item: Any) -> Any:
    """A `dspy.Example` as a row: by default its inputs are the scenario, and its `decision` is the label."""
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


def dataset_dict(splits: Mapping[str, Sequence[Row]], facts: Facts) -> DatasetDict:
    """What `load_dataset` returns. The facts go in its description, where they survive `save_to_disk`."""
    import pyarrow
    from datasets import ClassLabel, Dataset, DatasetDict, DatasetInfo, Features, Value

    every = [row for name in SPLITS for row in splits[name]]
    fields = _COLUMNS | {name: one for name, one in _OPTIONAL.items() if any(getattr(row, one) for row in every)}
    types = {"label": ClassLabel(names=list(LABELS)), "weight": Value("float64"), "label_chance": Value("float64")}
    features = Features({name: types.get(name, Value("string")) for name in fields})
    description = json.dumps({"ise_dspy": asdict(facts)}, ensure_ascii=False)

    def dataset(rows: Sequence[Row]) -> Dataset:
        columns = {name: [getattr(row, field) for row in rows] for name, field in fields.items()}
        columns["label"] = [int(row.act) for row in rows]
        columns["worked"] = [json.dumps(row.worked, ensure_ascii=False) if row.worked else None for row in rows]
        table = pyarrow.table(columns, schema=features.arrow_schema)
        # Without a fingerprint the table is pickled to make one, which fails in a `pip install --target` folder.
        return Dataset(table, DatasetInfo(description=description, features=features), fingerprint=uuid4().hex)

    return DatasetDict({name: dataset(splits[name]) for name in SPLITS})


def recorded_facts(data: Any) -> Facts | None:
    """The facts of what `load_dataset` returned, from the whole or from any one split. None for other data."""
    dataset: Any = next(iter(data.values()), None) if isinstance(data, Mapping) else data
    try:
        found = json.loads(dataset.info.description)["ise_dspy"]
        return TypeAdapter(Facts).validate_python(upgrade("dataset", found, "The data set"))
    except (AttributeError, InputError, KeyError, RecursionError, TypeError, ValueError):
        return None
