"""Step 2 of a compile: let the optimiser search for better prompts."""

import sys
from collections.abc import Callable

import dspy
from dspy.utils.exceptions import AdapterParseError

from ise_dspy.deliberators.tiers.readout import Band
from ise_dspy.errors import IseError, TooLongError
from ise_dspy.fitting.bands import best_point, doubtful_band
from ise_dspy.fitting.cascade import Fitted
from ise_dspy.models.connect import DEFAULT_MODEL, TOO_SMALL
from ise_dspy.optimise.bench import Bench, Heard
from ise_dspy.optimise.estimate import search_calls
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.mistakes import Review, at_chance
from ise_dspy.optimise.optimisers.few_shot import CalibrateOnly
from ise_dspy.optimise.search import NO_LIMIT, TEACHER_FAILED, Proposal, Search
from ise_dspy.optimise.silence import silenced

TRACE_SIZE = 200  # More than the calls of any one decision.
FEW_MISTAKES = 6  # Mending fewer than this, and breaking nothing, could still be luck at the 5% level.
LEAST_REACH = 0.6  # Of the rows. A better prompt may earn a wider band than the incoming one has.
AT_CHANCE = (
    "This model's own answers are at chance on the development rows, so a search for better prompts has little to go "
    "by. A stronger model, or --optimiser none, is a better use of the calls."
)


def propose(job: Job, bench: Bench, heard: Heard, incoming: Fitted, warn: Callable[[str], None]) -> Proposal:
    if isinstance(job.optimiser, CalibrateOnly):
        return Proposal([], 0, "there was no search")
    if job.options.screen:
        bench.reach = _reach(bench, incoming)
    search = Search(bench, job.state, Review.of(bench, job.state, heard), job.searchable, job.thirds)
    if job.optimiser.trusts_the_model and at_chance(heard):
        warn(AT_CHANCE)
        if bench.models.name == DEFAULT_MODEL:
            warn(TOO_SMALL)
    elif job.optimiser.trusts_the_model and (wrong := len(search.review.wrong & search.in_reach)) < FEW_MISTAKES:
        warn(
            f"The calibrated prompt gets only {wrong} of {len(search.in_reach):,} development rows wrong: too few "
            "mistakes for a search to show any gain. More labels would help, above all of hard cases; `ise label "
            "--ask` finds them. --optimiser none saves the search's calls."
        )

    settings = {"adapter": dspy.JSONAdapter(), "trace": [], "max_trace_size": TRACE_SIZE, "max_errors": NO_LIMIT}
    meter = bench.models.meter
    with bench.progress.task(f"Searching with {job.options.optimiser_name}", search_calls(job)) as meter.on_call:
        try:
            with silenced(), bench.models.in_use(**settings):
                proposal = job.optimiser.propose(search)
        except KeyboardInterrupt:
            meter.stop(IseError("Interrupted."))
            raise
        except (AdapterParseError, TooLongError):
            proposal = Proposal([], 0, TEACHER_FAILED)
        finally:
            meter.on_call = None
            if not isinstance(sys.exception(), KeyboardInterrupt):
                meter.raise_if_stopped()  # DSPy scores an outage as zero, and carries on.
    return search.signed(proposal)


def _reach(bench: Bench, incoming: Fitted) -> Band:
    """The widest band that a tuned prompt may be given. The search pays for no row outside it."""
    options, method = bench.options, incoming.method
    point = best_point(bench.labels, method, options.goal, options.thrift)
    share = min(LEAST_REACH, options.max_mean_calls or 1)
    price = options.goal.price(point.rate("f1"), point.threshold)
    (low, high), (start, end) = doubtful_band(bench.labels, method, "screen", price, share), point.bands["screen"]
    return (min(low, start), max(high, end)) if start < end else (low, high)
