"""Tools, histories and media, which only DSPy's own adapter can render."""

from collections.abc import Sequence
from typing import Any, get_args

import dspy
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import AdapterParseError

from .adapter import BadReply
from .settings import CallSettings


def is_native(signature: dspy.SignatureMeta) -> bool:
    return any(_holds_a_dspy_type(field.annotation) for field in signature.fields.values())


def _holds_a_dspy_type(kind: Any) -> bool:
    if any(map(_holds_a_dspy_type, get_args(kind))):
        return True
    return isinstance(kind, type) and issubclass(kind, dspy.Type | dspy.History) and kind is not dspy.Reasoning


class NativeAdapter:
    """Serves one call in DSPy's JSON format, with the policy, and keeps its responses. There is no repair."""

    def __init__(self, settings: CallSettings) -> None:
        self.policy = f"\n\n{settings.policy_text}" if settings.policy else ""
        self.responses: list[Response] = []

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: Any, demos: Sequence[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        ruled = signature.with_instructions(signature.instructions + self.policy)
        adapter = dspy.JSONAdapter(use_native_function_calling=False)
        try:
            return adapter(_Recorded(lm, self.responses), lm_kwargs, ruled, demos, inputs)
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
