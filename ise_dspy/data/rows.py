"""A labelled scenario, what is known about a set of them, and their form as a `datasets.Dataset`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

Label = Literal["ACT", "ABSTAIN"]
LabelSource = Literal["model", "person", "feedback"]
LABELS: tuple[Label, ...] = ("ABSTAIN", "ACT")
SPLITS = ("train", "validation", "test")
ASK = "For figures against people's labels, get a random sample of them with `ise label --ask 100`."
ONLY_TEACH = "Other labels only teach."


@dataclass(frozen=True, slots=True)
class Row:
    """One labelled scenario. Rows of one `group` share a split; `worked` holds the stages' outputs, for a demo."""

    id: str
    scenario: str
    label: Label
    category: str | None = None
    group: str = ""
    weight: float = 1.0
    worked: dict[str, Any] | None = None
    label_source: LabelSource | None = None

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.id)

    @property
    def act(self) -> bool:
        return self.label == "ACT"


Splits = dict[str, list[Row]]


@dataclass(frozen=True, slots=True)
class About:
    """The data's name, the notices to print with every result from it, and its fields if scenarios are records."""

    name: str = "data"
    notices: tuple[str, ...] = ()
    record_fields: tuple[str, ...] = ()

    def noting(self, *notices: str) -> About:
        return About(self.name, tuple(dict.fromkeys(self.notices + notices)), self.record_fields)


def judged_by(scored: Sequence[Row]) -> list[str]:
    """The notice that goes with every figure from these rows, if a model labelled any."""
    if not any(row.label_source == "model" for row in scored):
        return []
    return [
        f"A model labelled rows that are scored, so each figure is agreement with model labels, not accuracy. {ASK}"
    ]


def rows_of(dataset: Dataset) -> list[Row]:
    """The rows of one split of what `load_dataset` returned."""
    columns = dataset.to_dict()
    columns["label"] = [LABELS[label] for label in columns["label"]]
    columns["worked"] = [json.loads(worked) if worked else None for worked in columns["worked"]]
    columns.setdefault("label_source", [None] * len(dataset))
    return [Row(*values) for values in zip(*(columns[name] for name in Row.__slots__), strict=True)]


def about(data: Dataset | DatasetDict) -> About:
    """What `load_dataset` recorded about the data, from the whole or from any one split."""
    return recorded_about(data) or About()


def recorded_about(data: Dataset | DatasetDict) -> About | None:
    """Like `about`, but None for data that did not come from `load_dataset`."""
    dataset: Any = next(iter(data.values()), None) if isinstance(data, Mapping) else data
    try:
        found = json.loads(dataset.info.description)["ise_dspy"]
        return About(str(found["name"]), tuple(map(str, found["notices"])), tuple(map(str, found["record_fields"])))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None


def dataset_dict(splits: Mapping[str, Sequence[Row]], facts: About) -> DatasetDict:
    """Splits held in memory. Each carries `facts` in its description, which survives slicing and `save_to_disk`."""
    import pyarrow
    from datasets import ClassLabel, Dataset, DatasetDict, DatasetInfo, Features, Value

    types = {"label": ClassLabel(names=list(LABELS)), "weight": Value("float64")}
    sourced = any(row.label_source for rows in splits.values() for row in rows)
    names = [name for name in Row.__slots__ if sourced or name != "label_source"]
    features = Features({name: types.get(name, Value("string")) for name in names})
    description = json.dumps({"ise_dspy": asdict(facts)}, ensure_ascii=False)

    def dataset(rows: Sequence[Row]) -> Dataset:
        columns = {name: [getattr(row, name) for row in rows] for name in names}
        columns["label"] = [int(row.act) for row in rows]
        columns["worked"] = [json.dumps(row.worked, ensure_ascii=False) if row.worked else None for row in rows]
        table = pyarrow.table(columns, schema=features.arrow_schema)
        # Without a fingerprint the table is pickled to make one, which fails in a `pip install --target` folder.
        return Dataset(table, DatasetInfo(description=description, features=features), fingerprint=uuid4().hex)

    return DatasetDict({name: dataset(splits[name]) for name in SPLITS})
