"""A model behind HTTP."""

import json
import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dspy import lm15
from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError
from ise_dspy.models.backends import Send
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.faults import Fault, Kind, fault_in
from ise_dspy.models.features import Profile
from ise_dspy.models.replies import answer_only, check_read_whole, parse, unless_blank, usage_in
from ise_dspy.models.streams import gathered
from ise_dspy.models.token_limits import crowds_out_the_prompt, stated_ceiling
from ise_dspy.models.tolerance import ModelWarning, Tolerance
from ise_dspy.models.vendored import HttpResponse
from ise_dspy.models.wire import Wire

_GARBLED = (lm15.LM15Error, ValueError, TypeError, KeyError, AttributeError, RecursionError)
_tolerances: dict[Hashable, Tolerance] = {}  # By server, for the life of the process.


class Server:
    revision = None

    def __init__(self, model: str, profile: Profile, endpoint: Endpoint, *, timeout: float) -> None:
        self.model, self.profile, self.endpoint = model, profile, endpoint
        self._wire = Wire(model, profile.provider.route, profile.name, endpoint, timeout=timeout)
        self._answered: set[tuple[bool, ...]] = set()
        self._ceiling: int | None = None

    @property
    def identity(self) -> Any:
        profile = self.profile
        return profile.provider.name, self._wire.address, profile.name, "thinking" if profile.thinking else ""

    @property
    def key_source(self) -> str | None:
        return self.endpoint.key_source

    def has_answered(self, request: Request) -> bool:
        return _kind(request) in self._answered

    def check(self, request: Request, response: Response) -> None:
        if self.profile.provider.name == "ollama":
            check_read_whole(self.model, request, response)

    def complete(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        response = self._negotiate(request, send, needs_logprobs=needs_logprobs)
        self._answered.add(_kind(request))
        return response

    def _negotiate(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        """Ask with as many of the request's features, and as high a token limit, as the server takes."""
        post = partial(self._post, self._wire.dialect())
        tolerance = _tolerances.get(self.identity) or _tolerances.setdefault(self.identity, Tolerance(self.model))
        needed = {name for name, need in (("thinking", self.profile.thinking), ("logprobs", needs_logprobs)) if need}
        limit = request.config.max_tokens or self.profile.max_tokens

        def within(limit: int) -> Response:
            asked = request
            if limit != request.config.max_tokens:
                asked = replace(request, config=replace(request.config, max_tokens=limit))
            shape = partial(self.profile.shape, asked)
            return tolerance.ask(asked, shape, lambda shaped: send(partial(post, shaped, limit)), needed)

        limit = min(limit, self._ceiling or limit)
        while True:
            try:
                return within(limit)
            except _LowerLimit as smaller:
                limit = smaller.limit

    def _post(self, dialect: Any, request: Request, limit: int) -> Response:
        """Exactly one request. Whatever is not a reply is raised."""
        stream = bool((request.config.extensions or {}).get("stream"))
        answer = self._wire.exchange(dialect, request, stream=stream)
        body = _body_of(answer)
        fault = fault_in(answer.status, body, self.profile.provider.name, self.endpoint.quote)
        if fault and fault.kind is Kind.CUT_OFF:  # Free text is of use even so, and `Model` withholds half a JSON.
            with suppress(*_GARBLED):
                return answer_only(replace(parse(dialect, request, body), finish_reason="length"), request)
        if fault:
            if answer.status < 300:
                raise fault.billed(usage_in(dialect, request, body))
            fault.wait = fault.wait or dialect._http_error(answer).retry_after
            self._lower_the_limit(fault, limit)
            raise fault.billed() if answer.status in (408, 504) else fault
        with suppress(*_GARBLED):
            if any(map(body.get, ("choices", "candidates", "stop_reason", "output", "answers"))):
                return self._read(dialect, request, answer, body)
        if not self._answered and answer.body.lstrip().startswith(b"<"):
            raise InputError(f"{self.endpoint.address} is a web page, not a model's API. Check --api-base.")
        raise Fault(Kind.PASSING, f"its answer is not a model's reply ({self.endpoint.quote(answer.text())})").billed()

    def _read(self, dialect: Any, request: Request, answer: HttpResponse, body: Any) -> Response:
        return answer_only(unless_blank(parse(dialect, request, body)), request)

    def _lower_the_limit(self, fault: Fault, limit: int) -> None:
        if not self._answered and (ceiling := stated_ceiling(fault, limit)):
            self._ceiling = ceiling
            message = f"{self.model} has no room for replies of {limit:,} tokens, so they are limited to {ceiling:,}."
            warnings.warn(f"{message} --max-tokens sets another limit.", ModelWarning, stacklevel=1)
            raise _LowerLimit(ceiling)
        if crowds_out_the_prompt(fault, limit):
            raise _LowerLimit(limit // 2)


class _LowerLimit(Exception):
    def __init__(self, limit: int) -> None:
        self.limit = limit


def _body_of(answer: HttpResponse) -> Any:
    """Its JSON, or else its text."""
    text = answer.text()
    with suppress(*_GARBLED):
        return gathered(text) if text.lstrip().startswith(("data:", "event:", "id:", ":")) else json.loads(text)
    return text.strip() or answer.reason


def _kind(request: Request) -> tuple[bool, ...]:
    config = request.config
    return config.response_format is None, config.logprobs is None, config.seed is None
