"""What every variant shares: it deliberates, and then a readout and a threshold have the last word."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import dspy

from .readout import Calibration, Evidence, Exit
from .recall import Memory
from .records import render_record
from .stage import Call, Staged, logged_calls, trace_of


class Deliberation(dspy.Prediction):
    """`decision`, `probability`, the model's `own_decision` and its `rationale`.

    The calls are kept out of the fields, because optimisers show those to their teacher.
    """

    _calls: Sequence[Call] = ()
    _evidence: Mapping[Exit, Evidence]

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


class Deliberator(Staged):
    """The base of a variant. Declare `stages` and `calls`, and write `deliberate`."""

    calls: ClassVar[tuple[int, int]] = (1, 1)
    """The fewest and the most calls in a decision."""
    revision: ClassVar[int] = 1
    """Goes up when `deliberate` changes in a way that a stored program would notice."""
    gate: ClassVar[str | None] = None
    """The stage, if any, whose verdict may end the deliberation early."""
    recalls: ClassVar[bool] = False
    """Whether a compile should store labelled training scenarios in `memory`."""

    calibration: Calibration | None = None
    memory: Memory = Memory()
    record_fields: tuple[str, ...] = ()

    def deliberate(self, scenario: str) -> dspy.Prediction:
        """Call the stages, and return the reply of the one that decided."""
        raise NotImplementedError

    def call_range(self) -> tuple[int, int]:
        return self.calls

    def forward(self, scenario: str | Mapping[str, Any]) -> Deliberation:
        text = scenario if isinstance(scenario, str) else render_record(scenario, self.record_fields)
        with logged_calls() as calls:
            answer = self.deliberate(text.strip())
        evidence = self.evidence_in(calls, answer)
        exit_ = list(evidence)[-1]
        decision, probability = answer.decision, self.probability(exit_, evidence[exit_])
        if self.calibration:
            decision = "ACT" if probability >= self.calibration.threshold else "ABSTAIN"
        rationale = answer.get("rationale") or answer.get("reasoning") or answer.get("thought") or ""
        result = Deliberation(
            rationale=rationale, own_decision=answer.decision, decision=decision, probability=probability
        )
        result._calls, result._evidence = calls, evidence
        return result

    async def aforward(self, scenario: str | Mapping[str, Any]) -> Deliberation:
        return await asyncio.to_thread(self, scenario=scenario)

    def probability(self, exit_: Exit, evidence: Evidence) -> float:
        """P(ACT): the readout's, or the model's own while there is none."""
        return self.calibration.readouts[exit_](evidence) if self.calibration else evidence.probability

    def evidence_in(self, calls: Sequence[Call], answer: dspy.Prediction | None = None) -> dict[Exit, Evidence]:
        """The evidence at each exit that was reached."""
        return {
            "gate" if call.stage == self.gate else "final": call.evidence
            for call in calls
            if call.outputs is not None and (call.stage == self.gate or call.outputs is answer)
        }
