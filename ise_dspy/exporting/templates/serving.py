"""Ask your LM as the program's own model was asked when it was compiled. Neither your LM nor DSPy is changed."""

import warnings
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Any

import dspy
from dspy.lm15 import DataPart, Message, Request, Response
from dspy.utils.exceptions import LMError, LMServerError, LMUnsupportedFeatureError

from .faults import FINISH_REASONS, Fault, Kind, fault_in, is_blank, kind_of, lacks_logprobs
from .negotiation import Negotiator, named_in, response_format
from .stages.adapter import CallSettings
from .stages.signature import Frozen

NO_LOGPROBS = (
    "This deliberator's readout needs log probabilities, and {} gave none, so there is no verdict. Use a server that "
    "gives them, or recompile on this one with `ise compile PROGRAM --optimiser none` and export that."
)


class Serving(Frozen):
    """The model that a stage was compiled for, and how it was asked."""

    name: str | None
    sampling: dict[str, int | float]
    logprobs: bool
    rejected_keywords: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class ServedSettings(CallSettings):
    serving: Serving
    negotiators: dict[tuple[str, str | None], Negotiator] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "logprobs", self.logprobs and self.serving.logprobs)

    def lm(self, given: dspy.BaseLM) -> "_Served":
        if (name := self.serving.name) and not given.model.endswith(name):
            warnings.warn(f"This deliberator's threshold was fitted to {name}, not {given.model}.", stacklevel=1)
        negotiator = self.negotiators.setdefault((given.model, given.kwargs.get("api_base")), Negotiator(given.model))
        return _Served(given, self.serving, negotiator)


class _Served:
    """Wraps the user's LM for one call."""

    takes_call_options = True

    def __init__(self, lm: dspy.BaseLM, serving: Serving, negotiator: Negotiator) -> None:
        self.lm, self.serving, self.negotiator = lm, serving, negotiator

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lm, name)

    def __call__(self, request: Request, *, needs_logprobs: bool = False, refresh: bool = False) -> Response:
        self.needed = {"logprobs"} if needs_logprobs else set()
        unset = {name: value for name, value in self.serving.sampling.items() if getattr(request.config, name) is None}
        request = replace(request, config=replace(request.config, **unset))
        try:
            return self.negotiator.ask(request, self._shape, self._send, self.needed)
        except Fault as fault:
            if fault.kind in FINISH_REASONS:
                return fault.as_response(self.lm.model)
            error = fault.__cause__ or LMServerError(fault.said, model=self.lm.model)
        if "/responses" in str(error):
            error.add_note('For a chat-completions server, give dspy.LM model_type="chat".')
        if self.needed and named_in(str(error), self.needed):
            error.add_note(NO_LOGPROBS.format(self.lm.model))
        raise error

    def _shape(self, request: Request, without: Set[str]) -> tuple[Request, list[str]]:
        form = response_format(request.config.response_format, without, self.serving.rejected_keywords)
        config = replace(request.config, response_format=form, **dict.fromkeys(without & {"seed", "logprobs"}))
        sent = {
            "seed": config.seed is not None,
            "schema": form and "schema" in form,
            "json": form and "schema" not in form,
            "logprobs": config.logprobs is not None,
        }
        return replace(request, config=config), [name for name in sent if sent[name]]

    def _send(self, request: Request, **options: Any) -> Response:
        try:
            response = _as_written(self.lm(request, **options))
        except LMError as error:
            status = 400 if isinstance(error, LMUnsupportedFeatureError) else error.status or 0
            said = error.message.partition("\n\n")[0]  # DSPy adds advice of its own after a blank line.
            raise Fault(kind_of(status, f"{error.provider_code} {said}"), said) from error
        fault = fault_in(200, response.provider_data or {})
        if fault and fault.kind is not Kind.TRANSIENT:
            raise fault
        unscored = self.needed and lacks_logprobs(response)
        if not (fault or unscored or is_blank(response)):
            return response
        if not options:  # DSPy takes these for replies: it does not retry them, and its cache keeps them.
            return self._send(request, cache=False)
        if unscored and not fault:
            raise LMServerError(NO_LOGPROBS.format(self.lm.model), model=self.lm.model)
        raise fault or Fault(Kind.TRANSIENT, "its reply was empty")


def _as_written(response: Response) -> Response:
    """DSPy parses a JSON reply and writes it anew, so a repeated `decision` would win by coming last."""
    choices = (response.provider_data or {}).get("choices")
    if choices and any(isinstance(part, DataPart) for part in response.message.parts):
        text = choices[0]["message"]["content"]
        return replace(response, message=Message.assistant(text)) if isinstance(text, str) else response
    return response
