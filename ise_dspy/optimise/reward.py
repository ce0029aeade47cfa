"""The reward that a search maximises on each row, and the same judgement as feedback in words."""

from dataclasses import dataclass
from typing import Any

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import Deliberation, label_of
from ise_dspy.deliberators.stages.speech import debate_in, weighted_score
from ise_dspy.deliberators.tiers.cascade import Cascade

RESCUED = 0.25  # What a wrong decision of the model's own still costs, where the threshold puts it right.


@dataclass(frozen=True)
class Reward:
    """A linear approximation of F1, which DSPy can average over rows.

    Near an F1 of F, a right verdict earns 1, a miss F/2 and a false ACT 1 - F/2. So the `price` of a false ACT is F/2,
    unless the goal sets another. A search sees both labels equally often, and `act_share` restores their true shares.
    """

    cascade: Cascade
    price: float
    act_share: float = 0.5

    def __call__(self, row: Row, result: Deliberation) -> float:
        """A gated program earns the mean over its two tiers, so that both are tuned."""
        cost = (1 - self.price) * self.act_share if row.act else self.price * (1 - self.act_share)
        faults = self._faults(row, result)
        return 1 - sum(faults.values()) / len(faults) * cost / max(self.act_share, 1 - self.act_share)

    def feedback(self, row: Row, result: Deliberation, stage: str | None) -> str:
        """For GEPA: a miss or a false alarm, the row's category, and where the deliberation went wrong."""
        faults = self._faults(row, result)
        at_gate = "gate" in faults and stage == result.calls[0].stage
        if not faults["gate" if at_gate else "final"]:
            return judgement(row, mistaken=False)
        blamed, why = (stage, "its first look was wrong") if at_gate else _first_fault(row, result)
        whose = "this stage" if blamed == stage else "another stage"
        return f"{judgement(row, mistaken=True)} It went wrong in `{blamed}` ({whose}): {why}."

    def _faults(self, row: Row, result: Deliberation) -> dict[str, float]:
        """By tier. They go by a fitted threshold, so the search spends little on a bias that calibration removes."""
        readouts, threshold = self.cascade.readouts, self.cascade.threshold
        return {
            tier: 1.0
            if (readouts[tier].score(said).probability >= threshold) != row.act
            else RESCUED * (said.acts != row.act)
            for tier, said in result.evidence.items()
        }


def judgement(row: Row, mistaken: bool | None) -> str:
    """`mistaken` is None where there is only the label to give."""
    mistake = "A miss: it kept quiet" if row.act else "A false alarm: it spoke up"
    opening = {None: "The", False: "Correct: the", True: f"{mistake}, and the"}[mistaken]
    category = f" The scenario's category is {row.category}." if row.category else ""
    return f"{opening} right decision was {row.label}.{category}"


def _first_fault(row: Row, result: Deliberation) -> tuple[str, str]:
    """The stage at which the deliberation turned the wrong way for good, and how."""
    fault, said = None, dict[str, Any]()
    for call in result.calls["gate" in result.evidence :]:
        said |= (outputs := dict(call.outputs or {}))
        if outputs.keys() & {"answers", "arguments"} and (debate := debate_in(said)):
            score = weighted_score(*debate)
            if (score > 0.5) != row.act:
                fault = call.stage, f"the arguments leaned to {label_of(not row.act)} (weighted score {score})"
        if call.decision == row.label:
            fault = None
        elif call.decision and fault is None:
            argued = " although the arguments leaned the right way" if "answers" in call.inputs else ""
            fault = call.stage, f"it decided {call.decision}{argued}"
    last = result.calls[-1].stage if result.calls else "the code"
    if result.own_decision != row.label:
        return fault or (last, f"what it said led to {result.own_decision}")
    return fault or (last, "it leaned the right way, but too weakly to cross the threshold")
