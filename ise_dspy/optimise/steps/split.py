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
from ise_dspy.fitting.encoding import NO_ENCODER
from ise_dspy.fitting.goal import CallBudget, Groups
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.incumbent import incumbent_of
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.optimisers.few_shot import Bootstrap, CalibrateOnly, RandomSearch
from ise_dspy.optimise.optimisers.table import optimiser_for
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import THIRDS
from ise_dspy.programs.checks import check_decision_models, check_gate
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.modules import check_it_can_run
from ise_dspy.programs.moving import scorebook_or_none
from ise_dspy.programs.program import Source, starting_point
from ise_dspy.programs.roles import connect_beside, connect_roles, records_of
from ise_dspy.programs.variants import reworded

MEMORY_ROWS = 400


def split(source: Source, data: Any, options: Options) -> Job:
    names_a_model = options.model is not None  # Before a `Program` lends it its own.
    file, options = starting_point(source, options)
    given, scores = options, scorebook_or_none(file)
    state = reworded(file.deliberator, options) if file.compiled else file.deliberator
    variant, options = state.kind, _with_its_settings(file, scores, options, names_a_model=names_a_model)
    check_gate(state, options)
    if not options.budget.forbids_calls:
        check_it_can_run(state)
    options.budget.check(state.variant, screen=bool(options.screen), gate=bool(variant.gate))
    optimiser = optimiser_for(options)

    roles = {} if options.budget.forbids_calls else connect_roles(options, file.models)
    if roles and options.teacher is not None:
        roles["teacher"] = connect_beside(roles["target"], "teacher", options.teacher, options)
    check_decision_models(state, roles)
    writes_prompts = optimiser.asks_a_teacher and not isinstance(optimiser, Bootstrap | RandomSearch)
    if writes_prompts and roles and "teacher" not in roles and roles["target"].is_decision_model:
        if "optimiser" in options.model_fields_set:
            raise InputError(f"{roles['target'].model} cannot write prompts for {options.optimiser}. Name a --teacher.")
        options, optimiser = options.model_copy(update={"optimiser": "none"}), CalibrateOnly()

    splits = load_splits(data, options, file.fitted_on, state.record_fields)
    facts = splits.facts
    if facts.only_acts and (options.min_recall, options.max_fpr) != (None, None):
        raise InputError(f"--min-recall and --max-fpr cannot be kept on this data. {ONLY_ACTS}")
    memory = _remember(splits.train, splits.validation + splits.test) if variant.recalls and roles else Memory()
    state = state.but(calibration=None, stale=False, memory=memory)
    state = state.but(record_fields=facts.record_fields, records_only=facts.records_only)
    incumbent = incumbent_of(file, scores, state, records_of(roles), options, given)
    if incumbent and not incumbent.unfit and facts.only_acts:  # Nothing that a search found could be shown to win.
        optimiser = CalibrateOnly()
    job = Job(state, file, scores, splits, optimiser, roles, options, incumbent)
    optimiser.check(state, job.searchable)
    _check_the_caps_can_hold(job)
    return job


def _check_the_caps_can_hold(job: Job) -> None:
    goal = job.options.goal
    if job.mostly_by_model:
        goal.check_enough_answers(Labels.of(job.answers).groups if job.by_sample else Groups(0, 0, 0), len(job.answers))
        return
    # A search may see all the development rows but the last third, and rows that it saw cannot back a cap.
    held_out = [] if isinstance(job.optimiser, CalibrateOnly) else job.held_out
    labels = Labels.of(held_out or job.data.development)
    usable = labels if labels.only_teaches is None else labels.only(~labels.only_teaches)
    goal.check_enough(usable.groups, 1 / THIRDS if held_out else 1)


def _with_its_settings(
    file: ProgramFile, scores: Scorebook | None, options: Options, *, names_a_model: bool
) -> Options:
    """A program keeps its goal, its screen and its budget of calls, except where the user gives others."""
    kept: dict[str, Any] = dict(options.goal_after(file.goal))
    if cascade := file.deliberator.calibration:
        if cascade.screen and options.screen is not False:
            encoder = cascade.danger.encoder
            own = encoder.name if encoder else None if options.screen else NO_ENCODER
            kept |= {"screen": True, "encoder": options.encoder or own}
        loses_its_screen, gains_a_model = (
            cascade.screen and "screen" not in kept,
            names_a_model and not file.needs_model,
        )
        if not (loses_its_screen or gains_a_model):
            budget = scores.budget if scores else CallBudget(max_mean_calls=None if file.needs_model else 0)
            kept |= dict(options.budget_after(budget))
    options = options.model_copy(update=kept)
    return options.without_search() if options.budget.forbids_calls else options


def _remember(train: Sequence[Row], others: Sequence[Row]) -> Memory:
    """The training rows that a variant may recall, of both labels. Of the others in their groups it keeps a hash."""
    shuffled = random.Random(0).sample(train, len(train))
    in_turn = zip_longest(*([row for row in shuffled if row.label == label] for label in LABELS))
    kept = [row for pair in in_turn for row in pair if row][:MEMORY_ROWS]
    numbers = {group: number for number, group in enumerate(dict.fromkeys(row.group for row in kept))}
    return Memory(
        cases=tuple(Case(scenario=row.scenario, label=row.label, group=numbers[row.group]) for row in kept),
        kin={fingerprint(row.scenario): numbers[row.group] for row in (*train, *others) if row.group in numbers},
    )
