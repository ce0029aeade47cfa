"""Compile a program: propose, calibrate, select, confirm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.errors import BadReplyError, TooLongError
from ise_dspy.evaluation.metrics import gain
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.evaluation.score import score
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.models.model import Model
from ise_dspy.optimise.calibrate import Fit, calibrate, observe, own_answers
from ise_dspy.optimise.confirm import Confirmation, confirm
from ise_dspy.optimise.estimate import over_cap
from ise_dspy.optimise.job import Job, prepare
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.propose import at_chance, propose
from ise_dspy.optimise.result import Result, SearchSummary, changes_between, histogram_of
from ise_dspy.optimise.search import Proposal
from ise_dspy.optimise.select import Selection, select
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.program import Program, Source
from ise_dspy.programs.roles import Models, bind

LIBRARIES = ("ise-dspy", "dspy", "pydantic", "scikit-learn")
AT_CHANCE = (
    "This model's own answers are at chance on the development rows, so a search for better prompts has little to go "
    "by. A stronger model, or --optimiser none, is a better use of the calls."
)


@dataclass(frozen=True)
class Compilation:
    """`test` has each of the five rows' outcomes. `development` has the winner's, out of fold, on untuned-on rows."""

    program: Program
    result: Result
    test: dict[str, list[Outcome]]
    development: list[Outcome]


def compile(program: Source = "ise-internalized", data: Any = "pidb-synth", **options: Any) -> Program:
    """Tune and calibrate a variant, or a program from where it left off, for one model on labelled scenarios.

    The options are those of `ise compile`, such as `model`, `optimiser` and `max_fpr`. The evidence is in `.results`.
    """
    return run_compile(prepare(program, data, Options.of(options))).program


def run_compile(job: Job, progress: Progress = QUIET, meter: Meter | None = None) -> Compilation:
    run = _Run(job, bind(job.roles, job.options, meter), progress)
    if advice := over_cap(job):
        progress.note(advice)
    if "teacher" in job.roles and not job.optimiser.asks_a_teacher:
        run.warn(f"The optimiser {job.options.optimiser} never calls a teacher, so --teacher has no effect.")
    run.check_overlap()

    with run.step("calibrate"):
        observed = observe(job.state, job.development, run.models, progress, "Running the incoming prompt")
        incoming = calibrate(job.state, observed, job.options)
    if job.optimiser.trusts_the_model and at_chance(own_answers(observed)):
        run.warn(AT_CHANCE)

    with run.step("search"):
        proposal, tuned_groups = propose(job, incoming, observed, run.models, progress)
    with run.step("calibrate"):
        fits = [run.finalist(state, number) for number, state in enumerate(proposal.candidates, start=1)]
    selection = select([incoming, *filter(None, fits)], job.development, tuned_groups, job.options)
    with run.step("test"):
        confirmation = confirm(job, incoming, selection.winner, run.models, progress)

    result = run.result(proposal, selection, confirmation)
    file = run.file(selection.winner.state, result)
    deciders: dict[Role, Model] = {role: model for role, model in job.roles.items() if role != "teacher"}
    return Compilation(Program(file, job.options, deciders), result, confirmation.test, selection.unseen)


@dataclass
class _Run:
    """A compile's book-keeping."""

    job: Job
    models: Models
    progress: Progress
    warnings: list[str] = field(default_factory=list)
    spent: dict[str, Usage] = field(default_factory=dict)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.progress.note(text)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        before = self.models.meter.usage
        yield
        self.spent[name] = self.spent.get(name, Usage()) + (self.models.meter.usage - before)

    def fitted_on(self) -> set[str]:
        """An incoming program's prompts still carry what they learnt from its own rows."""
        return {*self.job.came_from.fitted_on, *(fingerprint(row.scenario) for row in self.job.development)}

    def check_overlap(self) -> None:
        fitted, test = self.fitted_on(), self.job.test
        if seen := sum(fingerprint(row.scenario) in fitted for row in test):
            self.warn(
                f"{seen:,} of the {len(test):,} test rows are among those that the program is or was fitted on. "
                "That overlap makes its test score too high."
            )

    def finalist(self, state: State, number: int) -> Fit | None:
        try:
            observed = observe(state, self.job.development, self.models, self.progress, f"Running finalist {number}")
        except (BadReplyError, TooLongError) as error:
            self.warn(f"Finalist {number} was dropped. {error}")
            return None
        return calibrate(state, observed, self.job.options)

    def result(self, proposal: Proposal, selection: Selection, confirmation: Confirmation) -> Result:
        job, winner, test = self.job, selection.winner, confirmation.test
        return Result(
            variant=job.state.variant,
            optimiser=job.options.optimiser,
            model=self.models.target.model,
            data=job.about.name,
            goal=job.options.goal,
            threshold=winner.calibration.threshold,
            band=winner.calibration.band,
            reads_hidden_state=winner.calibration.reads_hidden_state,
            test={name: score(outcomes) for name, outcomes in test.items()},
            gains={name: gain(test["compiled"], outcomes) for name, outcomes in test.items() if name != "compiled"},
            strongest_baseline=confirmation.strongest,
            development_f1=confirmation.development,
            search=SearchSummary(tried=proposal.tried, ended=proposal.ended),
            finalists=selection.finalists,
            changes=changes_between(job.state, winner.state),
            histogram=histogram_of(test["compiled"]),
            notices=list(job.about.notices),
            warnings=self.warnings,
            usage=sum(self.spent.values(), Usage()),
            usage_by_step=self.spent,
        )

    def file(self, state: State, result: Result) -> ProgramFile:
        options = self.job.options
        libraries = LIBRARIES + ("torch", "transformers") * any(model.embedded for model in self.models.roles.values())
        return ProgramFile(
            models=self.models.records(),
            goal=options.goal,
            seeds={"seed": options.seed, "split_seed": options.split_seed},
            versions={name: version(name) for name in libraries},
            deliberator=state,
            results=result.stored(),
            fitted_on=tuple(sorted(self.fitted_on())),
        )
