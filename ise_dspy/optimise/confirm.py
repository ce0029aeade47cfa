"""Step 4 of a compile: one look at the test rows, for the winner and for everything that it must beat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ise_dspy.deliberators.state import State
from ise_dspy.evaluation.baselines import always_act
from ise_dspy.evaluation.metrics import cells, f1_of
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.optimise.calibrate import Fit, own_answers, tfidf_outcomes
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.thresholds import shortfall
from ise_dspy.programs.roles import Models


@dataclass(frozen=True)
class Confirmation:
    """By the five rows' names: outcomes on the test rows, and out-of-fold F1 on the development rows."""

    test: dict[str, list[Outcome]]
    development: dict[str, float]
    strongest: str


def confirm(job: Job, incoming: Fit, winner: Fit, models: Models, progress: Progress) -> Confirmation:
    def run(state: State, name: str) -> list[Outcome]:
        title = f"Testing {name}"
        return run_rows(state.build(), job.test, models, title=title, progress=progress, traces=True, evidence=True)

    tfidf_development, tfidf_test = tfidf_outcomes(job.development, job.test, job.options)
    calibrated = run(incoming.state, "the incoming prompt")
    # An untuned gate lets other rows through. Any other variant makes the same calls with or without a readout.
    untuned = run(job.state, "the untuned gate") if incoming.calibration.band else own_answers(calibrated)
    compiled = calibrated if winner is incoming else run(winner.state, "the compiled program")
    rows = {
        "always-act": (always_act(job.development), always_act(job.test)),
        "tfidf": (tfidf_development, tfidf_test),
        "untuned": (own_answers(incoming.outcomes), untuned),
        "calibrated": (incoming.outcomes, calibrated),
        "compiled": (winner.outcomes, compiled),
    }

    def strength(name: str) -> tuple[bool, float]:
        """A baseline that breaks the user's goal is no rival to one that keeps it."""
        outcomes = rows[name][0]
        return bool(shortfall(cells(outcomes).sum(axis=0), job.options.goal) == 0), f1_of(outcomes)

    return Confirmation(
        test={name: _without_evidence(test) for name, (_, test) in rows.items()},
        development={name: f1_of(development) for name, (development, _) in rows.items()},
        strongest=max(list(rows)[:-1], key=strength),
    )


def _without_evidence(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [replace(outcome, evidence=None) for outcome in outcomes]
