"""Rows as a Hugging Face `DatasetDict`, for users. Its description holds the facts, which so survive `save_to_disk`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pydantic import TypeAdapter

from ise_dspy.data.facts import Facts
from ise_dspy.data.rows import LABELS, SPLITS, Row

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

_COLUMNS = {name: name for name in ("id", "scenario", "label", "category", "group", "weight", "worked")}
_WHERE_USED = {"label_source": "label_source", "label_model": "model_label", "label_chance": "chance"}


def dataset_dict(splits: Mapping[str, Sequence[Row]], facts: Facts) -> DatasetDict:
    import pyarrow
    from datasets import ClassLabel, Dataset, DatasetDict, DatasetInfo, Features, Value

    every = [row for name in SPLITS for row in splits[name]]
    fields = _COLUMNS | {name: one for name, one in _WHERE_USED.items() if any(getattr(row, one) for row in every)}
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
        return TypeAdapter(Facts).validate_python({"notes": found.get("notices", ())} | found)  # Version 0.1's key.
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None
