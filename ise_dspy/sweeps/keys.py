"""A cell's key is a hash of what its result depends on. A finished cell is reused for as long as its key holds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from ise_dspy.data.load import Splits
from ise_dspy.data.rows import SPLITS
from ise_dspy.deliberators.state import State
from ise_dspy.fitting.goal import GoalOptions
from ise_dspy.models.model import Model
from ise_dspy.optimise.job import Job
from ise_dspy.programs.file import Role

ROW_FIELDS = (
    "id",
    "scenario",
    "label",
    "category",
    "group",
    "weight",
    "worked",
    "label_source",
    "model_label",
    "chance",
)
WORDING = {"variant", "revision", "language", "policy", "max_steps", "stages"}
OPTIONS = {
    *GoalOptions.model_fields,
    *("optimiser", "require_demos", "seed", "split_seed", "hidden_states", "screen", "encoder"),
}


def cell_key(job: Job, state: State, rows: str) -> str:
    return digest(
        {
            "rows": rows,
            "record_fields": job.state.record_fields,
            "wording": state.model_dump_json(include=WORDING),  # As text, since the order of fields counts.
            "models": {role: [one.model, one.kwargs, one.settings, one.price] for role, one in job.roles.items()},
            "backends": backends_hash(job.roles),
            "options": job.options.model_dump(include=OPTIONS, exclude_none=True),
            "optimiser_settings": job.optimiser.model_dump(),
        }
    )


def rows_hash(divisions: Sequence[Splits], *, screen: bool) -> str:
    """Only a screen learns from the spare rows."""
    names, fields = (*SPLITS, "spare") if screen else SPLITS, attrgetter(*ROW_FIELDS)
    return digest([[[fields(row) for row in getattr(division, name)] for name in names] for division in divisions])


def backends_hash(roles: Mapping[Role, Model]) -> str:
    """An embedded model's identity names its hardware, which may rightly differ between machines."""
    return digest({role: model.revision if model.embedded else model.engine.identity for role, model in roles.items()})


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
