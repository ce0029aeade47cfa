"""The models of a run, by role, on one meter."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import dspy
from pydantic import Field

from ise_dspy.errors import InputError
from ise_dspy.models.backends import Custom
from ise_dspy.models.cache import CacheUse
from ise_dspy.models.connect import connect
from ise_dspy.models.embedded.engine import FEATURE_VERSION
from ise_dspy.models.meter import Meter
from ise_dspy.models.model import Model
from ise_dspy.models.options import LimitOptions, ModelOptions
from ise_dspy.programs.file import Generation, ModelRecord, Role

_PLACE = ("api_base", "api_key_env")
_ANY_ROLE = ("cache", "request_timeout")


class RunOptions(ModelOptions, LimitOptions):
    """A model is a name, a `dspy.LM`, or what `connect` returned. The inherited options are the target's."""

    model: str | dspy.BaseLM | None = None
    gate_model: str | dspy.BaseLM | None = None
    gate_api_base: str | None = Field(None, repr=False)
    gate_api_key_env: str | None = Field(None, repr=False)
    gate_price: Any = None
    seed: int = Field(0, ge=0, lt=2**31)


@dataclass(frozen=True)
class Models:
    roles: Mapping[Role, Model]
    meter: Meter

    @property
    def target(self) -> Model:
        return self.roles["target"]

    @property
    def name(self) -> str:
        """A program whose screen settles everything has no roles."""
        return self.target.model if self.roles else "no model"

    @property
    def teacher(self) -> Model:
        return self.roles.get("teacher", self.target)

    @property
    def threads(self) -> int:
        return self.meter.limits.threads or (self.target.default_threads if self.roles else 1)

    def in_use(self, **settings: Any) -> AbstractContextManager[None]:
        """DSPy's settings for this run, in this thread. The global ones are left alone."""
        lms = {"lm": self.roles.get("target"), "gate_lm": self.roles.get("gate")}
        return dspy.context(**lms | {"trace": None, "disable_history": True} | settings)


def records_of(roles: Mapping[Role, Model]) -> dict[Role, ModelRecord]:
    return {
        role: ModelRecord(
            name=model.model,
            revision=model.revision,
            settings=Generation(**model.settings),
            needs_endpoint=_has_endpoint(model),
            features=FEATURE_VERSION if model.embedded else None,
        )
        for role, model in roles.items()
    }


def bind(
    roles: Mapping[Role, Model], options: RunOptions, meter: Meter | None = None, cache_use: CacheUse | None = None
) -> Models:
    meter = meter or Meter(options)
    return Models({role: model.bound(meter, options.seed, cache_use) for role, model in roles.items()}, meter)


def connect_roles(options: RunOptions, recorded: Mapping[Role, ModelRecord]) -> dict[Role, Model]:
    """The target and any gate: the user's choice, or else the program's own with its stored settings."""
    given = options.model_dump(include=set(ModelOptions.model_fields), exclude_unset=True)
    roles: dict[Role, Model] = {"target": _connect(options.model, given, recorded.get("target"), "--api-base")}
    if options.gate_model or "gate" in recorded:
        roles["gate"] = connect_beside(roles["target"], "gate", options.gate_model, options, recorded.get("gate"))
    return roles


def connect_beside(
    target: Model, role: Role, source: str | dspy.BaseLM | None, options: RunOptions, record: ModelRecord | None = None
) -> Model:
    """A gate or a teacher.

    One of the target's provider, with no endpoint or key of its own, is on the target's server. Private scenarios then
    never reach a public provider because an option was forgotten.
    """
    own = {name: getattr(options, f"{role}_{name}") for name in (*_PLACE, "price")}
    name = source or (record and record.name)
    same_provider = isinstance(name, str) and name.partition("/")[0] == target.model.partition("/")[0]
    if same_provider and not any(own[key] for key in _PLACE) and not (record and not record.needs_endpoint):
        own |= {key: getattr(target.options, key) for key in _PLACE}
    shared = options.model_dump(include=set(_ANY_ROLE), exclude_unset=True)
    return _connect(source, shared | own, record, f"--{role}-api-base")


def _has_endpoint(model: Model) -> bool:
    return model.private or isinstance(model.engine, Custom)


def _connect(source: str | dspy.BaseLM | None, given: dict[str, Any], record: ModelRecord | None, flag: str) -> Model:
    given = {name: value for name, value in given.items() if value is not None}
    model = connect(record.name if record and source is None else source, **given)
    if record and model.model == record.name:
        unset = {name: one for name, one in record.settings if getattr(model.options, name) is None}
        model = connect(model, **{name: one for name, one in unset.items() if one != model.settings[name]})
    if record and record.needs_endpoint and model.model == record.name and not _has_endpoint(model):
        raise InputError(
            f"This program was compiled for {record.name} on a private endpoint, which the file does not hold. "
            f"Give it with {flag}."
        )
    return model
