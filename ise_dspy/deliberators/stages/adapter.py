"""The DSPy adapter of every stage: ask for JSON by schema, read it strictly, and allow one repair."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.clients.call_result import response_text
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Response
from dspy.signatures import SignatureMeta
from dspy.utils.exceptions import AdapterParseError

from .phrases import PHRASES, Language
from .prompt import block, blocks, is_shown, one_line, system_message
from .reply import UnusableError, read_reply
from .schema import question_keys, reply_schema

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
    """Serves one call, and keeps its responses. The policy lives here, where no optimiser can rewrite it."""

    def __init__(
        self,
        policy: str = "",
        language: Language = "en",
        *,
        logprobs: bool = True,
        needs_logprobs: bool = False,
        partial_demos: bool = False,
    ) -> None:
        super().__init__()
        self.policy = policy
        self.language = language
        self.logprobs, self.needs_logprobs = logprobs, needs_logprobs
        self.partial_demos = partial_demos
        self.responses: list[Response] = []

    def format(
        self, signature: SignatureMeta, demos: Sequence[Any], inputs: Mapping[str, Any], note: str = ""
    ) -> Prompt:
        messages = []
        for demo in demos:
            if is_shown(demo, signature, partial=self.partial_demos):
                said = {name: demo[name] for name in signature.output_fields if name in demo}
                messages.append(Message.user(blocks(signature.input_fields, demo)))
                messages.append(Message.assistant(one_line(said)))
        parts = [blocks(signature.input_fields, inputs), self._hint(), note]
        messages.append(Message.user("\n".join(filter(None, parts))))
        return Prompt(system=system_message(signature, self.policy, self.language), messages=tuple(messages))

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
        options = {"needs_logprobs": self.needs_logprobs, "refresh": refresh}
        options = options if getattr(lm, "takes_call_options", False) else {}
        note = ""
        for repairing in (False, True):
            request = build_request(lm, self.format(signature, demos, inputs, note), lm_kwargs)
            schema = reply_schema(signature, question_keys(inputs), narrow=repairing, label=dspy.settings.get("hint"))
            config = replace(
                request.config,
                response_format={"type": "json_schema", "name": "reply", "schema": schema, "strict": True},
                logprobs=TOP_LOGPROBS if self.logprobs and "decision" in signature.output_fields else None,
            )
            response = lm(replace(request, config=config), **options)
            self.responses.append(response)
            text = response_text(response) or ""
            if response.finish_reason == "content_filter":  # A repair would meet the same filter.
                said = (response.provider_data or {}).get("fault")
                raise BadReply(signature, text, f"{FILTERED} ({said})" if said else FILTERED)
            try:
                # A reply cut at `"probability": 0.` must not count.
                if unfinished := {"length": CUT_OFF, "error": OFF_SCHEMA}.get(response.finish_reason):
                    raise UnusableError(unfinished)
                return read_reply(text, signature, inputs)
            except UnusableError as error:
                problem = str(error)
                note = PHRASES[self.language].repair.format(problem=problem)
        raise BadReply(signature, text, problem)

    def _hint(self) -> str:
        """`dspy.context(hint=label)` steers a bootstrap. The hint is no input, so it never reaches a demo."""
        label = dspy.settings.get("hint")
        return block("hint", PHRASES[self.language].hint.format(label=label)) if label else ""
