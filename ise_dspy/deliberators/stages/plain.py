"""Run a plain `dspy.Predict` as a stage: with the policy, a strict reading, one repair and a place in the log."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import dspy
from dspy.lm15 import Request, Response
from dspy.signatures import SignatureMeta
from dspy.utils.exceptions import AdapterParseError

from .adapter import BadReply, CallSettings, Demos, ReplyAdapter, Values
from .questions import adapter_for
from .stage import Call, log_call, open_logs

UNNAMED = "predict"  # A predictor that is made, or copied, during a decision.


@dataclass(eq=False)
class PlainAdapter(dspy.Adapter):
    """Serves one decision. As DSPy's adapter, it sees every predictor, wherever the user's code keeps or makes it.

    Its fields have defaults because `dspy.Refine` subclasses the adapter in use, and makes one with no arguments.
    """

    module: dspy.Module | None = None
    settings: CallSettings = field(default_factory=CallSettings)
    logs: Sequence[list[Call]] = field(default_factory=open_logs.get)

    def __post_init__(self) -> None:
        super().__init__()

    def __call__(self, lm: Any, lm_kwargs: Values, signature: Any, demos: Demos, inputs: Values) -> list[Values]:
        asked = as_asked(signature)
        native = any(_holds_a_dspy_type(field.annotation) for field in asked.fields.values())
        adapter = (_NativeAdapter if native else adapter_for(lm))(self.settings, partial_demos=True)
        given = {name: inputs[name] for name in signature.input_fields if name in inputs}
        call = log_call(self._caller(), given, adapter, self.logs)
        try:
            outputs, *_ = adapter(self.settings.lm(lm), lm_kwargs, asked, demos, inputs)
        except BadReply as error:
            error.signature = signature  # GEPA finds the predictor by it.
            raise
        call.outputs = dspy.Prediction(**outputs)
        reasonings = {name: dspy.Reasoning(content=outputs[name]) for name in _reasonings(signature.output_fields)}
        return [outputs | reasonings]

    def _caller(self) -> str:
        caller, predictors = dspy.settings.caller_modules[-1], self.module.named_predictors() if self.module else ()
        return next((name for name, predictor in predictors if predictor is caller), UNNAMED)


@functools.lru_cache(maxsize=256)
def as_asked(signature: SignatureMeta) -> SignatureMeta:
    """A chain of thought is asked for as text."""
    for name in _reasonings(signature.output_fields):
        signature = signature.with_updated_fields(name, type_=str)
    return signature


def _reasonings(fields: Mapping[str, Any]) -> list[str]:
    return [name for name, field in fields.items() if field.annotation is dspy.Reasoning]


def _holds_a_dspy_type(kind: Any) -> bool:
    if any(map(_holds_a_dspy_type, get_args(kind))):
        return True
    return isinstance(kind, type) and issubclass(kind, dspy.Type | dspy.History) and kind is not dspy.Reasoning


class _NativeAdapter(ReplyAdapter):
    """Only DSPy's own JSON adapter can render tools, histories and media. This adds the policy, and has no repair."""

    def __call__(self, lm: Any, config: Values, signature: SignatureMeta, demos: Demos, inputs: Values) -> list[Values]:
        instructions = "\n\n".join(filter(None, [signature.instructions, self.settings.policy_text]))
        adapter, recorded = dspy.JSONAdapter(use_native_function_calling=False), _Recorded(lm, self.responses)
        try:
            return adapter(recorded, config, signature.with_instructions(instructions), demos, inputs)
        except AdapterParseError as error:
            raise BadReply(signature, error.lm_response, "it does not have the fields that were asked for") from None


class _Recorded:
    def __init__(self, lm: Any, responses: list[Response]) -> None:
        self.lm, self.responses = lm, responses

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lm, name)

    def __call__(self, request: Request) -> Response:
        self.responses.append(response := self.lm(request))
        return response
