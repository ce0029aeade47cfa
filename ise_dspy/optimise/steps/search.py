"""Step 3: let the optimiser search for better prompts."""

import sys
from dataclasses import replace

import dspy
from dspy.utils.exceptions import AdapterParseError

from ise_dspy.deliberators.tiers.tier import Band
from ise_dspy.errors import IseError, TooLongError
from ise_dspy.fitting.bands import best_point, doubtful_band
from ise_dspy.fitting.cascade import Fit
from ise_dspy.models.connect import DEFAULT_MODEL, TOO_SMALL
from ise_dspy.optimise.development import Candidate, Development
from ise_dspy.optimise.error_analysis import ErrorAnalysis, at_chance
from ise_dspy.optimise.estimate import search_calls
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.optimisers.few_shot import CalibrateOnly
from ise_dspy.optimise.search import NO_LIMIT, TEACHER_FAILED, Proposal, Search
from ise_dspy.optimise.silence import silenced

TRACE_SIZE = 200  # More than the calls of any one decision.
FEW_MISTAKES = 6  # Mending fewer than this, and breaking nothing, could still be luck at the 5% level.
LEAST_SHARE = 0.6  # Of the rows. A better prompt may earn a wider band than the incoming one has.
AT_CHANCE = (
    "This model's own answers are at chance on the development rows, so a search for better prompts has little to go "
    "by. A stronger model, or --optimiser none, is a better use of the calls."
)


def search(job: Job, development: Development, start: Candidate) -> Proposal:
    if isinstance(job.optimiser, CalibrateOnly):
        if job.roles and development.models.teacher.is_decision_model:
            return Proposal([], 0, "there was no search, for which a decision model needs a --teacher")
        return Proposal([], 0, "there was no search" if job.roles else "there was no model to search with")
    if job.options.screen:
        development = replace(development, max_band=_max_band(development, start.fit))
    errors = ErrorAnalysis.of(development, job.state, start.outcomes)
    search = Search(development, job.state, errors, job.searchable, job.held_out)
    if job.optimiser.trusts_the_model and at_chance(start.outcomes):
        development.warn(AT_CHANCE)
        if development.models.name == DEFAULT_MODEL:
            development.warn(TOO_SMALL)
    elif job.optimiser.trusts_the_model and (wrong := len(errors.wrong & search.mistakes)) < FEW_MISTAKES:
        development.warn(
            f"The calibrated prompt gets only {wrong} of {len(start.outcomes):,} development rows wrong: too few "
            "mistakes for a search to show any gain. More labels would help, above all of hard cases; `ise label "
            "--ask` finds them. --optimiser none saves the search's calls."
        )

    settings = {"adapter": dspy.JSONAdapter(), "trace": [], "max_trace_size": TRACE_SIZE, "max_errors": NO_LIMIT}
    meter = development.models.meter
    with development.progress.task(f"Searching with {job.options.optimiser_name}", search_calls(job)) as meter.on_call:
        try:
            with silenced(), development.models.in_use(**settings):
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
    return replace(
        proposal,
        max_band=development.max_band,
        seen=search.seen_groups,
        rows_read=len(search.shown),
        mistakes_found=len(search.mistakes),
        mistakes_shown=len(search.mistakes & search.shown),
    )


def _max_band(development: Development, start: Fit) -> Band:
    """The widest band that a tuned prompt may be given. The search pays for no row outside it."""
    options, method = development.options, start.method
    point = best_point(development.labels, method, options.goal, options.budget)
    tier, share = method.screen or "", min(LEAST_SHARE, options.max_mean_calls or 1)
    price = options.goal.price(point.rate("f1"), point.threshold)
    (low, high), (least, most) = doubtful_band(development.labels, method, tier, price, share), point.bands[tier]
    return (min(low, least), max(high, most)) if least < most else (low, high)
