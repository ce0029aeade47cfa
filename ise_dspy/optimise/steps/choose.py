"""Step 4: choose the prompt and its operating point, by the development rows alone."""

from dataclasses import dataclass, replace

from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import without_verdict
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
    """The chosen prompt, which may be the starting one, and each method's operating point."""

    start: Candidate
    winner: Candidate
    cascade: Cascade
    finalists: list[Finalist]
    book: Scorebook  # It has no test scores yet.
    points: dict[str, Point]


def choose(job: Job, development: Development, start: Candidate, proposal: Proposal) -> Choice:
    options, already_run = job.options, start.outcomes.keys()
    seen = proposal.seen
    if seen and options.screen:  # The search drew only hard rows, so the training rows that it left are too easy.
        seen = seen | {row.group for row in job.searchable}
    winner, finalists = _winner(job, replace(development, max_band=proposal.max_band), start, proposal, seen)
    if winner is None:
        if job.roles and job.optimiser.starts_on_held_out:
            start = development.candidate(job.state, development.rows, "Running the starting prompt", job.tuned_groups)
        winner, seen = start, set()
    for warning in without_verdict(outcome for name, outcome in winner.outcomes.items() if name not in already_run):
        development.warn(warning)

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

    tuned_on = job.tuned_on | {fingerprint(row.scenario) for row in development.rows if row.group in seen}
    table = Table(labels=development.labels, methods=methods)
    book = Scorebook(development=table, test=table, budget=options.budget, taught=sorted(tuned_on))
    points = book.points(options.goal) if job.by_sample else book.checked_points(options.goal)
    return Choice(start, winner, cascade, finalists, book, points)


def _winner(
    job: Job, development: Development, start: Candidate, proposal: Proposal, seen: set[str]
) -> tuple[Candidate | None, list[Finalist]]:
    """The new prompt that won, calibrated, or `None` if the starting one stays."""
    state, finalists = next(iter(proposal.candidates), job.state), list(proposal.finalists)
    if job.roles and not job.optimiser.starts_on_held_out:
        states = [job.state, *proposal.candidates]
        unseen = outside(development.rows, proposal.seen | demo_groups(states, development.rows))
        state, finalists = race(development, states, unseen or development.rows)
    if state == job.state:
        return None, finalists
    rows = development.rows if job.reads_hidden_state else proposal.calibration_rows or development.rows
    winner = development.candidate(state, rows, "Running the winner", seen | job.tuned_groups)
    if job.options.require_demos or _shortfall(development, winner) <= _shortfall(development, start):
        return winner, finalists
    next(one for one in finalists if one.chosen).lose("it misses the goal once it is calibrated")
    finalists[0].chosen, finalists[0].lost_because = True, None
    return None, finalists


def _shortfall(development: Development, candidate: Candidate) -> float:
    options = development.options
    return best_point(development.labels, candidate.fit.method, options.goal, options.budget).shortfall
