"""What a compile leaves behind: its warnings, its result and its program file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import compress
from typing import Self

import numpy as np

from ise_dspy.data.unseen import fitted_keys
from ise_dspy.evaluation.progress import Progress
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.figures import NOTICEABLE
from ise_dspy.fitting.goal import CallBudget, Goal
from ise_dspy.fitting.thresholds import best_threshold
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.estimate import over_cap
from ise_dspy.optimise.guide import guide_of
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.result import Effect, Example, Result, SearchSummary, changes_between
from ise_dspy.optimise.screen_notes import against_policy, on_the_policy, what_it_reads
from ise_dspy.optimise.search import Proposal
from ise_dspy.optimise.steps.choose import Choice
from ise_dspy.optimise.steps.test import Tested
from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.moving import scores_of
from ise_dspy.programs.roles import records_of

LIBRARIES = ("ise-dspy", "dspy", "pydantic", "scikit-learn")
EMBEDDED_LIBRARIES = ("torch", "transformers")
WORTHWHILE_SAVING = 0.25
EXAMPLES = 3


@dataclass
class Warnings:
    """Each is shown at once, while the user can still stop the run, and kept for the result."""

    progress: Progress
    texts: list[str] = field(default_factory=list)

    @classmethod
    def about(cls, job: Job, progress: Progress) -> Self:
        """All that the user should hear before a call is paid for."""
        warnings = cls(progress)
        if advice := over_cap(job):
            progress.note(advice)
        if job.came_from.deliberator.stale:
            warnings.add(
                "The prompts have changed since their calibration, so it is fitted afresh. If they were tuned on these "
                "rows, the threshold and the scores will flatter them."
            )
        if job.options.policy and not job.roles:
            warnings.add("A screen cannot read a policy, so with no model --policy has no effect. Only the labels do.")
        if job.options.encoder and not job.options.screen:
            warnings.add("Only a screen has an encoder, so without --screen, --encoder has no effect.")
        if "teacher" in job.roles and not job.optimiser.asks_a_teacher:
            warnings.add(
                f"The optimiser {job.options.optimiser_name} never calls a teacher, so --teacher has no effect."
            )
        return warnings

    def add(self, text: str) -> None:
        self.texts.append(text)
        self.progress.note(text)


def result_of(
    job: Job,
    development: Development,
    proposal: Proposal,
    choice: Choice,
    tested: Tested,
    warnings: list[str],
    spent: Mapping[str, Usage],
) -> Result:
    state, facts, against = tested.state, job.data.facts, against_policy(choice.start)
    cascade = state.calibration
    assert cascade is not None
    return Result(
        **dict(tested.figures),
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
        search=SearchSummary(
            tried=proposal.tried,
            ended=proposal.ended,
            mistakes_found=proposal.found,
            mistakes_shown=proposal.shown,
            rows_read=proposal.rows_read,
        ),
        finalists=choice.finalists,
        changes=changes_between(job.state, state),
        guide=guide_of(state) or None,
        effect=None if state.stages == job.state.stages else _effect(development, choice),
        recompile=tested.recompile,
        advice=[
            *on_the_policy(cascade, against),
            *(() if job.options.screen else _what_a_screen_would_do(development, choice)),
        ],
        notices=[*facts.notices, *_on_model_labels(job), *what_it_reads(cascade)],
        warnings=warnings + tested.figures.cautions,
        usage=sum(spent.values(), Usage()),
        usage_by_step=dict(spent),
    )


def file_of_compile(job: Job, tested: Tested, result: Result) -> ProgramFile:
    embedded = any(model.embedded for model in job.roles.values())
    if job.incumbent and tested.recompile and tested.recompile.kept:
        # Its own scores are out of fold on its own rows, so they stay the ones to move its threshold by.
        old = job.incumbent.file
        scores = old.results[SCORES] if scores_of(old) else tested.book.model_dump(mode="json")
        return old.model_copy(update={"results": result.stored() | {SCORES: scores}})
    return ProgramFile(
        models=records_of(job.roles),
        goal=job.options.goal,
        seeds={"seed": job.options.seed, "split_seed": job.options.split_seed},
        versions={name: version(name) for name in LIBRARIES + (EMBEDDED_LIBRARIES if embedded else ())},
        deliberator=tested.state,
        results=result.stored() | {SCORES: tested.book.model_dump(mode="json")},
        fitted_on=tuple(sorted(_fitted_on(job))),
    )


def _effect(development: Development, choice: Choice) -> Effect:
    """On the rows that both prompts ran on and no search saw. Each has its own best threshold, and no screen."""
    labels, right, counted = development.labels, [], np.ones(len(development.rows), bool)
    for method in (choice.start.alone.method, choice.winner.alone.method):
        point = best_threshold(method.usable(labels, unseen=False), method, {}, Goal())
        right.append(labels.said(method.probabilities({}), point.threshold) == labels.act)
        counted &= method.usable(labels, unseen=True).weight > 0
    mended, broke = (
        [
            Example(id=row.id, label=row.label, scenario=row.scenario)
            for row in compress(development.rows, counted & rows)
        ]
        for rows in (right[1] & ~right[0], right[0] & ~right[1])
    )
    return Effect(
        rows=counted.sum(),
        mended=len(mended),
        broke=len(broke),
        mended_examples=mended[:EXAMPLES],
        broken_examples=broke[:EXAMPLES],
    )


def _on_model_labels(job: Job) -> Iterator[str]:
    if job.by_sample:
        yield (
            f"A model labelled most development rows, so people's {len(job.answers):,} answers set the threshold and "
            "any caps. Each answer is scored at a threshold that was chosen without it."
        )
    elif job.answers:
        yield "There are too few answers from people to set the threshold, so it rests on a model's labels."


def _fitted_on(job: Job) -> set[str]:
    """An incoming program's prompts still carry what they learnt from its own rows."""
    rows = job.data.development + (job.data.spare if job.options.screen else [])
    return {*job.came_from.fitted_on, *fitted_keys(rows)}


def _what_a_screen_would_do(development: Development, choice: Choice) -> Iterator[str]:
    """The scores are already in hand, so finding out is free."""
    options, plain = development.options, choice.points["compiled"]
    budget = CallBudget(gate_tolerance=options.gate_tolerance)
    point = best_point(development.labels, development.screened(choice.winner.fit).method, options.goal, budget)
    gained, saved = point.merit - plain.merit, 1 - point.calls / max(plain.calls, 1)
    if point.meets_goal and (gained > 2 * NOTICEABLE or (saved >= WORTHWHILE_SAVING and gained > -2 * NOTICEABLE)):
        yield (
            f"With --screen, a decision would take {point.calls:.2f} calls in place of {plain.calls:.2f}, at a "
            f"development F1 of {point.rate('f1'):.3f} against {plain.rate('f1'):.3f}."
        )
