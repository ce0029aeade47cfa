"""What every variant shares: it deliberates, and then a readout and a threshold have the last word."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import dspy

from .cascade import Cascade
from .readout import Evidence, Exit
from .recall import Memory
from .records import Scenario, scenario_text
from .screen import Reading
from .speech import Label
from .stage import Call, Staged, logged_calls, trace_of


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

    calibration: Cascade | None = None
    memory: Memory = Memory()
    record_fields: tuple[str, ...] = ()

    def deliberate(self, scenario: str) -> dspy.Prediction:
        """Call the stages, and return the reply of the one that decided."""
        raise NotImplementedError

    def call_range(self) -> tuple[int, int]:
        return self.calls

    def forward(self, scenario: Scenario, threshold: float | None = None) -> Deliberation:
        text = scenario_text(scenario, self.record_fields).strip()
        if not text:
            raise ValueError("The scenario is empty. Describe it in a few sentences, or give the program's fields.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"A threshold is a probability from 0 to 1, not {threshold}.")
        if (result := self.screened(text, threshold)) is not None:
            return result
        if threshold is None and self.calibration:
            threshold = self.calibration.threshold
        with logged_calls() as calls:
            answer = self.deliberate(text)
        evidence = self.evidence_in(calls, answer)
        exit_ = list(evidence)[-1]
        probability = self.probability(exit_, evidence[exit_], text)
        result = Deliberation(
            rationale=answer.get("rationale") or answer.get("reasoning") or answer.get("thought") or "",
            own_decision=answer.decision,
            decision=answer.decision if threshold is None else label_of(probability >= threshold),
            probability=probability,
        )
        result._calls, result._evidence = calls, evidence
        return result

    async def aforward(self, scenario: Scenario, threshold: float | None = None) -> Deliberation:
        return await asyncio.to_thread(self, scenario=scenario, threshold=threshold)

    def screened(self, scenario: str, threshold: float | None = None) -> Deliberation | None:
        """The verdict, if there is a screen and it is sure."""
        cascade = self.calibration
        if not (cascade and cascade.screen and cascade.screen.settles(reading := cascade.screen.read(scenario))):
            return None
        return Deliberation.by_screen(reading, cascade.threshold if threshold is None else threshold)

    def probability(self, exit_: Exit, evidence: Evidence, scenario: str) -> float:
        """P(ACT): the readout's, or the model's own while there is none."""
        return self.calibration.probability(exit_, evidence, scenario) if self.calibration else evidence.probability

    def evidence_in(self, calls: Sequence[Call], answer: dspy.Prediction | None = None) -> dict[Exit, Evidence]:
        """The evidence at each exit that was reached."""
        return {
            "gate" if call.stage == self.gate else "final": call.evidence
            for call in calls
            if call.outputs is not None and (call.stage == self.gate or call.outputs is answer)
        }
