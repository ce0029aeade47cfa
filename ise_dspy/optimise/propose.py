"""Step 1 of a compile: let the optimiser search the training rows."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import dspy
import numpy as np
from dspy.utils.exceptions import AdapterParseError
from scipy import stats

from ise_dspy.deliberators.readout import Calibration, Readout
from ise_dspy.errors import IseError, TooLongError
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.progress import Progress
from ise_dspy.optimise.calibrate import Fit, calibrate, own_answers
from ise_dspy.optimise.estimate import search_calls
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.reward import Reward
from ise_dspy.optimise.search import NO_LIMIT, TEACHER_FAILED, Proposal, Search
from ise_dspy.optimise.silence import silenced
from ise_dspy.programs.roles import Models

_OWN_DECISION = Readout(bias=-1, weights={"decision": 2})
AT_ITS_WORD = Calibration(readouts={"gate": _OWN_DECISION, "final": _OWN_DECISION}, threshold=0.5)
TRACE_SIZE = 200  # More than the calls of any one decision.


def propose(
    job: Job, incoming: Fit, observed: Sequence[Outcome], models: Models, progress: Progress
) -> tuple[Proposal, set[str]]:
    """The candidates, and the groups of rows that they were tuned on."""
    if incoming.calibration.reads_hidden_state:  # That readout knows its own rows by heart, and shifts with the prompt.
        incoming = calibrate(job.state, observed, job.options.model_copy(update={"hidden_states": False}))
    reward = reward_for(incoming, capped=bool(job.options.goal))
    if at_chance(own_answers(observed)):  # Then the readout is flat or noise, and would hide a candidate that is not.
        reward = replace(reward, calibration=AT_ITS_WORD)
    search = Search(incoming, job.train, reward, models, job.options.seed)
    settings = {"adapter": dspy.JSONAdapter(), "trace": [], "max_trace_size": TRACE_SIZE, "max_errors": NO_LIMIT}
    meter = models.meter
    with progress.task(f"Searching with {job.options.optimiser}", search_calls(job)) as meter.on_call:
        try:
            with silenced(), models.in_use(**settings):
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
    return proposal, search.tuned_groups


def reward_for(incoming: Fit, *, capped: bool) -> Reward:
    rows = [outcome.row for outcome in incoming.outcomes]
    share = float(np.average([row.act for row in rows], weights=[row.weight for row in rows]))
    always_act = 2 * share / (1 + share)
    return Reward(incoming.calibration, max(incoming.cut.f1, always_act), share, capped)


def at_chance(own: Sequence[Outcome]) -> bool:
    """Whether neither the model's decisions nor its probabilities rank ACT rows above the others."""
    answered = [outcome for outcome in own if outcome.decision]
    sides = [[outcome for outcome in answered if outcome.row.act == act] for act in (True, False)]
    if not all(sides):
        return True
    decisions = [[float(outcome.acts) for outcome in side] for side in sides]
    probabilities = [[outcome.probability for outcome in side] for side in sides]
    with np.errstate(all="ignore"):
        tests = [stats.mannwhitneyu(*values, alternative="greater") for values in (decisions, probabilities)]
    return not any(test.pvalue < 0.025 for test in tests)
