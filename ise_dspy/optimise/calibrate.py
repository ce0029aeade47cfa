"""Step 2 of a compile: run a candidate on the development rows, and fit its readouts and threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.gated import ALWAYS_DELIBERATE, UNTUNED_BAND
from ise_dspy.deliberators.readout import Calibration, Evidence, Exit
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.baselines import tfidf
from ise_dspy.evaluation.outcomes import Outcome, label_of, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.optimise.bands import best_band
from ise_dspy.optimise.crossfit import CrossFit
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.readouts import Scores, fit_readout
from ise_dspy.optimise.thresholds import Cut, Labels, best_cut
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Spend

PROBE_ROWS = 40  # If this many replies are all bad, the rest are not worth paying for.


@dataclass(frozen=True)
class Fit:
    """A calibrated candidate. Its `outcomes` hold out-of-fold verdicts, and the evidence behind them."""

    state: State
    calibration: Calibration
    cut: Cut
    outcomes: list[Outcome]


def observe(state: State, rows: Sequence[Row], models: Models, progress: Progress, title: str) -> list[Outcome]:
    """Every exit's evidence on each row, leaving out the groups that the demos came from."""
    shown = demo_groups([state], rows)
    rows = [row for row in rows if row.group not in shown]
    module = through_every_exit(state.but(calibration=None).build())
    outcomes = run_rows(module, rows, models, title=title, progress=progress, evidence=True, give_up_after=PROBE_ROWS)
    if not any(outcome.decision for outcome in outcomes):
        cause = outcomes[0].bad_reply if outcomes else "there were no rows left beside the demos. Add rows."
        raise BadReplyError(f"Every reply was a bad reply, so there is nothing to calibrate: {cause}")
    return outcomes


def through_every_exit(module: Deliberator) -> Deliberator:
    if module.gate:
        module.band = ALWAYS_DELIBERATE
    return module


def demo_groups(states: Sequence[State], rows: Sequence[Row]) -> set[str]:
    shown = {demo.origin.fingerprint for state in states for stage in state.stages.values() for demo in stage.demos}
    return {row.group for row in rows if fingerprint(row.scenario) in shown} if shown else set()


def calibrate(state: State, outcomes: Sequence[Outcome], options: Options) -> Fit:
    rows, gated = [outcome.row for outcome in outcomes], VARIANTS[state.variant].gate is not None
    labels = Labels.of(rows)
    exits: list[Exit] = ["gate", "final"] if gated else ["final"]
    fitted = {
        exit_: fit_readout(rows, _evidence(outcomes, exit_), hidden=options.hidden_states, seed=options.seed)
        for exit_ in exits
    }
    band, scores = None, fitted["final"][1]
    if gated:
        calls = np.array([outcome.spend.calls for outcome in outcomes])
        chosen = best_band(labels, fitted["gate"][1], scores, calls, options)
        band, scores = chosen.band, chosen.scores
        outcomes = [_at_gate(*pair) for pair in zip(outcomes, chosen.deliberates, strict=True)]
    cut = best_cut(labels, scores, options.goal)
    readouts = {exit_: readout for exit_, (readout, _) in fitted.items()}
    calibration = Calibration(readouts=readouts, threshold=cut.threshold, band=band)
    judged = _judged(outcomes, scores.out_of_fold, cut.threshold)
    return Fit(state.but(calibration=calibration), calibration, cut, judged)


def own_answers(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """What the same calls come to with no readout and no threshold."""

    def own(outcome: Outcome) -> Outcome:
        found = outcome.evidence or {}
        first = found.get("gate")
        last = first if first and not UNTUNED_BAND[0] <= first.probability <= UNTUNED_BAND[1] else found.get("final")
        if last is None:
            return replace(outcome, decision=None, probability=None)
        return replace(outcome, decision=label_of(last.acts), probability=last.probability)

    return [own(outcome) for outcome in outcomes]


def tfidf_outcomes(
    development: Sequence[Row], test: Sequence[Row], options: Options
) -> tuple[list[Outcome], list[Outcome]]:
    """The TF-IDF baseline on both sets of rows. Its threshold is chosen as a program's is, under the same goal."""
    folds, texts = CrossFit(development, options.seed), _texts(development)
    predicted = folds.out_of_fold(tfidf(), texts)
    threshold = best_cut(Labels.of(development), Scores(predicted, predicted), options.goal).threshold
    tested = folds.fit(tfidf(), texts).predict_proba(_texts(test))[:, 1]
    return (
        _judged([Outcome(row, None) for row in development], predicted, threshold),
        _judged([Outcome(row, None) for row in test], tested, threshold),
    )


def _texts(rows: Sequence[Row]) -> Any:
    return np.array([row.scenario for row in rows], dtype=object)


def _evidence(outcomes: Sequence[Outcome], exit_: Exit) -> list[Evidence | None]:
    return [(outcome.evidence or {}).get(exit_) for outcome in outcomes]


def _at_gate(outcome: Outcome, deliberates: bool) -> Outcome:
    """A row that the gate settles costs one of its calls, which is taken to be an average one."""
    if deliberates:
        return outcome
    spend, calls = outcome.spend, outcome.spend.calls
    share = Spend(1, spend.input_tokens // calls, spend.output_tokens // calls, spend.cost and spend.cost / calls)
    return replace(outcome, deliberated=False, spend=share)


def _judged(outcomes: Sequence[Outcome], probabilities: Any, threshold: float) -> list[Outcome]:
    return [
        outcome
        if math.isnan(value)
        else replace(outcome, decision=label_of(value >= threshold), probability=float(value), bad_reply=None)
        for outcome, value in zip(outcomes, probabilities, strict=True)
    ]
