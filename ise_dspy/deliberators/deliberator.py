"""What every variant shares: it deliberates, and then a readout and a threshold give the verdict."""

import asyncio
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import dspy

from .deliberation import Deliberation, problem_in
from .recall import Memory
from .records import Scenario, scenario_text
from .stages.adapter import BadReply, CallSettings
from .stages.evidence import Evidence
from .stages.plain import PlainAdapter
from .stages.prompt import as_json
from .stages.speech import as_label
from .stages.stage import Call, Stage, Staged, logged_calls
from .tiers.cascade import Cascade, Route
from .tiers.readout import UNCALIBRATED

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
    """The stage, if any, that takes a first look at the scenario. If it is sure, there is no deliberation."""
    recalls: ClassVar[bool] = False
    """Whether a compile should store labelled training scenarios in `memory`."""

    calibration: Cascade | None = None
    every_tier: bool = False
    """Whether a scenario goes through all the tiers, however sure they are, so that all of them can be fitted."""
    memory: Memory = Memory()
    record_fields: tuple[str, ...] = ()
    records_only = False
    call_settings: CallSettings = CallSettings()
    """The settings of its plain predictors. Each `Stage` has its own."""
    built_from: "State | None" = None
    provenance: Mapping[str, Any] = {}
    """The rest of its program's file. It is only carried along, so that a copy or a saved module loses none of it."""
    upgrade: Callable[[Any], Any] | None = None
    """Brings such a file to the present format, for `load`."""
    prompts_as_built: Sequence[Any] = ()

    def deliberate(self, scenario: str) -> dspy.Prediction:
        """Call the stages, and return the reply of the one that decided, or a prediction with a `decision`."""
        raise NotImplementedError

    def call_range(self) -> tuple[int, int]:
        return self.calls

    def forward(self, scenario: Scenario, threshold: float | None = None, route: Route | None = None) -> Deliberation:
        """`route` is for a caller who has already screened the scenario."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"A threshold is a probability from 0 to 1, not {threshold}.")
        route, rationale = route.copy() if route else self.screen(scenario), ""
        if route.next and self.calibration and self.built_from and self.present_state().stale:
            warnings.warn(STALE, stacklevel=1)
        with logged_calls() as calls:
            while route.next:
                with logged_calls() as own_calls, dspy.context(adapter=PlainAdapter(self, self.call_settings)):
                    answer = self.first_look(route.text) if route.next.name == "gate" else self.deliberate(route.text)
                route.advance(self._evidence_for(answer, own_calls))
                rationale = str(answer.get("rationale") or answer.get("reasoning") or answer.get("thought") or "")
        return Deliberation.of(route, self.threshold_for(threshold), calls, rationale)

    async def aforward(self, scenario: Scenario, threshold: float | None = None) -> Deliberation:
        return await asyncio.to_thread(self, scenario=scenario, threshold=threshold)

    def screen(self, scenario: Scenario) -> Route:
        """Score a scenario by the tiers that need no call. The route has no `next` tier if they settle it."""
        if not (text := scenario_text(scenario, self.record_fields).strip()):
            raise ValueError("The scenario is empty. Describe it in a few sentences, or give the program's fields.")
        untuned = UNCALIBRATED if self.gate else UNCALIBRATED[1:]
        return Route(text, self.calibration.tiers if self.calibration else untuned, self.every_tier)

    def first_look(self, scenario: str) -> dspy.Prediction:
        # By role, not by `set_lm`: DSPy's optimisers drop a model that is bound to a predictor.
        with dspy.context(lm=dspy.settings.get("gate_lm") or dspy.settings.lm):
            return getattr(self, self.gate or "")(scenario=scenario)

    def change_calls(self, **settings: Any) -> None:
        """Change some `CallSettings` for all its predictors."""
        self.call_settings = replace(self.call_settings, **settings)
        for stage in self.predictors():
            if isinstance(stage, Stage):
                stage.settings = replace(stage.settings, **settings)

    def threshold_for(self, given: float | None) -> float | None:
        return self.calibration.threshold if self.calibration and given is None else given

    def _evidence_for(self, answer: dspy.Prediction, calls: Sequence[Call]) -> Evidence:
        """The evidence comes from the call that gave the answer, or else from the last deciding call, if it agrees."""
        if problem := problem_in(answer):
            predictors = self.predictors()
            raise BadReply(predictors[-1].signature if predictors else dspy.Signature, str(answer), problem)
        said = [call for call in calls if call.decision]
        last = next((call for call in said if call.outputs is answer), said[-1] if said else None)
        agrees = last and last.decision == as_label(answer["decision"])
        evidence = Evidence.of(answer, last.responses[-1] if last and agrees else None)
        return evidence.with_speech({name: value for call in calls for name, value in (call.outputs or {}).items()})

    def prompts(self) -> list[Any]:
        """Each predictor's signature and demos, in a form that is quick to compare with `prompts_as_built`."""
        return [(one.signature, [dict(demo.items()) for demo in one.demos]) for one in self.predictors()]

    def present_state(self) -> "State":
        """The same object that it was built from, unless its prompts or its calibration have changed."""
        state = self.built_from
        assert state is not None
        untouched = self.calibration is state.calibration and self.prompts() == self.prompts_as_built
        return state if untouched else state.updated_from(self)

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """DSPy's own state has no place for the policy, readout, screen or threshold."""
        saved = super().dump_state(json_mode)
        if self.built_from:
            saved[SAVED] = as_json({**self.provenance, "deliberator": self.present_state()})
        return saved

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        before = self.built_from
        if before and SAVED in state:
            provenance = dict(self.upgrade(deepcopy(state[SAVED])) if self.upgrade else state[SAVED])
            before.replaced_by(provenance.pop("deliberator")).apply_to(self)
            self.provenance = provenance
        super().load_state(state, **options)
        if before:
            self.present_state().apply_to(self)
