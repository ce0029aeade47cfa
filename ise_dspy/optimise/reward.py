"""The per-row reward whose mean rises with F1, and the same judgement in words."""

from dataclasses import dataclass

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberator import Deliberation
from ise_dspy.deliberators.readout import Calibration
from ise_dspy.deliberators.speech import numbered, weighted_score
from ise_dspy.evaluation.outcomes import label_of


@dataclass(frozen=True)
class Reward:
    """F1 is no average, but near a program whose F1 is F it moves as this one does: correct 1, a miss F/2, a false ACT
    1 - F/2.

    F/2 is also the best threshold on a calibrated probability. So where a goal has pushed the threshold higher, that
    threshold is the price of a false ACT. A search sees both labels equally often, and `act_share` restores their true
    proportions.
    """

    calibration: Calibration
    f1: float
    act_share: float = 0.5
    capped: bool = False

    def __call__(self, row: Row, result: Deliberation) -> float:
        """A gated program earns the mean over its two exits, so that both are tuned."""
        price = max(self.f1 / 2, self.calibration.threshold) if self.capped else self.f1 / 2
        cost = (1 - price) * self.act_share if row.act else price * (1 - self.act_share)
        verdicts = self._verdicts(result)
        wrong = sum(acts != row.act for acts in verdicts.values()) / len(verdicts)
        return 1 - wrong * cost / max(self.act_share, 1 - self.act_share)

    def feedback(self, row: Row, result: Deliberation, stage: str | None) -> str:
        """For GEPA: a miss or a false alarm, the row's category, and where the deliberation went wrong."""
        category = f" The scenario's category is {row.category}." if row.category else ""
        verdicts = self._verdicts(result)
        at_gate = "gate" in verdicts and stage == result.calls[0].stage
        if verdicts["gate" if at_gate else "final"] == row.act:
            return f"Correct: the right decision was {row.label}.{category}"
        mistake = "A miss: it kept quiet" if row.act else "A false alarm: it spoke up"
        blamed, why = (stage, "its first look was wrong") if at_gate else _first_fault(row, result)
        whose = "this stage" if blamed == stage else "another stage"
        where = f"It went wrong in `{blamed}` ({whose}): {why}."
        return f"{mistake}, and the right decision was {row.label}.{category} {where}"

    def _verdicts(self, result: Deliberation) -> dict[str, bool]:
        """Through a threshold fitted beforehand, so the search does not pay to remove a bias that is removed free."""
        readouts, threshold = self.calibration.readouts, self.calibration.threshold
        return {exit_: readouts[exit_](evidence) >= threshold for exit_, evidence in result.evidence.items()}


def _first_fault(row: Row, result: Deliberation) -> tuple[str, str]:
    """The stage at which the deliberation turned the wrong way for good, and how."""
    fault, questions = None, None
    for call in result.calls["gate" in result.evidence :]:
        said = dict(call.outputs or {})
        questions = numbered(said["questions"]) if "questions" in said else questions
        answers = said.get("answers") or numbered(said.get("arguments", ()))
        if questions and answers:
            score = weighted_score(questions, answers)
            if (score > 0.5) != row.act:
                fault = call.stage, f"the arguments leaned to {label_of(not row.act)} (weighted score {score})"
        if said.get("decision") == row.label:
            fault = None
        elif "decision" in said and fault is None:
            argued = " although the arguments leaned the right way" if questions and "answers" in call.inputs else ""
            fault = call.stage, f"it decided {said['decision']}{argued}"
    return fault or (result.calls[-1].stage, "it leaned the right way, but too weakly to cross the threshold")
