"""What a deliberator returns, and what it asks of the answer that a variant's code returns to it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import dspy
from pydantic import TypeAdapter, ValidationError

from .stages.speech import Fraction, Label, as_label
from .stages.stage import Call, trace_of
from .tiers.readout import Evidence, Exit
from .tiers.screen import Reading

_PROBABILITY: TypeAdapter[float | None] = TypeAdapter(Fraction | None)


class NoDecisionError(TypeError):
    """A user's code returned something other than a prediction with a `decision`."""


def label_of(acts: bool) -> Label:
    return "ACT" if acts else "ABSTAIN"


class Deliberation(dspy.Prediction):
    """`decision`, `probability`, the model's `own_decision` and its `rationale`.

    The calls are kept out of the fields, because optimisers show those to their teacher.
    """

    _calls: Sequence[Call] = ()
    _evidence: Mapping[Exit, Evidence] = {}

    @classmethod
    def by_screen(cls, reading: Reading, threshold: float) -> Self:
        probability = reading.probability
        decision, rationale = label_of(probability >= threshold), reading.rationale(probability >= threshold)
        return cls(rationale=rationale, own_decision=decision, decision=decision, probability=probability)

    @property
    def decided_by(self) -> Literal["model", "screen"]:
        return "model" if self._evidence else "screen"

    @property
    def calls(self) -> Sequence[Call]:
        return self._calls

    @property
    def evidence(self) -> Mapping[Exit, Evidence]:
        """By exit, in the order reached. The last gave the verdict."""
        return self._evidence

    @property
    def trace(self) -> list[dict[str, Any]]:
        return trace_of(self._calls)


def problem_in(answer: Any) -> str | None:
    """Why an answer is no verdict, where the model may be to blame. Where only the code can be, it raises."""
    if not isinstance(answer, dspy.Example | Mapping) or "decision" not in answer:
        found = f"only {', '.join(answer.keys())}" if hasattr(answer, "keys") else f"a {type(answer).__name__}"
        raise NoDecisionError(f"The module returned {found}. Return a dspy.Prediction with a `decision`.")
    if as_label(answer["decision"]) is None:
        return f"its decision is {str(answer['decision'])[:40]!r}, not ACT, ABSTAIN or a bool"
    try:
        _PROBABILITY.validate_python(answer.get("probability"))
    except ValidationError:
        return f"its probability is {str(answer['probability'])[:40]!r}, not a number from 0 to 1"
    return None
