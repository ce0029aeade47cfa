"""A decision model behind HTTP. It answers yes/no questions with probabilities, and generates no text."""

from dataclasses import replace
from functools import partial
from typing import Any

from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError
from ise_dspy.models.backends import Send
from ise_dspy.models.server import Server
from ise_dspy.models.vendored import HttpResponse


class DecisionServer(Server):
    """It speaks TypeSafe's `POST /v1/systemone`, which has no optional feature and no token limit to negotiate."""

    def _negotiate(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        if "questions" not in (request.config.extensions or {}):
            raise InputError(f"{self.model} only answers yes/no questions, and this needs a model that writes text.")
        return send(partial(self._post, self._wire.dialect(), replace(request, model=self.profile.name), 0))

    def _read(self, dialect: Any, request: Request, answer: HttpResponse, body: Any) -> Response:
        return replace(dialect.parse_response(request, answer), id=None, provider_data=None, adaptations=())
