"""What every variant shares: it deliberates, and then a readout and a threshold have the last word."""

import asyncio
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import dspy

from .deliberation import Deliberation, label_of, problem_in
from .recall import Memory
from .records import Scenario, scenario_text
from .stages.adapter import BadReply
from .stages.plain import Manner, PlainAdapter
from .stages.prompt import as_json
from .stages.speech import as_label
from .stages.stage import Call, Staged, logged_calls
from .tiers.cascade import Cascade
from .tiers.readout import Evidence, Exit

if TYPE_CHECKING:
    from .state import State

SAVED = "ise-dspy"  # Our key in what DSPy saves. No predictor can have that name.
STALE = (
    "This program's prompts have changed since its calibration, so its readout, threshold and scores are those of the "
    "old prompts. Calibrate it again: ise.compile(program, data, optimiser='none')."
)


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
    manner: Manner = Manner()
    built_from: "State | None" = None
    provenance: Mapping[str, Any] = {}
    """The rest of its program's file. It is only carried along, so that a copy or a saved module loses none of it."""
    prompts_as_built: Sequence[Any] = ()

    def deliberate(self, scenario: str) -> dspy.Prediction:
        """Call the stages, and return the reply of the one that decided, or a prediction with a `decision`."""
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
        if self.calibration and self.built_from and self.present_state().stale:
            warnings.warn(STALE, stacklevel=1)
        with logged_calls() as calls, dspy.context(adapter=PlainAdapter(self, self.manner)):
            answer = self.deliberate(text)
        if problem := problem_in(answer):
            signatures = [dspy.Signature, *(predictor.signature for predictor in self.predictors())]
            raise BadReply(signatures[-1], str(answer), problem)
        evidence = self.evidence_in(calls, answer)
        exit_ = list(evidence)[-1]
        probability = self.probability(exit_, evidence[exit_], text)
        result = Deliberation(
            rationale=str(answer.get("rationale") or answer.get("reasoning") or answer.get("thought") or ""),
            own_decision=label_of(evidence[exit_].acts),
            decision=label_of(evidence[exit_].acts if threshold is None else probability >= threshold),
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
        """The evidence at each exit that was reached. An answer rests on the last deciding call, if that agrees."""
        said = [call for call in calls if call.decision]
        looks = [call for call in said if call.stage == self.gate]
        found: dict[Exit, Evidence] = {"gate": looks[-1].evidence} if looks else {}
        if answer is None:
            return found
        last = next((call for call in said if call.outputs is answer), said[-1] if said else None)
        agrees = last and last.decision == as_label(answer["decision"])
        if last and agrees and last.stage == self.gate:
            return found
        return found | {"final": Evidence.of(answer, last.responses[-1] if last and agrees else None)}

    def prompts(self) -> list[Any]:
        """Quick to compare, to tell whether anything has touched them."""
        return [(one.signature, [dict(demo.items()) for demo in one.demos]) for one in self.predictors()]

    def present_state(self) -> "State":
        """The very state that it was built from, unless something has changed."""
        state = self.built_from
        assert state is not None
        untouched = self.calibration is state.calibration and self.prompts() == self.prompts_as_built
        return state if untouched else state.after(self)

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """DSPy's own state has no place for the policy, readout, screen or threshold."""
        saved = super().dump_state(json_mode)
        if self.built_from:
            saved[SAVED] = as_json({**self.provenance, "deliberator": self.present_state()})
        return saved

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        before = self.built_from
        if before and SAVED in state:
            provenance = dict(state[SAVED])
            before.in_its_place(provenance.pop("deliberator")).put_in(self)
            self.provenance = provenance
        super().load_state(state, **options)
        if before:
            self.present_state().put_in(self)
