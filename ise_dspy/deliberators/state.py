"""Everything that decides what a deliberator sends and answers, as plain data from which it can be built again."""

from typing import Annotated, Any, Self

import dspy
from pydantic import Field, JsonValue, model_validator

from .cascade import Cascade
from .cognitive_tools import DEFAULT_MAX_STEPS
from .deliberator import Deliberator
from .phrases import Language
from .recall import Memory
from .signature import Frozen, SignatureSpec
from .speech import Label
from .variants import VARIANTS

MaxSteps = Annotated[int, Field(ge=0, le=50)]


class Origin(Frozen):
    """The training row that a demo came from."""

    id: str
    fingerprint: str
    label: Label


class Demo(Frozen):
    origin: Origin
    fields: dict[str, JsonValue]

    def example(self) -> dspy.Example:
        # MIPROv2 shows its proposer only the demos that are marked `augmented`.
        return dspy.Example(**self.fields, origin=self.origin, augmented=True)


class StageState(Frozen):
    signature: SignatureSpec
    demos: tuple[Demo, ...] = ()

    @model_validator(mode="after")
    def _demos_are_complete(self) -> Self:
        names = {*self.signature.inputs, *self.signature.outputs}
        if any(demo.fields.keys() != names for demo in self.demos):
            raise ValueError("a demo must have exactly its signature's fields")
        return self


class State(Frozen):
    variant: str
    revision: int
    language: Language = "en"
    policy: str = ""
    record_fields: tuple[str, ...] = ()
    max_steps: MaxSteps = DEFAULT_MAX_STEPS
    stages: dict[str, StageState]
    memory: Memory = Memory()
    calibration: Cascade | None = None

    @model_validator(mode="after")
    def _fits_its_variant(self) -> Self:
        variant = VARIANTS.get(self.variant)
        if variant is None:
            raise ValueError(f"unknown variant {self.variant[:60]!r}; one of your own must be registered first")
        if self.revision != variant.revision:
            raise ValueError(f"it needs revision {self.revision} of {self.variant}, and this is {variant.revision}")
        if self.stages.keys() != variant.stages.keys():
            raise ValueError(f"{self.variant} has the stages {', '.join(variant.stages)}")
        if cascade := self.calibration:
            exits = {"gate", "final"} if variant.gate else {"final"}
            blends = cascade.screen.blends if cascade.screen else cascade.readouts
            whole = cascade.readouts.keys() == blends.keys() == exits and bool(cascade.band) == bool(variant.gate)
            if cascade.needs_model and not whole:
                raise ValueError(f"its readouts and band are not those of {self.variant}")
        return self

    def build(self) -> Deliberator:
        specs = {name: stage.signature for name, stage in self.stages.items()}
        module = VARIANTS[self.variant](specs, policy=self.policy, language=self.language, max_steps=self.max_steps)
        for name, stage in self.stages.items():
            predictor = getattr(module, name)
            predictor.demos = [demo.example() for demo in stage.demos]
            if self.calibration and self.calibration.needs_model:
                # Some servers refuse log probabilities, so ask only where the readout has a use.
                readout = self.calibration.readouts["gate" if name == module.gate else "final"]
                predictor.logprobs = predictor.needs_logprobs = "token_logit" in readout.weights
        module.calibration, module.memory, module.record_fields = self.calibration, self.memory, self.record_fields
        if self.calibration and self.calibration.band:
            module.band = self.calibration.band
        return module

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
