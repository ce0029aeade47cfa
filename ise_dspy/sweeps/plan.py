"""From a recipe to its cells. Everything that can be refused is refused here, before any call."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

from ise_dspy.data.dataset_dict import dataset_dict
from ise_dspy.data.folds import folds
from ise_dspy.data.load import load_splits
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import SPLITS, About, Row, Splits
from ise_dspy.data.split import UNEVEN
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.models.model import Model
from ise_dspy.models.options import LimitOptions
from ise_dspy.optimise.job import Job, prepare
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import Options
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.program import Program
from ise_dspy.programs.roles import RunOptions, bind
from ise_dspy.programs.signatures import released_wordings
from ise_dspy.programs.variants import WordingOptions, untuned
from ise_dspy.sweeps.recipe import ModelEntry, Recipe

NO_MODEL = "no model"
_GATED_ONLY = {"gate_model", "gate_api_base", "gate_api_key_env", "gate_price"}
_TEACHER_ONLY = {name for name in Options.model_fields if name.startswith("teacher")}
# These change how a cell is run and not what it finds, or else they reach its key through the wording and the models.
_NOT_IN_KEY = {*RunOptions.model_fields, *WordingOptions.model_fields, "effort", "optimiser_settings"} - {"seed"}
_ROW_IN_KEY = {"id", "scenario", "label", "category", "group", "weight", "worked"}


@dataclass(frozen=True)
class Cell:
    """One model, variant, optimiser and seed, screened or not. It names no file, so it can run on any machine."""

    name: str
    model: str
    state: State
    options: Options
    key: str
    released_keys: list[str]  # In earlier releases' wordings. A cell that was finished then is not paid for again.
    reach: str  # A hash of what answers to its models' names.

    def folder(self, key: str) -> str:
        return f"{self.state.variant}_{self.options.optimiser}_{key}"

    def job(self, splits: Splits, facts: About) -> Job:
        data = dataset_dict({name: splits[name] for name in SPLITS}, facts)
        return replace(_job(self.state, self.options, data), spare=splits["spare"])


@dataclass(frozen=True)
class Plan:
    """`divisions` is the one split that every cell shares, or else the folds. Each has its `spare` rows too."""

    recipe: Recipe
    cells: list[Cell]
    divisions: list[Splits]
    about: About
    limits: LimitOptions


def plan_of(recipe: Recipe) -> Plan:
    shared = Options.of(recipe.options)
    data = load_splits(recipe.data, shared)
    parts = folds(data, recipe.folds, shared.split_seed) if recipe.folds else [data]
    divisions, facts = [part.by_name() for part in parts], parts[0].facts
    # Format 1 had no such notice, and its folders must keep their keys.
    notices = [notice for notice in facts.notices if not notice.startswith(UNEVEN)]
    keyed = {"name": facts.name, "record_fields": facts.record_fields, "notices": notices}
    rows = _digest([[{name: [*map(_in_key, rows)] for name, rows in one.items()} for one in divisions], keyed])
    for division, part in zip(divisions, parts, strict=True):
        division["spare"] = part.spare
    screened_rows = _digest([rows, [[*map(_in_key, one["spare"])] for one in divisions]])
    limits = LimitOptions.of(_only(shared, LimitOptions.model_fields))
    states = {variant: untuned(variant, shared) for variant in recipe.variants}
    released = {variant: [untuned(variant, shared, released=one) for one in released_wordings()] for variant in states}

    cells: dict[str, Cell] = {}
    labels: Counter[str] = Counter()
    for entry in recipe.models:
        label = ""
        for variant, optimiser, screen, seed in product(
            recipe.variants, recipe.optimisers, recipe.screen, recipe.seeds
        ):
            options = _options(recipe, shared, entry, variant, optimiser, seed, screen=screen)
            job = _job(states[variant], options, parts[0])
            if job.roles:
                bind(job.roles, shared)  # A cap on cost needs every price.
                label = label or _numbered(entry.label or job.roles["target"].model, labels)
            elif (entry, variant) != (recipe.models[0], recipe.variants[0]):
                continue  # A screen alone is one program, whatever would have stood behind it.
            options, model = (options, label) if job.roles else (job.options, NO_MODEL)
            name, state = _name(recipe, model, variant, options), states[variant]
            key, *released_keys = (
                _key(job, one, screened_rows if screen else rows) for one in (state, *released[variant])
            )
            cells.setdefault(key, Cell(name, model, state, options, key, released_keys, reach_of(job.roles)))
    return Plan(recipe, list(cells.values()), divisions, facts, limits)


def reach_of(roles: Mapping[Role, Model]) -> str:
    """An embedded model's identity names its hardware, which may rightly differ between machines."""
    return _digest({role: model.revision if model.embedded else model.engine.identity for role, model in roles.items()})


def _job(state: State, options: Options, data: Any) -> Job:
    return prepare(Program(ProgramFile(deliberator=state), RunOptions()), data, options)


def _options(
    recipe: Recipe, shared: Options, entry: ModelEntry, variant: str, optimiser: str, seed: int, *, screen: bool
) -> Options:
    """The data and the wording have been read, and the limits are the sweep's, so a cell has none of their options."""
    applied = {*DataOptions.model_fields, *WordingOptions.model_fields, *LimitOptions.model_fields} - {"split_seed"}
    unused = {*_for_others(recipe, variant, optimiser), *_thrift_for_others(recipe, shared, variant, screen=screen)}
    values = _only(shared, Options.model_fields.keys() - applied - unused) | {"screen": screen or None}
    values |= _only(entry, Options.model_fields) | {"model": entry.name, "optimiser": optimiser, "seed": seed}
    # A setting goes to the optimisers that have it. One that none has stays, and is refused.
    others = {name for other in recipe.optimisers for name in OPTIMISERS[other].model_fields}
    others -= OPTIMISERS[optimiser].model_fields.keys()
    values["optimiser_settings"] = {name: one for name, one in shared.optimiser_settings.items() if name not in others}
    if _embedded(entry) and not all(map(_embedded, recipe.models)):
        values["api_base"] = None
    return Options.of(values)


def _for_others(recipe: Recipe, variant: str, optimiser: str) -> Iterator[str]:
    """Options that this cell cannot use and another can."""
    if not VARIANTS[variant].gate and any(VARIANTS[other].gate for other in recipe.variants):
        yield from _GATED_ONLY
    if not OPTIMISERS[optimiser].makes_demos and any(OPTIMISERS[other].makes_demos for other in recipe.optimisers):
        yield "require_demos"
    if not OPTIMISERS[optimiser].asks_a_teacher and any(OPTIMISERS[one].asks_a_teacher for one in recipe.optimisers):
        yield from _TEACHER_ONLY


def _thrift_for_others(recipe: Recipe, shared: Options, variant: str, *, screen: bool) -> Iterator[str]:
    """A screen can save any call, and a gate any but the first."""
    for name, suits_a_gate in {"max_mean_calls": (shared.max_mean_calls or 0) >= 1, "gate_tolerance": True}.items():
        gated = {other for other in recipe.variants if VARIANTS[other].gate and suits_a_gate}
        if not (screen or variant in gated) and (gated or any(recipe.screen)):
            yield name


def _key(job: Job, state: State, rows: str) -> str:
    """A hash of all that decides a cell's result."""
    names = Options.model_fields.keys() - _NOT_IN_KEY - _TEACHER_ONLY
    models = {role: [model.model, model.kwargs, model.settings, model.price] for role, model in job.roles.items()}
    wording = state.model_dump_json()
    settings = job.options.model_dump(include=names, exclude_defaults=True), job.optimiser.model_dump()
    return _digest([rows, wording, models, reach_of(job.roles), job.options.optimiser, settings])


def _in_key(row: Row) -> dict[str, Any]:
    """A field that format 1 did not have counts only where it is used, so that older folders keep their keys."""
    used = {field.name for field in fields(row) if getattr(row, field.name) != field.default}
    return {name: getattr(row, name) for name in used | _ROW_IN_KEY}


def _name(recipe: Recipe, model: str, variant: str, options: Options) -> str:
    """Only what differs between cells is named."""
    program = (
        variant
        + f" + {options.optimiser}" * (len(recipe.optimisers) > 1)
        + " + screen" * (bool(options.screen) and not all(recipe.screen))
        + f" on {model}" * (len(recipe.models) > 1)
    )
    seed = f", seed {options.seed}" * (len(recipe.seeds) > 1)
    return ("screen alone" if options.thrift.forbids_calls else program) + seed


def _numbered(label: str, taken: Counter[str]) -> str:
    taken[label] += 1
    return label if taken[label] == 1 else f"{label} ({taken[label]})"


def _embedded(entry: ModelEntry) -> bool:
    return isinstance(entry.name, str) and entry.name.startswith("hf/")


def _only(options: Options | ModelEntry, names: Any) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set if name in names}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
