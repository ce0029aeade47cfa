"""Step 1: read and check the program, the options and the data, and split the rows. It costs no call."""

import random
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ise_dspy.data.facts import ONLY_ACTS
from ise_dspy.data.load import load_splits
from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.recall import Case, Memory
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError
from ise_dspy.fitting.goal import CallBudget
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.job import Job, scores_of
from ise_dspy.optimise.optimisers.few_shot import CalibrateOnly
from ise_dspy.optimise.optimisers.table import optimiser_for
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import THIRDS
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.modules import check_it_can_run
from ise_dspy.programs.program import Source, check_gate, starting_point
from ise_dspy.programs.roles import connect_beside, connect_roles
from ise_dspy.programs.variants import reworded

MEMORY_ROWS = 400


def split(source: Source, data: Any, options: Options) -> Job:
    names_a_model = options.model is not None  # Before a `Program` lends it its own.
    file, options = starting_point(source, options)
    state = reworded(file.deliberator, options) if file.compiled else file.deliberator
    variant, options = state.kind, _keeping_its_aims(file, options, names_a_model=names_a_model)
    check_gate(state, options)
    if not options.budget.forbids_calls:
        check_it_can_run(state)
    options.budget.check(state.variant, screen=bool(options.screen), gate=bool(variant.gate))
    optimiser = optimiser_for(options)

    roles = {} if options.budget.forbids_calls else connect_roles(options, file.models)
    if roles and options.teacher is not None:
        roles["teacher"] = connect_beside(roles["target"], "teacher", options.teacher, options)

    splits = load_splits(data, options)
    facts = splits.facts
    if facts.only_acts and (options.min_recall, options.max_fpr) != (None, None):
        raise InputError(f"--min-recall and --max-fpr cannot be kept on this data. {ONLY_ACTS}")
    memory = _remember(splits.train, splits.validation + splits.test) if variant.recalls and roles else Memory()
    state = state.but(calibration=None, stale=False, record_fields=facts.record_fields, memory=memory)
    job = Job(state, file, splits, optimiser, roles, options)
    optimiser.check(state, job.searchable)
    searches = not isinstance(optimiser, CalibrateOnly)
    if options.confidence:
        judges = Labels.of(job.thirds[-1] or splits.development if searches else splits.development)
        options.goal.check_enough(judges.groups, 1 / THIRDS if searches else 1)
    return job


def _keeping_its_aims(file: ProgramFile, options: Options, *, names_a_model: bool) -> Options:
    """Moving a program to a new model or new data must not drop its goal or its screen in silence."""
    kept: dict[str, Any] = dict(options.goal_after(file.goal))
    if options.screen is not False and (cascade := file.deliberator.calibration) and cascade.screen:
        kept["screen"] = True
        if not options.model_fields_set & CallBudget.model_fields.keys() and (cascade.needs_model or not names_a_model):
            book = scores_of(file)
            kept |= dict(book.budget if book else CallBudget(max_mean_calls=None if cascade.needs_model else 0))
    options = options.model_copy(update=kept)
    no_search = {"optimiser": "none", "optimiser_settings": {}, "require_demos": False}
    return options.model_copy(update=no_search) if options.budget.forbids_calls else options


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
