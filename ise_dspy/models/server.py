"""A model behind HTTP."""

import re
import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError
from ise_dspy.models.backends import Backend, Send
from ise_dspy.models.client import HttpClient
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.faults import Fault, Kind, fault_in
from ise_dspy.models.features import LOCAL_REPLY_TOKENS, Profile
from ise_dspy.models.negotiation import ModelWarning, Negotiator
from ise_dspy.models.replies import GARBLED, answer_only, body_of, check_read_whole, parse, unless_blank, usage_in
from ise_dspy.models.vendored import HttpResponse

SMALLEST_CONTEXT = 1024
_STATED_LIMIT = re.compile(
    r"(?:context length is|max_model_len(?:=max_total_tokens)?=|supports at most|max_tokens should be \[1,) ?(\d+)"
)
_negotiators: dict[Hashable, Negotiator] = {}  # By server, for the life of the process.


class _LowerLimit(Exception):
    """The server refused the token limit. The argument is a lower one to try."""


class Server(Backend):
    def __init__(self, model: str, profile: Profile, endpoint: Endpoint, *, timeout: float) -> None:
        self.model, self.profile, self.endpoint, self.key_source = model, profile, endpoint, endpoint.key_source
        self._client = HttpClient(model, profile.provider.route, profile.name, endpoint, timeout=timeout)
        self._answered: set[tuple[bool, ...]] = set()
        self._max_tokens: int | None = None  # The highest token limit that the server has said it takes.

    @cached_property
    def identity(self) -> Any:
        profile = self.profile
        return profile.provider.name, self._client.address, profile.name, "thinking" if profile.thinking else ""

    def has_answered(self, request: Request) -> bool:
        return _kind(request) in self._answered

    def check(self, request: Request, response: Response) -> None:
        if self.profile.provider.name == "ollama":
            check_read_whole(self.model, request, response)

    def complete(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        response = self._negotiate(request, send, needs_logprobs)
        self._answered.add(_kind(request))
        return response

    def _negotiate(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        """Ask with as many of the request's features, and as high a token limit, as the server takes."""
        dialect = self._client.dialect()
        negotiator = _negotiators.get(self.identity) or _negotiators.setdefault(self.identity, Negotiator(self.model))
        needed = {name for name, need in (("thinking", self.profile.thinking), ("logprobs", needs_logprobs)) if need}
        limit = request.config.max_tokens or self.profile.max_tokens
        limit = min(limit, self._max_tokens or limit)

        def post(shaped: Request) -> Response:
            return send(partial(self._post, dialect, shaped, limit))

        while True:
            if limit != request.config.max_tokens:
                request = replace(request, config=replace(request.config, max_tokens=limit))
            try:
                return negotiator.ask(request, self.profile.shape, post, needed)
            except _LowerLimit as lower:
                (limit,) = lower.args

    def _post(self, dialect: Any, request: Request, limit: int) -> Response:
        """Exactly one request. Whatever is not a reply is raised."""
        stream = bool((request.config.extensions or {}).get("stream"))
        answer = self._client.exchange(dialect, request, stream=stream)
        body = body_of(answer)
        fault = fault_in(answer.status, body, self.profile.provider.name, self.endpoint.quote)
        if fault and fault.kind is Kind.CUT_OFF:  # Free text is still of use. `Model` discards cut-off JSON.
            with suppress(*GARBLED):
                return answer_only(replace(parse(dialect, request, body), finish_reason="length"), request)
        if fault:
            if answer.status < 300:
                raise fault.billed(usage_in(dialect, request, body))
            fault.retry_after = fault.retry_after or dialect._http_error(answer).retry_after
            self._lower_the_limit(fault, limit)
            raise fault.billed() if answer.status in (408, 504) else fault
        with suppress(*GARBLED):
            if any(map(body.get, ("choices", "candidates", "stop_reason", "output", "answers"))):
                return self._read(dialect, request, answer, body)
        if not self._answered and answer.body.lstrip().startswith(b"<"):
            raise InputError(f"{self.endpoint.address} is a web page, not a model's API. Check --api-base.")
        said = self.endpoint.quote(answer.text())
        raise Fault(Kind.TRANSIENT, f"its answer is not a model's reply ({said})").billed()

    def _read(self, dialect: Any, request: Request, answer: HttpResponse, body: Any) -> Response:
        return answer_only(unless_blank(parse(dialect, request, body)), request)

    def _lower_the_limit(self, fault: Fault, limit: int) -> None:
        """A server may refuse a token limit that it cannot give, though the reply itself would fit."""
        too_long = fault.kind is Kind.TOO_LONG
        stated = _STATED_LIMIT.search(fault.said) if too_long or fault.kind is Kind.REFUSED else None
        if stated and not self._answered and SMALLEST_CONTEXT <= int(stated[1]) <= limit:
            most = int(stated[1]) // 2 if too_long else int(stated[1])  # A context holds the prompt too.
            if most < limit:  # It would not do for any prompt, so it is lowered for every request.
                self._max_tokens = most
                message = f"{self.model} has no room for replies of {limit:,} tokens, so they are limited to {most:,}."
                warnings.warn(f"{message} --max-tokens sets another limit.", ModelWarning, stacklevel=1)
                raise _LowerLimit(most)
        # A server that counts the limit against its context quotes it. Half may leave room for this one prompt.
        if too_long and limit // 2 >= LOCAL_REPLY_TOKENS and re.search(rf"\b{limit}\b(?! tokens[.,])", fault.said):
            raise _LowerLimit(limit // 2)


class DecisionServer(Server):
    """A decision model, which answers yes/no questions with probabilities and generates no text.

    It speaks TypeSafe's `POST /v1/systemone`, which has no optional feature and no token limit to negotiate.
    """

    def _negotiate(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        if "questions" not in (request.config.extensions or {}):
            raise InputError(f"{self.model} only answers yes/no questions, and this needs a model that writes text.")
        return send(partial(self._post, self._client.dialect(), replace(request, model=self.profile.name), 0))

    def _read(self, dialect: Any, request: Request, answer: HttpResponse, body: Any) -> Response:
        return replace(dialect.parse_response(request, answer), id=None, provider_data=None, adaptations=())


def _kind(request: Request) -> tuple[bool, ...]:
    """Which optional features a request has. The first of each kind may be refused, so it is sent alone."""
    config = request.config
    return config.response_format is None, config.logprobs is None, config.seed is None
