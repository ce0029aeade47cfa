"""Anyone's `dspy.Module` as a variant."""

import inspect
import re
from collections.abc import Sequence
from typing import Any, ClassVar

import dspy

from .deliberator import Deliberator


class Wrapper(Deliberator):
    """Runs a copy of `prototype`. This class has none, and stands for a stored module whose code was not given."""

    stages = {}
    prototype: ClassVar[dspy.Module | None] = None
    inputs: ClassVar[tuple[str, ...]] = ("scenario",)

    def __init__(self, *specs: Any, **settings: Any) -> None:
        super().__init__(*specs, **settings)
        self.wrapped = self.prototype and self.prototype.deepcopy()

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Under the module's own names, so that each of the two can load what the other saves."""
        return self.wrapped.named_parameters() if self.wrapped else []

    def deliberate(self, scenario: str) -> dspy.Prediction:
        assert self.wrapped is not None
        several = len(self.inputs) > 1
        inputs = _fields_in(scenario, self.inputs, self.record_fields) if several else {self.inputs[0]: scenario}
        trace = dspy.settings.trace
        with dspy.context(trace=[] if trace is None else trace):  # BestOfN and Refine need one.
            return self.wrapped(**inputs)


def wrapping(module: dspy.Module) -> type[Wrapper]:
    """The user's object is never run or changed."""
    prototype = module.deepcopy()
    for _, part in prototype.named_sub_modules():
        part._compiled = False  # DSPy would neither tune nor save what lies inside.
    prototype.set_lm(None)  # The program's model serves every call, so that the caps and the cache see them all.
    calls = len(prototype.predictors()) or 1
    members = {
        "prototype": prototype,
        "inputs": inputs_of(prototype),
        "calls": (calls, calls),
        "__doc__": module.__doc__,
    }
    return type(type(module).__name__, (Wrapper,), members)


def inputs_of(module: dspy.Module) -> tuple[str, ...]:
    """What `forward` needs. For `**kwargs`, these are the inputs of its signature or its first predictor."""
    _, *parameters = inspect.signature(type(module).forward).parameters.values()
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    if named or not (predictors := module.predictors()):
        needed = [one.name for one in named if one.default is one.empty or one.name == "scenario"]
        return tuple(needed or [one.name for one in named[:1]] or ["scenario"])
    fields = getattr(module, "signature", predictors[0].signature).input_fields
    return tuple(name for name, field in fields.items() if field.is_required()) or tuple(fields)[:1]


class NotARecordError(ValueError):
    """A module of several inputs was given a scenario that has none of them."""


def _fields_in(scenario: str, inputs: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """A record's text, split up again. A field starts at the first line that opens with its name."""
    starts = {name: re.search(rf"(?im)^{re.escape(name)}: ", scenario) for name in (*inputs, *others)}
    if not any(starts[name] for name in inputs):
        raise NotARecordError(f"This module takes {', '.join(inputs)}, so a scenario must be a record of those fields.")
    places = [found.start() for found in starts.values() if found]
    values = dict.fromkeys(inputs, "")
    for name in inputs:
        if found := starts[name]:
            end = min((place for place in places if place > found.start()), default=None)
            values[name] = scenario[found.end() : end].strip()
    return values
