"""What a deliberator returns, and the check on what a variant's code returns to it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import dspy
from pydantic import TypeAdapter, ValidationError

from .stages.evidence import Evidence
from .stages.speech import Fraction, Label, as_label
from .stages.stage import Call, trace_of
from .tiers.cascade import Route

_PROBABILITY: TypeAdapter[float | None] = TypeAdapter(Fraction | None)


class NoDecisionError(TypeError):
    """A user's code returned something other than a prediction with a `decision`."""


def label_of(acts: bool) -> Label:
    return "ACT" if acts else "ABSTAIN"


class Deliberation(dspy.Prediction):
    """`decision`, `probability`, the model's `own_decision` and its `rationale`.

    `calls` and `evidence` are not fields, because optimisers show the fields to their teacher.
    """

    calls: Sequence[Call] = ()
    evidence: Mapping[str, Evidence] = {}  # By tier, in the order reached. The last gave the verdict.

    @classmethod
    def of(cls, route: Route, threshold: float | None, calls: Sequence[Call] = (), rationale: str = "") -> Self:
        """The verdict of the last tier that a route has reached. With no threshold, that is the model's own."""
        said = next(reversed(route.evidence.values()), None)
        acts = said.acts if said and threshold is None else route.probability >= (threshold or 0)
        if said is None:
            acts, rationale = route.screen_verdict(threshold or 0)
        result = cls(
            rationale=rationale,
            own_decision=label_of(said.acts if said else acts),
            decision=label_of(acts),
            probability=route.probability,
        )
        result.__dict__.update(calls=calls, evidence=route.evidence)
        return result

    @property
    def decided_by(self) -> Literal["model", "screen"]:
        return "model" if self.evidence else "screen"

    @property
    def trace(self) -> list[dict[str, Any]]:
        return trace_of(self.calls)


def problem_in(answer: Any) -> str | None:
    """Why an answer is not a verdict, if the model may be to blame. If only the code can be, this raises."""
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
