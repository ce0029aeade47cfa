"""Run a plain `dspy.Predict` as a stage: with the policy, a strict reading, one repair and a place in the log."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from .adapter import BadReply
from .native import NativeAdapter, is_native
from .settings import CallSettings
from .stage import Call, adapter_for, open_logs

UNNAMED = "predict"  # A predictor that is made, or copied, during a decision.


@dataclass(eq=False)
class PlainAdapter(dspy.Adapter):
    """Serves one decision. As DSPy's adapter, it meets every predictor, wherever the user's code keeps or makes it.

    Its fields have defaults because `dspy.Refine` subclasses the adapter in use, and makes one with no arguments.
    """

    module: dspy.Module | None = None
    settings: CallSettings = field(default_factory=CallSettings)
    logs: Sequence[list[Call]] = field(default_factory=open_logs)

    def __post_init__(self) -> None:
        super().__init__()

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: dspy.SignatureMeta,
        demos: Sequence[Any],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        settings, asked = self.settings, as_asked(signature)
        adapter = NativeAdapter(settings) if is_native(asked) else adapter_for(lm)(settings, partial_demos=True)
        given = {name: inputs[name] for name in signature.input_fields if name in inputs}
        call = Call(self._caller(), given, adapter.responses, hinted=bool(settings.hint))
        for log in self.logs:
            log.append(call)
        try:
            outputs, *_ = adapter(settings.lm(lm), lm_kwargs, asked, demos, inputs)
        except BadReply as error:
            error.signature = signature  # GEPA finds the predictor by it.
            raise
        call.outputs = dspy.Prediction(**outputs)
        return [
            outputs | {name: dspy.Reasoning(content=outputs[name]) for name in _reasonings(signature.output_fields)}
        ]

    def _caller(self) -> str:
        caller, predictors = dspy.settings.caller_modules[-1], self.module.named_predictors() if self.module else ()
        return next((name for name, predictor in predictors if predictor is caller), UNNAMED)


@functools.lru_cache(maxsize=256)
def as_asked(signature: dspy.SignatureMeta) -> dspy.SignatureMeta:
    """A chain of thought is asked for as text."""
    for name in _reasonings(signature.output_fields):
        signature = signature.with_updated_fields(name, type_=str)
    return signature


def _reasonings(fields: Mapping[str, Any]) -> list[str]:
    return [name for name, field in fields.items() if field.annotation is dspy.Reasoning]
