"""Assemble what a compile returns: its result and its program."""

from importlib.metadata import version
from itertools import compress

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.data.unseen import fitted_keys
from ise_dspy.fitting.figures import figures_of
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.thresholds import best_threshold
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.development import Candidate, Development
from ise_dspy.optimise.guide import guide_of
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.notes import model_labels_notice, policy_advice, screen_advice
from ise_dspy.optimise.result import Effect, Example, Result, SearchSummary, StageChange, what_it_reads
from ise_dspy.optimise.search import Proposal
from ise_dspy.optimise.steps.choose import Choice
from ise_dspy.optimise.steps.test import Tested
from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.program import Program
from ise_dspy.programs.roles import records_of

LIBRARIES = ("ise-dspy", "dspy", "pydantic", "scikit-learn")
EMBEDDED_LIBRARIES = ("torch", "transformers")
EXAMPLES = 3


def result_of(
    job: Job,
    development: Development,
    proposal: Proposal,
    choice: Choice,
    tested: Tested,
    warnings: list[str],
    usage: dict[str, Usage],
) -> Result:
    state, facts, against = tested.state, job.data.facts, _against_policy(choice.start)
    figures, cascade = figures_of(tested.book, job.options.goal, tested.points), state.calibration
    assert cascade is not None
    return Result(
        **dict(figures),
        variant=state.variant,
        optimiser=job.options.optimiser_name,
        model=development.models.name,
        data=facts.name,
        limit=facts.limit,
        reads_hidden_state=cascade.reads_hidden_state,
        screen=bool(job.options.screen),
        tiers=[tier.name for tier in cascade.tiers],
        encoder=cascade.danger.encoder and cascade.danger.encoder.name,
        against_policy=against,
        search=SearchSummary.model_validate(proposal, from_attributes=True),
        finalists=choice.finalists,
        changes=StageChange.between(job.state, state),
        guide=guide_of(state) or None,
        effect=None if state.stages == job.state.stages else _effect(development, choice),
        recompile=tested.recompile,
        advice=[*policy_advice(cascade, against), *screen_advice(development, choice)],
        notices=[*facts.notices, *model_labels_notice(job), *what_it_reads(cascade)],
        warnings=warnings + figures.cautions,
        usage=sum(usage.values(), Usage()),
        usage_by_step=usage,
    )


def program_of(job: Job, tested: Tested, result: Result) -> Program:
    results = result.stored() | {SCORES: tested.book.model_dump(mode="json")}
    if job.incumbent and result.kept:
        if job.scores:  # They are out of fold on its own rows, so they stay the ones to move its threshold by.
            results[SCORES] = job.incumbent.file.results[SCORES]
        file = job.incumbent.file.model_copy(update={"results": results})
    else:
        embedded = any(model.embedded for model in job.roles.values())
        rows = job.data.development + (job.data.spare if job.options.screen else [])
        file = ProgramFile(
            models=records_of(job.roles),
            goal=job.options.goal,
            seeds={"seed": job.options.seed, "split_seed": job.options.split_seed},
            versions={name: version(name) for name in LIBRARIES + (EMBEDDED_LIBRARIES if embedded else ())},
            deliberator=tested.state,
            results=results,
            # The starting program's prompts still carry what they learnt from its own rows.
            fitted_on=tuple(sorted({*job.source.fitted_on, *fitted_keys(rows)})),
        )
    return Program(file, job.options, job.deciding_roles)


def _against_policy(start: Candidate) -> list[str]:
    """The rows on which the model, reading the policy, differs from the label. Those it is surest of come first."""
    differing = [one for one in start.outcomes.values() if one.own_decision not in (None, one.row.label)]
    differing.sort(key=lambda one: -abs((one.probability or 0) - 0.5))
    return [one.row.id for one in differing] if start.state.policy else []


def _effect(development: Development, choice: Choice) -> Effect:
    """On the rows that both prompts ran on and no search saw. Each has its own best threshold, and no screen."""
    labels, right, counted = development.labels, [], np.ones(len(development.rows), bool)
    for method in (choice.start.alone.method, choice.winner.alone.method):
        point = best_threshold(method.usable(labels, unseen=False), method, {}, Goal())
        right.append(labels.said(method.probabilities({}), point.threshold) == labels.act)
        counted &= method.usable(labels, unseen=True).weight > 0
    before, after = right
    mended = list(compress(development.rows, counted & after & ~before))
    broke = list(compress(development.rows, counted & before & ~after))
    return Effect(
        rows=counted.sum(),
        mended=len(mended),
        broke=len(broke),
        mended_examples=_examples(mended),
        broken_examples=_examples(broke),
    )


def _examples(rows: list[Row]) -> list[Example]:
    return [Example(id=row.id, label=row.label, scenario=row.scenario) for row in rows[:EXAMPLES]]
