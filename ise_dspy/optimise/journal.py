"""A compile's book-keeping: its warnings, what each step spent, and the result and file that it ends in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version

from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.evaluation.progress import Progress
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.figures import NOTICEABLE, Figures, Scorebook
from ise_dspy.fitting.goal import Thrift
from ise_dspy.fitting.thresholds import Point
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.contest import Contest
from ise_dspy.optimise.estimate import over_cap
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.result import Result, SearchSummary, changes_between
from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.program import Program
from ise_dspy.programs.roles import Models

LIBRARIES = ("ise-dspy", "dspy", "pydantic", "scikit-learn")
WORTHWHILE_SAVING = 0.25


@dataclass
class Journal:
    job: Job
    models: Models
    progress: Progress
    warnings: list[str] = field(default_factory=list)
    spent: dict[str, Usage] = field(default_factory=dict)

    def begin(self) -> None:
        """Say all that the user should hear before a call is paid for."""
        job, fitted = self.job, self._fitted_on()
        if advice := over_cap(job):
            self.progress.note(advice)
        if job.came_from.deliberator.stale:
            self.warn(
                "The prompts have changed since their calibration, so it is fitted afresh. If they were tuned on these "
                "rows, the threshold and the scores will flatter them."
            )
        if job.options.policy and not job.roles:
            self.warn("A screen cannot read a policy, so with no model --policy has no effect. Only the labels do.")
        if "teacher" in job.roles and not job.optimiser.asks_a_teacher:
            self.warn(f"The optimiser {job.options.optimiser_name} never calls a teacher, so --teacher has no effect.")
        if seen := sum(fingerprint(row.scenario) in fitted for row in job.test):
            self.warn(
                f"{seen:,} of the {len(job.test):,} test rows are among those that the program is or was fitted on. "
                "That overlap makes its test score too high."
            )

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.progress.note(text)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        before = self.models.meter.usage
        yield
        self.spent[name] = self.spent.get(name, Usage()) + (self.models.meter.usage - before)

    def result(self, state: State, figures: Figures, contest: Contest, point: Point) -> Result:
        job, proposal = self.job, contest.proposal
        return Result(
            **dict(figures),
            variant=state.variant,
            optimiser=job.options.optimiser_name,
            model=self.models.name,
            data=job.about.name,
            reads_hidden_state=bool(state.calibration and state.calibration.reads_hidden_state),
            screen=bool(job.options.screen),
            search=SearchSummary(
                tried=proposal.tried, ended=proposal.ended, mistakes_found=proposal.found, mistakes_shown=proposal.shown
            ),
            finalists=contest.finalists,
            changes=changes_between(job.state, state),
            advice=list(_on_a_screen(contest, point)),
            notices=list(job.about.notices),
            warnings=self.warnings + figures.cautions,
            usage=sum(self.spent.values(), Usage()),
            usage_by_step=dict.fromkeys(("calibrate", "search", "test"), Usage()) | self.spent,
        )

    def program(self, state: State, result: Result, book: Scorebook) -> Program:
        options, roles = self.job.options, self.job.roles
        libraries = LIBRARIES + ("torch", "transformers") * any(model.embedded for model in roles.values())
        file = ProgramFile(
            models=self.models.records(),
            goal=options.goal,
            seeds={"seed": options.seed, "split_seed": options.split_seed},
            versions={name: version(name) for name in libraries},
            deliberator=state,
            results=result.stored() | {SCORES: book.model_dump(mode="json")},
            fitted_on=tuple(sorted(self._fitted_on())),
        )
        return Program(file, options, {role: model for role, model in roles.items() if role != "teacher"})

    def _fitted_on(self) -> set[str]:
        """An incoming program's prompts still carry what they learnt from its own rows."""
        rows = self.job.development + self.job.spare * bool(self.job.options.screen)
        return {*self.job.came_from.fitted_on, *(fingerprint(row.scenario) for row in rows)}


def _on_a_screen(contest: Contest, plain: Point) -> Iterator[str]:
    """What `--screen` would do. The scores are already in hand, so finding out is free."""
    bench, options = contest.bench, contest.job.options
    if options.screen or not contest.winner:
        return
    thrift = Thrift(gate_tolerance=options.gate_tolerance)
    point = best_point(bench.labels, bench.screened(contest.winner).method, options.goal, thrift)
    gained, saved = point.merit - plain.merit, 1 - point.calls / max(plain.calls, 1)
    if point.meets_goal and (gained > 2 * NOTICEABLE or (saved >= WORTHWHILE_SAVING and gained > -2 * NOTICEABLE)):
        yield (
            f"With --screen, a decision would take {point.calls:.2f} calls in place of {plain.calls:.2f}, at a "
            f"development F1 of {point.rate('f1'):.3f} against {plain.rate('f1'):.3f}."
        )
