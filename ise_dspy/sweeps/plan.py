"""From a recipe to its cells. Everything that can be refused is refused here, before any call."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Any

from ise_dspy.data.folds import folds
from ise_dspy.data.load import Splits, load_splits
from ise_dspy.data.options import DataOptions
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.models.options import LimitOptions
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.program import Program
from ise_dspy.programs.roles import RunOptions, bind
from ise_dspy.programs.variants import WordingOptions, untuned
from ise_dspy.sweeps.keys import backends_hash, cell_key, rows_hash
from ise_dspy.sweeps.recipe import ModelEntry, Recipe

NO_MODEL = "no model"
_GATED_ONLY = {"gate_model", "gate_api_base", "gate_api_key_env", "gate_price"}
_TEACHER_ONLY = {name for name in Options.model_fields if name.startswith("teacher")}


@dataclass(frozen=True)
class Cell:
    """One model, variant, optimiser and seed, screened or not. It names no file, so it can run on any machine."""

    name: str
    model: str
    state: State
    options: Options
    key: str
    backends: str  # A hash of the servers or weights behind its models' names.

    def job(self, splits: Splits) -> Job:
        return _job(self.state, self.options, splits)


@dataclass(frozen=True)
class Plan:
    """`divisions` is the one split that every cell shares, or else the folds."""

    recipe: Recipe
    cells: list[Cell]
    divisions: list[Splits]
    limits: LimitOptions


def plan_of(recipe: Recipe) -> Plan:
    shared = Options.of(recipe.options)
    data = load_splits(recipe.data, shared)
    divisions = folds(data, recipe.folds, shared.split_seed) if recipe.folds else [data]
    rows = {screen: rows_hash(divisions, screen=screen) for screen in recipe.screen}
    limits = LimitOptions.of(_only(shared, LimitOptions.model_fields))
    states = {variant: untuned(variant, shared) for variant in recipe.variants}

    cells: dict[str, Cell] = {}
    labels: Counter[str] = Counter()
    for entry in recipe.models:
        label = ""
        for variant, optimiser, screen, seed in product(
            recipe.variants, recipe.optimisers, recipe.screen, recipe.seeds
        ):
            options = _options(recipe, shared, entry, variant, optimiser, seed, screen=screen)
            job = _job(states[variant], options, divisions[0])
            if job.roles:
                bind(job.roles, shared)  # A cap on cost needs every price.
                label = label or _numbered(entry.label or job.roles["target"].model, labels)
            elif (entry, variant) != (recipe.models[0], recipe.variants[0]):
                continue  # A screen alone is one program, whatever would have stood behind it.
            options, model = (options, label) if job.roles else (job.options, NO_MODEL)
            name, key = _name(recipe, model, variant, options), cell_key(job, states[variant], rows[screen])
            cells.setdefault(key, Cell(name, model, states[variant], options, key, backends_hash(job.roles)))
    return Plan(recipe, list(cells.values()), divisions, limits)


def _job(state: State, options: Options, data: Splits) -> Job:
    return split(Program(ProgramFile(deliberator=state), RunOptions()), data, options)


def _options(
    recipe: Recipe, shared: Options, entry: ModelEntry, variant: str, optimiser: str, seed: int, *, screen: bool
) -> Options:
    """The data and the wording have been read, and the limits are the sweep's, so a cell has none of their options."""
    applied = {*DataOptions.model_fields, *WordingOptions.model_fields, *LimitOptions.model_fields} - {"split_seed"}
    # An option or a setting goes to the cells that can use it. One that none can use stays, and is refused.
    kinds = product(recipe.variants, recipe.optimisers, recipe.screen)
    unused = _unusable(shared, variant, optimiser, screen) - set.intersection(*(_unusable(shared, *k) for k in kinds))
    values = _only(shared, Options.model_fields.keys() - applied - unused) | {"screen": screen or None}
    values |= _only(entry, Options.model_fields) | {"model": entry.name, "optimiser": optimiser, "seed": seed}
    others = {name for other in recipe.optimisers for name in OPTIMISERS[other].model_fields}
    others -= OPTIMISERS[optimiser].model_fields.keys()
    values["optimiser_settings"] = {name: one for name, one in shared.optimiser_settings.items() if name not in others}
    if _embedded(entry) and not all(map(_embedded, recipe.models)):
        values["api_base"] = None
    return Options.of(values)


def _unusable(shared: Options, variant: str, optimiser: str, screen: bool) -> set[str]:
    """The options that do not apply to such a cell. A screen can save any call, and a gate any but the first."""
    gate, search = VARIANTS[variant].gate, OPTIMISERS[optimiser]
    applies = {
        **dict.fromkeys(_GATED_ONLY, gate),
        **dict.fromkeys(_TEACHER_ONLY, search.asks_a_teacher),
        "require_demos": search.makes_demos,
        "encoder": screen,
        "gate_tolerance": screen or gate,
        "max_mean_calls": screen or (gate and (shared.max_mean_calls or 0) >= 1),
    }
    return {name for name, usable in applies.items() if not usable}


def _name(recipe: Recipe, model: str, variant: str, options: Options) -> str:
    """Only what differs between cells is named."""
    name = variant
    if len(recipe.optimisers) > 1:
        name += f" + {options.optimiser}"
    if options.screen and not all(recipe.screen):
        name += " + screen"
    if len(recipe.models) > 1:
        name += f" on {model}"
    if options.budget.forbids_calls:
        name = "screen alone"
    return f"{name}, seed {options.seed}" if len(recipe.seeds) > 1 else name


def _numbered(label: str, taken: Counter[str]) -> str:
    taken[label] += 1
    return label if taken[label] == 1 else f"{label} ({taken[label]})"


def _embedded(entry: ModelEntry) -> bool:
    return isinstance(entry.name, str) and entry.name.startswith("hf/")


def _only(options: Options | ModelEntry, names: Any) -> dict[str, Any]:
    return {name: getattr(options, name) for name in options.model_fields_set if name in names}
