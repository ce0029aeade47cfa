"""Compile a program: calibrate, propose, select, confirm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ise_dspy.data.rows import Row
from ise_dspy.data.sample import rejoined
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import Outcome, without_verdict
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.evaluation.replies import settled
from ise_dspy.fitting.figures import Scorebook, placed
from ise_dspy.fitting.screen import fit_screen
from ise_dspy.fitting.table import Table
from ise_dspy.models.meter import Meter
from ise_dspy.optimise.bench import Bench
from ise_dspy.optimise.confirm import confirm
from ise_dspy.optimise.contest import Contest
from ise_dspy.optimise.job import Job, prepare
from ise_dspy.optimise.journal import Journal
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.propose import propose
from ise_dspy.optimise.result import Result
from ise_dspy.optimise.search import Proposal
from ise_dspy.optimise.select import select
from ise_dspy.programs.program import Program, Source
from ise_dspy.programs.roles import bind

ENOUGH_ROWS = 150


@dataclass(frozen=True)
class Compilation:
    """The outcomes on the test rows, by method, and the winner's on the development rows that no search saw."""

    program: Program
    result: Result
    test: dict[str, list[Outcome]]
    development: list[Outcome]


def compile(program: Source = "ise-internalized", data: Any = "pidb-synth", **options: Any) -> Program:
    """Tune and calibrate a variant, or a program from where it left off, for one model on labelled scenarios.

    The options are those of `ise compile`, such as `model`, `screen` and `max_fpr`. The evidence is in `.results`.
    """
    return run_compile(prepare(program, data, Options.of(options))).program


def run_compile(job: Job, progress: Progress = QUIET, meter: Meter | None = None) -> Compilation:
    options, models = job.options, bind(job.roles, job.options, meter)
    journal = Journal(job, models, progress)
    journal.begin()
    text = fit_screen(rejoined(job.development, job.spare), options.seed).at(range(len(job.development)))
    bench = Bench(job.development, text, models, options, progress)
    contest = Contest(job, bench) if options.thrift.forbids_calls else _tune(job, bench, journal)

    development = Table(labels=bench.labels, methods=contest.methods())
    book = Scorebook(development=development, test=development, thrift=options.thrift, taught=contest.taught())
    points = book.chosen(options.goal)
    with journal.step("test"):
        confirmation = confirm(job, bench, contest.programs())
    book = book.model_copy(update={"test": confirmation.table})

    cascade = contest.winner.cascade if contest.winner else Cascade(readouts={}, threshold=0.5, screen=text.screen)
    state = contest.state.but(calibration=placed(cascade, points))
    result = journal.result(state, book.figures(options.goal, points), contest, points["compiled"])
    heard = confirmation.outcomes
    test = {
        name: settled(
            heard.get(name) or heard.get("calibrated", heard["tfidf"]),
            book.method(book.test, name),
            points[name],
            as_stated=name == "untuned",
        )
        for name in points.keys() - {"always-act"}
    }
    unseen = contest.unseen(book.method(development, "compiled"), points["compiled"])
    return Compilation(journal.program(state, result, book), result, test, unseen)


def _tune(job: Job, bench: Bench, journal: Journal) -> Contest:
    contest = Contest(job, bench)
    with journal.step("calibrate"):
        incoming = contest.enter(bench.run(job.state, bench.rows, "Running the starting prompt"))
    for warning in without_verdict(contest.heard.values()):
        journal.warn(warning)
    with journal.step("search"):
        contest.proposal = proposal = propose(job, bench, contest.heard, incoming, journal.warn)
    with journal.step("calibrate"):
        selection = select(bench, job.state, proposal, journal.warn)
        contest.finalists = selection.finalists
        if selection.winner:
            contest.challenge(proposal.candidates[selection.winner - 1], _to_calibrate_on(proposal, bench))
    return contest


def _to_calibrate_on(proposal: Proposal, bench: Bench) -> Sequence[Row]:
    """Where the search has already paid for many rows, a readout of three weights gains little from the rest."""
    enough = len(bench.reaching(proposal.tried_on)) >= ENOUGH_ROWS and not bench.models.target.embedded
    return proposal.tried_on if enough else bench.rows
