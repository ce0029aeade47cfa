"""Between outcomes and tables: the evidence that a fit reads, and the verdicts that a table comes to."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.readout import Exit
from ise_dspy.deliberators.variants.gated import ALWAYS_DELIBERATE
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.cascade import Replies
from ise_dspy.fitting.table import Method
from ise_dspy.fitting.thresholds import Point
from ise_dspy.programs.verdict import Spend


def through_every_exit(module: Deliberator) -> Deliberator:
    if module.gate:
        module.band = ALWAYS_DELIBERATE
    return module


def replies_of(state: State, outcomes: Sequence[Outcome | None]) -> Replies:
    """`None` stands for a row that was not run."""
    exits: list[Exit] = ["gate", "final"] if state.kind.gate else ["final"]

    def spent(exit_: Exit) -> dict[str, np.ndarray]:
        spends = [outcome.spent_by(exit_) if outcome else Spend() for outcome in outcomes]
        return {name: np.array([getattr(spend, name) for spend in spends], float) for name in Spend.__slots__}

    return Replies(
        evidence={exit_: [((one and one.evidence) or {}).get(exit_) for one in outcomes] for exit_ in exits},
        spent={exit_: spent(exit_) for exit_ in exits},
        faults={row: outcome.bad_reply for row, outcome in enumerate(outcomes) if outcome and outcome.bad_reply},
        asked=np.array([outcome is not None for outcome in outcomes]),
    )


def settled(outcomes: Sequence[Outcome], method: Method, point: Point, *, as_stated: bool = False) -> list[Outcome]:
    """Outcomes that went through every exit, cut short where the method stops. `as_stated` keeps the model's P(ACT)."""
    stops = method.stops(point.bands)

    def cut(row: int, outcome: Outcome, probability: float) -> Outcome:
        tier, decision = method.order[stops[row]], label_of(probability >= point.threshold)
        screened = tier == "screen" if "screen" in method.tiers else None
        deliberated = tier == "final" if "gate" in method.tiers else None
        if tier == "screen":
            return Outcome(outcome.row, decision, probability, decision, None, deliberated, screened)
        trace = outcome.trace[: 1 if tier == "gate" else None]
        bare = Outcome(outcome.row, None, None, None, None, deliberated, screened, outcome.spent_by(tier), trace)
        if math.isnan(probability) or not outcome.evidence:
            return replace(bare, bad_reply=method.faults.get(row))
        said = outcome.evidence[tier]
        shown = said.probability if as_stated else probability
        return replace(bare, decision=decision, probability=shown, own_decision=label_of(said.acts))

    probabilities = method.column("out_of_fold", stops).tolist()
    return [cut(row, *pair) for row, pair in enumerate(zip(outcomes, probabilities, strict=True))]
