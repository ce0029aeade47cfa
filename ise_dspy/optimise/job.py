"""A compile's inputs, read and checked. Making one costs no call."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ise_dspy.data.load import load
from ise_dspy.data.rows import LABELS, About, Row, about, rows_of
from ise_dspy.deliberators.recall import Case, Memory
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.errors import InputError
from ise_dspy.models.model import Model
from ise_dspy.optimise.optimisers.base import Optimiser
from ise_dspy.optimise.optimisers.table import optimiser_for
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.search import searchable
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.program import Source, check_gate, starting_point
from ise_dspy.programs.roles import connect_beside, connect_roles
from ise_dspy.programs.variants import reworded

MEMORY_ROWS = 400


@dataclass(frozen=True)
class Job:
    """`state` is the incoming program without its calibration, and `came_from` is its file."""

    state: State
    came_from: ProgramFile
    train: list[Row]
    validation: list[Row]
    test: list[Row]
    about: About
    optimiser: Optimiser
    roles: Mapping[Role, Model]
    options: Options

    @property
    def development(self) -> list[Row]:
        return self.train + self.validation


def prepare(source: Source, data: Any, options: Options) -> Job:
    file, options = starting_point(source, options)
    state = reworded(file.deliberator, options) if file.models else file.deliberator
    variant, optimiser = VARIANTS[state.variant], optimiser_for(options)
    check_gate(state, options)
    if options.max_mean_calls is not None and variant.gate is None:
        raise InputError(f"{state.variant} has no gate, so --max-mean-calls does not apply. Use it with ise-gated.")
    if not options.goal:  # Moving a program to a new model or new data must not drop its cap in silence.
        options = options.model_copy(update=file.goal.model_dump())

    roles = connect_roles(options, file.models)
    if options.teacher is not None:
        roles["teacher"] = connect_beside(roles["target"], "teacher", options.teacher, options)

    splits = load(data, options)
    train, validation, test = (rows_of(splits[name]) for name in ("train", "validation", "test"))
    facts = about(splits)
    memory = _remember(train, validation + test) if variant.recalls else Memory()
    state = state.but(calibration=None, record_fields=facts.record_fields, memory=memory)
    optimiser.check(state, searchable(state, train))
    return Job(state, file, train, validation, test, facts, optimiser, roles, options)


def _remember(train: Sequence[Row], others: Sequence[Row]) -> Memory:
    """Training rows of both labels. Of any other row in their groups, only a hash is kept."""
    shuffled = random.Random(0).sample(train, len(train))
    in_turn = zip_longest(*([row for row in shuffled if row.label == label] for label in LABELS))
    kept = [row for pair in in_turn for row in pair if row][:MEMORY_ROWS]
    numbers = {group: number for number, group in enumerate(dict.fromkeys(row.group for row in kept))}
    return Memory(
        cases=tuple(Case(scenario=row.scenario, label=row.label, group=numbers[row.group]) for row in kept),
        kin={fingerprint(row.scenario): numbers[row.group] for row in (*train, *others) if row.group in numbers},
    )
