"""The DSPy adapter of every stage: ask for JSON by schema, read it strictly, and allow one repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.clients.call_result import response_text
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response
from dspy.signatures import SignatureMeta
from dspy.utils.exceptions import AdapterParseError

from .phrases import PHRASES
from .prompt import blocks, demo_messages, system_message
from .reply import UnusableError, read_reply
from .schema import question_keys, reply_schema
from .settings import CallSettings

TOP_LOGPROBS = 5
CUT_OFF = "it was cut off at the token limit"
OFF_SCHEMA = "the server rejected it for not following the schema"
FILTERED = "the provider's content filter stopped it, or the model refused"


class BadReply(AdapterParseError):
    """A reply that was still unusable after the repair, or that a filter stopped."""

    def __init__(self, signature: SignatureMeta, text: str, problem: str) -> None:
        super().__init__("ReplyAdapter", signature, text, problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"The model's reply was unusable: {self.problem}."


class ReplyAdapter(dspy.Adapter):
    """Serves one call, and keeps its responses."""

    def __init__(self, settings: CallSettings | None = None, *, partial_demos: bool = False) -> None:
        super().__init__()
        self.settings, self.partial_demos = settings or CallSettings(), partial_demos
        self.responses: list[Response] = []

    def format(
        self, signature: SignatureMeta, demos: Sequence[Any], inputs: Mapping[str, Any], note: str = ""
    ) -> Prompt:
        parts = [blocks(signature.input_fields, inputs), self.settings.hint_text, note]
        last = Message.user("\n".join(filter(None, parts)))
        return Prompt(
            system=system_message(signature, self.settings.policy, self.settings.language),
            messages=(*demo_messages(signature, demos, partial=self.partial_demos), last),
        )

    def parse(self, signature: SignatureMeta, completion: str) -> dict[str, Any]:
        return read_reply(completion, signature, {})

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: SignatureMeta,
        demos: Sequence[Any],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        ask = partial(self._ask, lm, lm_kwargs, signature, demos, inputs)
        try:
            return [ask()]
        except BadReply:
            if not any((response.provider_data or {}).get("from_earlier_run") for response in self.responses):
                raise
        self.responses.clear()
        return [ask(refresh=True)]  # A bad reply that was only replayed says nothing of the model today.

    def _ask(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: SignatureMeta,
        demos: Sequence[Any],
        inputs: dict[str, Any],
        refresh: bool = False,
    ) -> dict[str, Any]:
        note = ""
        for repairing in (False, True):
            request = build_request(lm, self.format(signature, demos, inputs, note), lm_kwargs)
            schema = reply_schema(signature, question_keys(inputs), narrow=repairing, label=self.settings.hint)
            config = replace(
                request.config,
                response_format={"type": "json_schema", "name": "reply", "schema": schema, "strict": True},
                logprobs=TOP_LOGPROBS if self.settings.logprobs and "decision" in signature.output_fields else None,
            )
            response = self._send(lm, replace(request, config=config), signature, refresh)
            text = response_text(response) or ""
            try:
                # A reply cut at `"probability": 0.` must not count.
                if unfinished := {"length": CUT_OFF, "error": OFF_SCHEMA}.get(response.finish_reason):
                    raise UnusableError(unfinished)
                return read_reply(text, signature, inputs)
            except UnusableError as error:
                problem = str(error)
                note = PHRASES[self.settings.language].repair.format(problem=problem)
        raise BadReply(signature, text, problem)

    def _send(self, lm: dspy.BaseLM, request: Request, signature: SignatureMeta, refresh: bool) -> Response:
        decides = "decision" in signature.output_fields
        options = {"needs_logprobs": self.settings.needs_logprobs and decides, "refresh": refresh}
        response = lm(request, **options) if getattr(lm, "takes_call_options", False) else lm(request)
        self.responses.append(response)
        if response.finish_reason == "content_filter":  # A repair would meet the same filter.
            said = (response.provider_data or {}).get("fault")
            raise BadReply(signature, response_text(response) or "", f"{FILTERED} ({said})" if said else FILTERED)
        return response
