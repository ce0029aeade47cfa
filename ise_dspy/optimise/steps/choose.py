"""Step 4: choose the prompt and its operating point, by the development rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import Outcome, without_verdict
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Table
from ise_dspy.fitting.thresholds import Point
from ise_dspy.optimise.development import Candidate, Development
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.race import race
from ise_dspy.optimise.result import Finalist
from ise_dspy.optimise.rows import demo_groups, outside
from ise_dspy.optimise.search import Proposal


@dataclass(frozen=True)
class Choice:
    """The `winner` may be the `start`. `points` has each method's operating point. `book` has no test scores."""

    start: Candidate
    winner: Candidate
    cascade: Cascade
    finalists: list[Finalist]
    book: Scorebook
    points: dict[str, Point]

    def unseen_outcomes(self, rows: Sequence[Row]) -> list[Outcome]:
        """The winner's out-of-fold verdicts, weighted until each label is as common as it really is."""
        method, point = self.winner.fit.method, self.points["compiled"]
        labels = method.usable(self.book.development.labels, unseen=True)
        said = labels.said(method.probabilities(point.bands), point.threshold)
        return [
            Outcome(replace(row, weight=float(weight)), label_of(acts))
            for row, weight, acts in zip(rows, labels.weight, said, strict=True)
            if weight
        ]


def choose(
    job: Job, development: Development, start: Candidate, proposal: Proposal, warn: Callable[[str], None]
) -> Choice:
    known = start.outcomes.keys()
    options, narrowed = job.options, replace(development, max_band=proposal.max_band)
    state, finalists = next(iter(proposal.candidates), job.state), list(proposal.finalists)
    if job.roles and not job.optimiser.starts_on_held_out:
        states = [job.state, *proposal.candidates]
        unseen = outside(development.rows, proposal.seen | demo_groups(states, development.rows))
        state, finalists = race(narrowed, states, unseen or development.rows, warn)

    seen, winner = _seen(job, proposal), None
    if state != job.state:
        rows = development.rows if job.reads_hidden_state else proposal.calibration_rows or development.rows
        winner = narrowed.candidate(state, rows, "Running the winner", seen | job.taught_groups)
        if not options.require_demos and _shortfall(development, winner) > _shortfall(development, start):
            winner = None
            next(one for one in finalists if one.chosen).lose("it misses the goal once it is calibrated")
            finalists[0].chosen, finalists[0].lost_because = True, None
    if winner is None and job.roles and job.optimiser.starts_on_held_out:
        start = development.candidate(job.state, development.rows, "Running the starting prompt", job.taught_groups)
    winner = winner or start
    for warning in without_verdict(outcome for name, outcome in winner.outcomes.items() if name not in known):
        warn(warning)

    methods = {"tfidf": development.words.method.unguarded()}
    if job.roles:
        methods["untuned"] = development.replies(start.state, start.outcomes).uncalibrated()
        methods["calibrated"] = start.alone.method
    if not job.roles or winner.fit is not start.alone:
        methods["compiled"] = winner.fit.method
    exports = development.for_export(winner)
    methods |= {format: fit.method for format, fit in exports.items()}
    readouts = {format: tuple(fit.cascade.readouts.values()) for format, fit in exports.items()}
    cascade = winner.fit.cascade.model_copy(update={"for_export": readouts})
    seen = set() if winner is start else seen
    taught = {*job.taught, *(fingerprint(row.scenario) for row in development.rows if row.group in seen)}
    table = Table(labels=development.labels, methods=methods)
    book = Scorebook(development=table, test=table, budget=options.budget, taught=sorted(taught))
    points = book.points(options.goal) if job.by_sample else book.chosen(options.goal)
    return Choice(start, winner, cascade, finalists, book, points)


def _seen(job: Job, proposal: Proposal) -> set[str]:
    """Behind a screen a search draws only hard rows, so the training rows that it leaves are too easy to judge."""
    seen = proposal.seen
    return seen | {row.group for row in job.searchable} if seen and job.options.screen else seen


def _shortfall(development: Development, candidate: Candidate) -> float:
    options = development.options
    return best_point(development.labels, candidate.fit.method, options.goal, options.budget).shortfall
