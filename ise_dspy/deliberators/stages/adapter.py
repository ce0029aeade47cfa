"""The DSPy adapter of every stage: ask for JSON by schema, read it strictly, and allow one repair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.clients.call_result import response_text
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response
from dspy.signatures import SignatureMeta
from dspy.utils.exceptions import AdapterParseError

from .phrases import PHRASES, Language
from .prompt import block, blocks, demo_messages, system_message
from .reply import UnusableError, read_reply
from .schema import question_keys, reply_schema
from .speech import Label

Demos = Sequence[Mapping[str, Any]]
Values = dict[str, Any]

TOP_LOGPROBS = 5
CUT_OFF = "it was cut off at the token limit"
OFF_SCHEMA = "the server rejected it for not following the schema"
FILTERED = "the provider's content filter stopped it, or the model refused"


@dataclass(frozen=True)
class CallSettings:
    """The policy lives here, where no optimiser can rewrite it."""

    policy: str = ""
    language: Language = "en"
    logprobs: bool = True
    needs_logprobs: bool = False  # Whether a readout weighs them, so that a reply without them is no use.
    hint: Label | None = None  # The decision that a bootstrap steers to. It is not an input, so no demo shows it.

    def lm(self, given: dspy.BaseLM) -> Any:
        """What to call for the LM that DSPy chose. An export puts its own handling of faults in between."""
        return given

    @property
    def policy_text(self) -> str:
        return f"{PHRASES[self.language].policy}\n{block('policy', self.policy)}" if self.policy else ""

    @property
    def hint_text(self) -> str:
        return block("hint", PHRASES[self.language].hint.format(label=self.hint)) if self.hint else ""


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
        self._refresh = False

    def format(self, signature: SignatureMeta, demos: Demos, inputs: Values, note: str = "") -> Prompt:
        parts = [blocks(signature.input_fields, inputs), self.settings.hint_text, note]
        last = Message.user("\n".join(filter(None, parts)))
        return Prompt(
            system=system_message(signature, self.settings.policy, self.settings.language),
            messages=(*demo_messages(signature, demos, partial=self.partial_demos), last),
        )

    def __call__(self, lm: Any, config: Values, signature: SignatureMeta, demos: Demos, inputs: Values) -> list[Values]:
        try:
            return [self._ask(lm, config, signature, demos, inputs)]
        except BadReply:
            if not any((response.provider_data or {}).get("from_earlier_run") for response in self.responses):
                raise
        # A bad reply that came from an earlier run's cache says nothing of the model today.
        self.responses.clear()
        self._refresh = True
        return [self._ask(lm, config, signature, demos, inputs)]

    def _ask(self, lm: Any, config: Values, signature: SignatureMeta, demos: Demos, inputs: Values) -> Values:
        note, logprobs = "", TOP_LOGPROBS if self.settings.logprobs and "decision" in signature.output_fields else None
        for repairing in (False, True):
            request = build_request(lm, self.format(signature, demos, inputs, note), config)
            schema = reply_schema(signature, question_keys(inputs), narrow=repairing, label=self.settings.hint)
            form = {"type": "json_schema", "name": "reply", "schema": schema, "strict": True}
            request = replace(request, config=replace(request.config, response_format=form, logprobs=logprobs))
            response = self._send(lm, request, signature)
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

    def _send(self, lm: Any, request: Request, signature: SignatureMeta) -> Response:
        decides = "decision" in signature.output_fields
        options = {"needs_logprobs": self.settings.needs_logprobs and decides, "refresh": self._refresh}
        response = lm(request, **options) if getattr(lm, "takes_call_options", False) else lm(request)
        self.responses.append(response)
        if response.finish_reason == "content_filter":  # A repair would meet the same filter.
            said = (response.provider_data or {}).get("fault")
            raise BadReply(signature, response_text(response) or "", f"{FILTERED} ({said})" if said else FILTERED)
        return response
