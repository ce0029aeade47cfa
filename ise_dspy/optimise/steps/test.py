"""Step 5: one look at the test rows, for the winner and for everything that it must beat."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.replies import outcomes_at, replies_of, through_every_tier
from ise_dspy.fitting.cascade import score_rows
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels, Method, Table
from ise_dspy.fitting.thresholds import Point, point_at
from ise_dspy.optimise.development import Candidate, Development, Memo
from ise_dspy.optimise.incumbent import compare
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.result import Recompile
from ise_dspy.optimise.steps.choose import Choice

Run = Callable[[State, Cascade], tuple[Method, list[Outcome]]]


@dataclass(frozen=True)
class Tested:
    """The program to ship, with each method's scores, operating point and outcomes on the test rows."""

    state: State
    book: Scorebook
    points: dict[str, Point]
    outcomes: dict[str, list[Outcome]]  # From every tier, whatever the operating point.
    recompile: Recompile | None = None

    def verdicts(self) -> dict[str, list[Outcome]]:
        """Each method's outcomes at its operating point."""
        book = self.book
        return {
            name: outcomes_at(self.points[name], book.method(book.test, name), found, as_stated=name == "untuned")
            for name, found in self.outcomes.items()
        }


def test(job: Job, development: Development, choice: Choice) -> Tested:
    """Every row goes through every tier, so that any later operating point can be reported with no call."""
    rows, goal, start, winner = job.data.test, job.options.goal, choice.start, choice.winner
    models, progress, memo = development.models, development.progress, Memo[int, Outcome]()

    def run(state: State, cascade: Cascade) -> tuple[Method, list[Outcome]]:
        if not cascade.readouts:
            return score_rows(cascade, rows), [Outcome(row, None) for row in rows]
        if not (known := memo.of(state)):
            module = through_every_tier(state.but(calibration=cascade.without_screen()))
            title = "Testing the starting prompt" if state == start.state else "Testing the compiled program"
            known |= enumerate(
                run_rows(module, rows, models, title=title, progress=progress, traces=True, evidence=True)
            )
        outcomes = list(known.values())
        return score_rows(cascade, rows, replies_of(state, outcomes)), outcomes

    words, not_run = run(start.state, development.words.cascade)
    results = {"tfidf": (words.unguarded(), not_run)}
    if job.roles:
        _, outcomes = results["calibrated"] = run(start.state, start.alone.cascade)
        results["untuned"] = replies_of(start.state, outcomes).uncalibrated(), outcomes
    results["compiled"] = run(winner.state, winner.fit.cascade)
    methods = {name: method for name, (method, _) in results.items() if name in choice.book.development.methods}
    methods |= {format: run(winner.state, choice.cascade.exported(format))[0] for format in choice.cascade.for_export}

    table = Table(labels=Labels.of(rows, job.data.facts.shared_test_ids), methods=methods)
    book = choice.book.but(test=table, sample=[fingerprint(row.scenario) for row in rows] if job.by_sample else [])
    points = book.checked_points(goal) if job.by_sample else choice.points
    state = winner.state.but(calibration=book.cascade_at(points["compiled"], choice.cascade, goal))
    tested = Tested(state, book, points, {name: outcomes for name, (_, outcomes) in results.items()})
    return _against_the_incumbent(job, development, start, tested, run)


def _against_the_incumbent(job: Job, development: Development, start: Candidate, new: Tested, run: Run) -> Tested:
    """If the starting program holds its ground, it takes the new one's place as the `compiled` method."""
    if job.incumbent is None:
        return new
    if job.incumbent.unfit:
        return replace(new, recompile=Recompile(kept=False, reason=job.incumbent.unfit))
    old, labels, goal = job.incumbent.file.deliberator, new.book.test.labels, job.options.goal
    assert old.calibration is not None
    prompts, cascade = old.but(calibration=None), old.calibration.reachable()
    method, outcomes = run(prompts, cascade)
    routes = job.incumbent.on_test(job.data.test, method)
    before, after = method.tally(labels, *routes), new.book.tally("compiled", new.points["compiled"])
    recompile = compare(before, after, labels, goal, only_acts=job.data.facts.only_acts)
    if not recompile.kept:
        return replace(new, recompile=recompile)

    book = new.book.with_method("compiled", development.scored_by(cascade, start), method)
    for format in cascade.for_export:
        exported = cascade.exported(format).reachable()
        book = book.with_method(format, development.scored_by(exported, start), run(prompts, exported)[0])
    point = point_at(*book.calibration(), cascade.bands, cascade.threshold, goal)
    points = new.points | {"compiled": replace(point, cross_fitted=routes)}
    return Tested(old, book, points, new.outcomes | {"compiled": outcomes}, recompile)
