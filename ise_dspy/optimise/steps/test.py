"""Step 5: one look at the test rows, for the winner and for everything that it must beat."""

from dataclasses import dataclass, replace

from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.replies import replies_of, settled, through_every_tier
from ise_dspy.fitting.cascade import applied
from ise_dspy.fitting.figures import Figures, figures_of
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels, Method, Table
from ise_dspy.fitting.thresholds import point_at
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.incumbent import Recompile, compare
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.steps.choose import Choice


@dataclass(frozen=True)
class Tested:
    """The program to ship, with all its scores, its figures, and each method's outcomes on the test rows."""

    state: State
    book: Scorebook
    figures: Figures
    outcomes: dict[str, list[Outcome]]
    recompile: Recompile | None


def test(job: Job, development: Development, choice: Choice) -> Tested:
    """Every row goes through every tier, so that any later operating point can be reported with no call."""
    rows, goal, start, winner = job.data.test, job.options.goal, choice.start, choice.winner
    labels, runs = Labels.of(rows, job.data.facts.shared_test_ids), list[tuple[State, list[Outcome]]]()

    def run(state: State, cascade: Cascade) -> tuple[Method, list[Outcome]]:
        if not cascade.readouts:
            return applied(cascade, rows), [Outcome(row, None) for row in rows]
        if (found := next((outcomes for other, outcomes in runs if other == state), None)) is None:
            module = through_every_tier(state.but(calibration=cascade.without_screen()))
            title = "Testing the starting prompt" if state == start.state else "Testing the compiled program"
            models, progress = development.models, development.progress
            found = run_rows(module, rows, models, title=title, progress=progress, traces=True, evidence=True)
            runs.append((state, found))
        return applied(cascade, rows, replies_of(state, found)), found

    words, unasked = run(start.state, development.words.cascade)
    results = {"tfidf": (words.unguarded(), unasked)}
    if job.roles:
        _, outcomes = results["calibrated"] = run(start.state, start.alone.cascade)
        results["untuned"] = replies_of(start.state, outcomes).uncalibrated(), outcomes
    results["compiled"] = run(winner.state, winner.fit.cascade)
    methods = {name: method for name, (method, _) in results.items() if name in choice.book.development.methods}
    methods |= {format: run(winner.state, choice.cascade.exported(format))[0] for format in choice.cascade.for_export}
    test = Table(labels=labels, methods=methods)
    sample = [fingerprint(row.scenario) for row in rows] if job.by_sample else []
    book = choice.book.model_copy(update={"test": test, "sample": sample})
    points = book.chosen(goal) if job.by_sample else choice.points
    state, recompile = winner.state.but(calibration=book.placed(choice.cascade, goal, points["compiled"])), None

    if job.incumbent and job.incumbent.unfit:
        recompile = Recompile(kept=False, reason=job.incumbent.unfit)
    elif job.incumbent:
        old = job.incumbent.file.deliberator
        assert old.calibration is not None
        cascade = old.calibration.reachable()
        method, outcomes = run(old.but(calibration=None), cascade)
        verdicts = job.incumbent.on_test(rows, method)
        before = method.tally(labels, *verdicts)
        after = book.tally("compiled", points["compiled"])
        recompile = compare(before, after, labels, goal, only_acts=job.data.facts.only_acts)
        if recompile.kept:
            state, results["compiled"] = old, (method, outcomes)
            book = book.with_method("compiled", development.applied(cascade, start), method)
            for format in cascade.for_export:
                exported = cascade.exported(format).reachable()
                tested, _ = run(old.but(calibration=None), exported)
                book = book.with_method(format, development.applied(exported, start), tested)
            point = point_at(*book.calibration("compiled"), cascade.bands, cascade.threshold, goal)
            points = points | {"compiled": replace(point, cross_fitted=verdicts)}

    settled_outcomes = {
        name: settled(found, book.method(book.test, name), points[name], as_stated=name == "untuned")
        for name, (_, found) in results.items()
    }
    return Tested(state, book, figures_of(book, goal, points), settled_outcomes, recompile)
