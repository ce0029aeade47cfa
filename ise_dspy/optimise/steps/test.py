"""Step 5: one look at the test rows, for the winner and for everything that it must beat."""

from dataclasses import dataclass

from ise_dspy.deliberators.state import State
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.replies import replies_of, settled, through_every_tier
from ise_dspy.fitting.cascade import Fit, applied
from ise_dspy.fitting.figures import Figures, Scorebook, placed
from ise_dspy.fitting.table import Labels, Table
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.steps.choose import Choice


@dataclass(frozen=True)
class Tested:
    """The program to ship, with all its scores, its figures, and each method's outcomes on the test rows."""

    state: State
    book: Scorebook
    figures: Figures
    outcomes: dict[str, list[Outcome]]


def test(job: Job, development: Development, choice: Choice) -> Tested:
    """Every row goes through every tier, so that any later operating point can be reported with no call."""
    rows, start, winner = job.data.test, choice.start, choice.winner

    def run(state: State, fit: Fit, title: str) -> list[Outcome]:
        module = through_every_tier(state.but(calibration=fit.cascade.without_screen()))
        progress = development.progress
        return run_rows(module, rows, development.models, title=title, progress=progress, traces=True, evidence=True)

    methods = {"tfidf": applied(development.screen.cascade, rows)}
    unasked = [Outcome(row, None) for row in rows]
    outcomes = {"tfidf": unasked, "compiled": unasked}
    if job.roles:
        first = run(start.state, start.alone, "Testing the starting prompt")
        outcomes |= dict.fromkeys(("untuned", "calibrated", "compiled"), first)
        replies = replies_of(start.state, first)
        methods |= {"calibrated": applied(start.alone.cascade, rows, replies), "untuned": replies.uncalibrated()}
    if winner is not start:
        outcomes["compiled"] = run(winner.state, winner.fit, "Testing the compiled program")
    if "compiled" in choice.book.development.methods:
        methods["compiled"] = applied(winner.fit.cascade, rows, replies_of(winner.state, outcomes["compiled"]))

    book, points = (
        choice.book.model_copy(update={"test": Table(labels=Labels.of(rows), methods=methods)}),
        choice.points,
    )
    outcomes = {
        name: settled(found, book.method(book.test, name), points[name], as_stated=name == "untuned")
        for name, found in outcomes.items()
    }
    state = winner.state.but(calibration=placed(winner.fit.cascade, points))
    return Tested(state, book, book.figures(job.options.goal, points), outcomes)
