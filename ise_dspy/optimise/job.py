"""A compile's inputs, read and checked. Making one costs no call."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from ise_dspy.data.feedback import ONLY_ACTS
from ise_dspy.data.load import load_with_spare
from ise_dspy.data.rows import LABELS, About, Row, about, rows_of
from ise_dspy.deliberators.recall import Case, Memory
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError
from ise_dspy.fitting.figures import Scorebook
from ise_dspy.fitting.goal import Thrift
from ise_dspy.fitting.table import Labels
from ise_dspy.models.model import Model
from ise_dspy.optimise.optimisers.base import Optimiser
from ise_dspy.optimise.optimisers.few_shot import CalibrateOnly
from ise_dspy.optimise.optimisers.table import optimiser_for
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import THIRDS, demo_groups, outside, thirds
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.modules import check_it_can_run
from ise_dspy.programs.moving import scorebook_of
from ise_dspy.programs.program import Source, check_gate, starting_point
from ise_dspy.programs.roles import connect_beside, connect_roles
from ise_dspy.programs.variants import reworded

MEMORY_ROWS = 400


@dataclass(frozen=True)
class Job:
    """`state` is the incoming program without its calibration, and `came_from` is its file.

    `spare` are the development rows that `--limit` keeps from the model. A screen is free, so it learns from them too.
    """

    state: State
    came_from: ProgramFile
    train: list[Row]
    validation: list[Row]
    test: list[Row]
    spare: list[Row]
    about: About
    optimiser: Optimiser
    roles: Mapping[Role, Model]
    options: Options

    @property
    def development(self) -> list[Row]:
        return self.train + self.validation

    @cached_property
    def thirds(self) -> list[list[Row]]:
        return thirds(self.train, self.validation, self.options.split_seed)

    @cached_property
    def searchable(self) -> list[Row]:
        """The training rows that are not kept to judge, and whose answers the incoming demos do not give away."""
        return outside(self.train, {row.group for row in self.thirds[-1]} | demo_groups([self.state], self.train))

    @cached_property
    def taught(self) -> list[str]:
        """The fingerprints of the rows on which the incoming prompts were tuned."""
        return book.taught if (book := _scores_of(self.came_from)) else []


def prepare(source: Source, data: Any, options: Options) -> Job:
    names_a_model = options.model is not None  # Before a `Program` lends it its own.
    file, options = starting_point(source, options)
    state = reworded(file.deliberator, options) if file.compiled else file.deliberator
    variant, options = state.kind, _keeping_its_aims(file, options, names_a_model=names_a_model)
    check_gate(state, options)
    if not options.thrift.forbids_calls:
        check_it_can_run(state)
    options.thrift.check(state.variant, screen=bool(options.screen), gate=bool(variant.gate))
    optimiser = optimiser_for(options)

    roles = {} if options.thrift.forbids_calls else connect_roles(options, file.models)
    if roles and options.teacher is not None:
        roles["teacher"] = connect_beside(roles["target"], "teacher", options.teacher, options)

    splits, spare = load_with_spare(data, options)
    train, validation, test = (rows_of(splits[name]) for name in ("train", "validation", "test"))
    facts = about(splits)
    if ONLY_ACTS in facts.notices and (options.min_recall, options.max_fpr) != (None, None):
        raise InputError(f"--min-recall and --max-fpr cannot be kept on this data. {ONLY_ACTS}")
    memory = _remember(train, validation + test) if variant.recalls and roles else Memory()
    state = state.but(calibration=None, stale=None, record_fields=facts.record_fields, memory=memory)
    job = Job(state, file, train, validation, test, spare, facts, optimiser, roles, options)
    optimiser.check(state, job.searchable)
    searches = not isinstance(optimiser, CalibrateOnly)
    if options.confidence:
        judges = Labels.of(job.thirds[-1] or job.development if searches else job.development)
        options.goal.check_enough(judges.groups, 1 / THIRDS if searches else 1)
    return job


def _keeping_its_aims(file: ProgramFile, options: Options, *, names_a_model: bool) -> Options:
    """Moving a program to a new model or new data must not drop its goal or its screen in silence."""
    kept: dict[str, Any] = dict(options.goal_after(file.goal))
    if options.screen is not False and (cascade := file.deliberator.calibration) and cascade.screen:
        kept["screen"] = True
        if not options.model_fields_set & Thrift.model_fields.keys() and (cascade.needs_model or not names_a_model):
            book = _scores_of(file)
            kept |= dict(book.thrift if book else Thrift(max_mean_calls=None if cascade.needs_model else 0))
    options = options.model_copy(update=kept)
    no_search = {"optimiser": "none", "optimiser_settings": {}, "require_demos": False}
    return options.model_copy(update=no_search) if options.thrift.forbids_calls else options


def _scores_of(file: ProgramFile) -> Scorebook | None:
    """A compile is the cure for scores that are missing or damaged, so it must not ask for them."""
    try:
        return scorebook_of(file)
    except InputError:
        return None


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
