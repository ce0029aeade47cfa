"""Convert between outcomes and tables: the evidence that a fit reads, and the verdicts at an operating point."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.readout import ModelTier
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.cascade import Replies
from ise_dspy.fitting.table import MODEL_TIERS, Method
from ise_dspy.fitting.thresholds import Point
from ise_dspy.programs.verdict import Spend


def through_every_tier(state: State) -> Deliberator:
    module = state.build()
    module.every_tier = True
    return module


def replies_of(state: State, outcomes: Sequence[Outcome | None]) -> Replies:
    """`None` stands for a row that was not run."""
    tiers: list[ModelTier] = ["gate", "final"] if state.kind.gate else ["final"]

    def spent(tier: str) -> dict[str, np.ndarray]:
        spends = [outcome.spent_by(tier) if outcome else Spend() for outcome in outcomes]
        return {name: np.array([getattr(spend, name) for spend in spends], float) for name in Spend.__slots__}

    return Replies(
        evidence={tier: [((one and one.evidence) or {}).get(tier) for one in outcomes] for tier in tiers},
        spent={tier: spent(tier) for tier in tiers},
        faults={row: outcome.bad_reply for row, outcome in enumerate(outcomes) if outcome and outcome.bad_reply},
        asked=np.array([outcome is not None for outcome in outcomes]),
    )


def outcomes_at(point: Point, method: Method, outcomes: Sequence[Outcome], *, as_stated: bool = False) -> list[Outcome]:
    """Outcomes from every tier, cut short at the tier that settles each. `as_stated` keeps the model's own P(ACT)."""
    exits, thresholds = point.on_test(method)
    probabilities, acts = method.column("out_of_fold", exits).tolist(), method.compared(exits) >= thresholds

    def cut(row: int, outcome: Outcome) -> Outcome:
        tier, probability, decision = method.order[exits[row]], probabilities[row], label_of(acts[row])
        screened = tier not in MODEL_TIERS if method.screen else None
        deliberated = tier == "final" if "gate" in method.tiers else None
        bare = Outcome(outcome.row, None, deliberated=deliberated, screened=screened)
        if screened:
            return replace(bare, decision=decision, probability=probability, own_decision=decision)
        bare = replace(bare, spend=outcome.spent_by(tier), trace=outcome.trace[: 1 if tier == "gate" else None])
        if math.isnan(probability) or not outcome.evidence:
            return replace(bare, bad_reply=method.faults.get(row))
        said = outcome.evidence[tier]
        shown = said.probability if as_stated else probability
        return replace(bare, decision=decision, probability=shown, own_decision=label_of(said.acts))

    return [cut(row, outcome) for row, outcome in enumerate(outcomes)]
