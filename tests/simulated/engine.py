"""A simulated model with no server, for runs of thousands of calls."""

import json
from collections.abc import Callable

import dspy
from dspy.clients.lm15_boundary import request_kwargs
from dspy.lm15 import Message, Request, Response, TokenLogprob, TopLogprob, Usage

from ise_dspy.models.logprobs import thinned
from tests.simulated.server import Reply


class Simulated:
    """A simulated model as a DSPy engine. A request that it has answered before is free, as under any cache."""

    supports_response_schema = True
    supported_params = frozenset({"response_format"})

    def __init__(self, model: Callable[[dict], Reply]) -> None:
        self._model = model
        self._answered: dict[str, Response] = {}

    @property
    def calls(self) -> int:
        return len(self._answered)

    def complete(self, request: Request) -> Response:
        body = request_kwargs(request, "chat")
        key = json.dumps(body, sort_keys=True)
        if key not in self._answered:
            reply = self._model(body)
            tokens = [
                TokenLogprob(
                    one["token"], one["logprob"], top=[TopLogprob(**top) for top in one.get("top_logprobs", ())]
                )
                for one in thinned(reply.logprobs or [])
            ]
            usage = Usage(input_tokens=len(key) // 4, output_tokens=len(reply.text) // 4)
            message = Message.assistant(reply.text)
            self._answered[key] = Response(None, request.model, message, "stop", usage, tuple(tokens) or None)
        return self._answered[key]


def in_process(model: Callable[[dict], Reply]) -> dict:
    """The options that run a compile on it. One thread, since the model is pure Python and more would only contend."""
    return {"model": dspy.LM("simulated", engine=Simulated(model)), "threads": 1}
