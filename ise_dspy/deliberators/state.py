"""Everything that decides what a deliberator sends and answers, as plain data from which it can be built again."""

from dataclasses import replace
from typing import Annotated, Any, Self

import dspy
from pydantic import Field, PrivateAttr, model_validator

from .deliberator import Deliberator
from .recall import Memory
from .stage_state import StageState
from .stages.phrases import Language
from .stages.signature import Frozen, OwnSignature
from .tiers.cascade import Cascade
from .variants import VARIANTS
from .variants.cognitive_tools import DEFAULT_MAX_STEPS
from .wrapper import Wrapper

MaxSteps = Annotated[int, Field(ge=0, le=50)]


class State(Frozen):
    """`module` names the class of a user's own module, whose code a file never holds.

    `stale` marks prompts that have changed since `calibration` was fitted.
    """

    variant: str
    revision: int
    language: Language = "en"
    policy: str = ""
    record_fields: tuple[str, ...] = ()
    records_only: bool = False  # It was compiled on no plain text.
    max_steps: MaxSteps = DEFAULT_MAX_STEPS
    stages: dict[str, StageState]
    memory: Memory = Memory()
    calibration: Cascade | None = None
    module: str | None = None
    stale: bool = False

    _kind: type[Deliberator] | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _fits_its_variant(self) -> Self:
        if self.module is None and self.variant not in VARIANTS:
            raise ValueError(f"unknown variant {self.variant[:60]!r}; one of your own must be registered first")
        variant = self.kind
        if self.revision != variant.revision:
            raise ValueError(f"it needs revision {self.revision} of {self.variant}, and this is {variant.revision}")
        typed = {name for name, stage in self.stages.items() if not stage.own}
        if typed != variant.stages.keys():
            raise ValueError(f"{self.variant} has the stages {', '.join(variant.stages)}")
        if cascade := self.calibration:
            wanted = ["gate", "final"] if variant.gate else ["final"]
            names = [tier.name for tier in cascade.tiers]
            whole = names == [tier.name for tier in cascade.screen] + wanted and [*cascade.bands] == names[:-1]
            if cascade.needs_model and not whole:
                raise ValueError(f"its readouts and bands are not those of {self.variant}")
        return self

    @property
    def kind(self) -> type[Deliberator]:
        """Its class. That of a user's module was given or registered. If it was neither, this is a bare `Wrapper`."""
        if self.module is None:
            return VARIANTS[self.variant]
        registered = (VARIANTS.get(self.variant, Deliberator), *VARIANTS.values())
        fitting = (kind for kind in registered if issubclass(kind, Wrapper) and kind.__name__ == self.module)
        return self._kind or next(fitting, Wrapper)

    def with_kind(self, kind: type[Deliberator]) -> Self:
        state = self.but()
        state._kind = kind
        return state

    def build(self) -> Deliberator:
        module = self._new_module()
        self.apply_to(module)
        return module

    def _new_module(self) -> Deliberator:
        specs: dict[str, Any] = {name: self.stages[name].signature for name in self.kind.stages}
        return self.kind(specs, policy=self.policy, language=self.language, max_steps=self.max_steps)

    def apply_to(self, module: Deliberator) -> None:
        module.change_calls(policy=self.policy, language=self.language, **self._logprobs("final"))
        if module.gate:
            gate = getattr(module, module.gate)
            gate.settings = replace(gate.settings, **self._logprobs("gate"))
        for name, predictor in module.named_predictors():
            if name in self.stages:
                self.stages[name].apply_to(predictor)
        module.calibration, module.memory, module.record_fields = self.calibration, self.memory, self.record_fields
        module.records_only = self.records_only
        module.language, module.max_steps = self.language, self.max_steps
        module.built_from, module.prompts_as_built = self, module.prompts()

    def _logprobs(self, tier: str) -> dict[str, bool]:
        """Some servers refuse log probabilities, so a calibrated program asks only where its readout has a use."""
        readout = self.calibration.readouts.get(tier) if self.calibration else None
        needed = bool(readout and "token_logit" in readout.weights)
        return {"logprobs": needed or readout is None, "needs_logprobs": needed}

    def updated_from(self, module: dspy.Module) -> Self:
        """The state of a module that was built from this one, and has perhaps been tuned since."""
        found = {name: StageState.of(one, self.stages.get(name)) for name, one in module.named_predictors()}
        cascade = getattr(module, "calibration", self.calibration)
        changed = self.stale or any(found.get(name, stage) != stage for name, stage in self.stages.items())
        stale = bool(changed and cascade and cascade.needs_model)
        return self.but(stages=self.stages | found, calibration=cascade, stale=stale)

    def mismatch(self) -> str | None:
        """Why its code's plain predictors are not the ones that it stores, if they are not."""
        theirs = dict(self._new_module().named_predictors())
        ours = {name: stage.signature for name, stage in self.stages.items() if stage.own}
        if ours.keys() - theirs.keys() or (self.module and theirs.keys() - ours.keys()):
            stored, found = (", ".join(names) or "none" for names in (self.stages, theirs))
            return f"the file has the predictors {stored}, and the code has {found}"
        for name, signature in ours.items():
            if OwnSignature.of(theirs[name].signature).types != signature.types:
                return f"the predictor {name} has other fields or types"
        return None

    def replaced_by(self, document: Any) -> Self:
        """Another stored state for the same code."""
        other = self.model_validate(document)
        other = other.with_kind(self.kind) if self.module else other
        if other.kind is not self.kind or other.mismatch():
            raise ValueError(f"That state was saved from {other.variant}, and does not fit this {self.variant}.")
        return other

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
