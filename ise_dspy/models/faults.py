"""Classify every answer from a server: a reply, one row's fault, a transient fault or a permanent one.

An export holds a copy of this file, so it imports nothing else of ours.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from dspy.lm15 import DataPart, Message, Response, TextPart, Usage


class Kind(Enum):
    # This row's fault. It is counted and named, and the run goes on.
    FILTERED = auto()
    TOO_LONG = auto()
    CUT_OFF = auto()
    OFF_SCHEMA = auto()
    # Retried, and never cached or scored.
    TRANSIENT = auto()
    # Permanent. The run stops, unless asking for less works or other rows do not get the fault.
    REFUSED = auto()
    NO_CREDIT = auto()
    BAD_KEY = auto()
    NO_MODEL = auto()
    NO_PATH = auto()
    RESPONSES_ONLY = auto()
    UNAVAILABLE = auto()
    UNREACHABLE = auto()


# The faults that a stage reads as a reply with no text, and the `finish_reason` that tells it why.
FINISH_REASONS = {Kind.FILTERED: "content_filter", Kind.CUT_OFF: "length", Kind.OFF_SCHEMA: "error"}


@dataclass(eq=False)
class Fault(Exception):
    """An answer that is not a reply. `said` is its cause, in the server's words where it gave any."""

    kind: Kind
    said: str
    status: int = 0
    retry_after: float | None = None
    sent: bool = True
    usage: Usage | None = None  # What may have been billed, if anything. Its counts may be unknown.

    def __str__(self) -> str:
        return self.said

    def billed(self, usage: Usage | None = None) -> "Fault":
        self.usage = usage or Usage()
        return self

    def as_response(self, model: str) -> Response:
        usage = self.usage or Usage(input_tokens=0, output_tokens=0)
        said = {"fault": self.said}
        return Response(None, model, Message.assistant(""), FINISH_REASONS[self.kind], usage, provider_data=said)


_ANY = range(1000)  # 0 stands for an error inside a 200 that gave no status of its own.
_CLIENT = {0, *range(400, 500)} - {429}
_FEATURE = r"(log.?prob|schema|response.?format|json.(object|mode)|thinking|reasoning.effort|\bseed\b|temperature)"
_NOT_OFFERED = r"(unsupported|not (yet )?(support|implemented|allowed))"

# The first rule whose statuses and words both fit decides. Words come first, since servers disagree on statuses.
_RULES: list[tuple[Kind, Any, str]] = [
    (Kind.BAD_KEY, {401, 403}, r"(resource|account|key|organi[sz]ation)\b.{0,30}(blocked|suspended|terminated)"),
    (Kind.TRANSIENT, _ANY, r"content_filter_error"),  # Azure's filter was itself down.
    (
        Kind.FILTERED,
        _ANY,
        r"content.?(filter|policy|management)|ResponsibleAI|invalid_prompt|data.?inspection.?failed|sensitive.?content"
        r"|inappropriate.content|RiskDetection|Content Exists Risk|(prompt|candidate) (was )?blocked"
        r"|PROHIBITED_CONTENT|was flagged|敏感|不安全",
    ),
    (Kind.FILTERED, {0, 400, 403, 422, 451}, r"moderation|flagged|guardrail|safety(?!.?(setting|identifier))|censor"),
    (
        Kind.OFF_SCHEMA,
        _ANY,
        r"json_validate_failed|(tool_use|output_parse)_failed|failed to (generate|validate) json"
        r"|generated json does not match|output became abnormal|json mode couldn.t be met",
    ),
    (Kind.TOO_LONG, _ANY, r"request.too.large"),  # Over a whole minute's allowance, so waiting cannot help.
    (Kind.TOO_LONG, {413}, ""),
    (Kind.NO_CREDIT, {402}, ""),
    (Kind.TRANSIENT, {429}, r"try again in [\d.]+m?s\b"),  # Even a day's allowance may come back by the second.
    (
        Kind.NO_CREDIT,
        _ANY,
        r"insufficient.(quota|balance|credits|funds)|billing.(hard.limit|not.active|error)|credit balance|Arrearage"
        r"|AccountOverdue|SetLimitExceeded|FreeTierOnly|free (allocated|trial) quota|per.?day|key limit exceeded"
        r"|spend(ing)?.(limit|cap)|API usage limits|budget.(has been )?exceeded|余额不足",
    ),
    (
        Kind.TOO_LONG,
        set(_ANY) - {429},
        # llama.cpp's "size has been exceeded" means that its slots together are full, which is transient.
        r"context.(length|window|limit|size(?! has been exceeded))|maximum (model|prompt) length|max_model_len"
        r"|range of input length|exceeds? max message tokens|(prompt|input|string).(is )?too.long|input token count"
        r"|token.limit.exceeded|exceeded model token limit|string_above_max_length|reduce the length"
        r"|input (length|tokens?) exceed|tokens \+ .?max_new_tokens|max_tokens_exceeded",
    ),
    (
        Kind.RESPONSES_ONLY,
        _CLIENT,
        r"only (supported|available).{0,20}responses|use.{0,12}(v1/responses|responses api)|not a chat model"
        r"|chatCompletion operation does not work",
    ),
    (Kind.UNAVAILABLE, _ANY, r"location is not supported|unsupported_country|requires more system memory"),
    # Some servers refuse a feature with the status of a bad key, or of a fault of their own.
    (Kind.REFUSED, {0, 403, 500, 501}, rf"grammar|{_NOT_OFFERED}.*{_FEATURE}|{_FEATURE}.*{_NOT_OFFERED}"),
    (Kind.BAD_KEY, {401, 403}, ""),
    (Kind.BAD_KEY, _ANY, r"(invalid|incorrect).api.?key|api.key.(not valid|invalid|expired)|authentication_error"),
    (Kind.TRANSIENT, {408, 409, 424, 425, 429, 498, 499, *range(500, 600)}, ""),
    (Kind.TRANSIENT, _ANY, r"temporarily unavailable|overloaded|try again later|server is busy|rate.limit"),
    (
        Kind.NO_MODEL,
        _ANY,
        r"(invalid|unknown|unsupported|no such).model\b|model(\b|_).{0,80}(not.found|not exist|decommissioned)"
        r"|model_not_available|ModelNotOpen|not a valid model|DeploymentNotFound|Model\.NotFound|not_found_error",
    ),
    (Kind.NO_PATH, {404, 405, 410, *range(300, 400)}, ""),
    (Kind.TRANSIENT, {0}, ""),
    (Kind.REFUSED, _ANY, ""),
]
# The finish reasons, in any dialect, of a reply that is not whole.
_BAD_ENDINGS = {
    Kind.FILTERED: r"filter|refusal|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail|moderat|^language",
    Kind.CUT_OFF: r"length|max_.*tokens|context_window",
    Kind.OFF_SCHEMA: r"malformed",
    Kind.TRANSIENT: r"error|insufficient|abort|cancel|overload|timeout|^other",
}
# Where an error explains itself. Its other fields may quote the scenario, whose words must decide nothing.
_EXPLANATIONS = {"code", "type", "status", "message", "msg", "reason", "reasons", "error_type", "quotaId", "raw", "loc"}
_NESTED = {"error", "innererror", "inner_error", "metadata", "details", "detail", "violations"}
_ECHO = re.compile(r"""['"](input|flagged_input|failed_generation)\\?['"]:.*""", re.DOTALL)


def kind_of(status: int, words: str, provider: str = "") -> Kind:
    """What an error means, from its HTTP status and its message and codes."""
    if provider == "dashscope" and status == 429:  # Its name for a limit on tokens a minute.
        words = words.replace("insufficient_quota", "")
    return next(kind for kind, statuses, said in _RULES if status in statuses and re.search(said, words, re.IGNORECASE))


def fault_in(status: int, body: Any, provider: str = "", quote: Callable[[str], str] = str) -> Fault | None:
    """`None` for what claims to be a reply. `body` is the answer's JSON, or else its text."""
    body = body[0] if isinstance(body, list) and body else body
    choice = _first(body, "choices") or _first(body, "candidates") or (body if isinstance(body, dict) else {})
    if status < 300:
        if not isinstance(body, dict):
            return None
        error = body.get("error") or choice.get("error") or (choice is body and "message" in body and body)
        if not error:
            return _bad_ending(body, choice, quote)
        own = str(error.get("code")) if isinstance(error, dict) else ""
        status, body = int(own) if re.fullmatch(r"[45]\d\d", own) else 0, {"error": error}
    words = [_ECHO.sub("", text)[:2000] for text in _words(body)]
    if _get(body, "error", "metadata", "flagged_input") is not None:
        words.append("was flagged")
    kind, said = kind_of(status, " ".join(words), provider), quote(_message(body) or " ".join(words))
    if status and kind in (Kind.TRANSIENT, Kind.NO_PATH):
        said = f"HTTP {status}, {said}".removesuffix(", ")
    delay = re.search(r'"retryDelay": "(\d+(\.\d+)?)s"', json.dumps(body))  # Gemini's Retry-After.
    return Fault(kind, said, status, retry_after=float(delay[1]) if delay else None)


def is_blank(response: Response) -> bool:
    """A reply that says nothing, with no cause given, is a transient fault of the provider's."""
    parts = response.message.parts
    said = (isinstance(part, DataPart) or (isinstance(part, TextPart) and part.text.strip()) for part in parts)
    return response.finish_reason not in FINISH_REASONS.values() and not any(said)


def lacks_logprobs(response: Response) -> bool:
    """Whether a reply gives a decision without the odds of its alternatives."""
    scored = "decision_logit" in (response.provider_data or {}) or any(token.top for token in response.logprobs or ())
    return not scored and response.finish_reason == "stop" and '"decision"' in (response.text or "")


def _bad_ending(body: dict[str, Any], choice: dict[str, Any], quote: Callable[[str], str]) -> Fault | None:
    if refusal := _get(choice, "message", "refusal") or _get(body, "promptFeedback", "blockReason"):
        return Fault(Kind.FILTERED, quote(str(refusal)))
    for name in ("native_finish_reason", "finish_reason", "finishReason", "stop_reason"):
        # vLLM's `stop_reason` is the text at which it stopped.
        ending = "" if name == "stop_reason" and choice is not body else str(choice.get(name) or "")
        for kind, words in _BAD_ENDINGS.items():
            if re.search(words, ending, re.IGNORECASE):
                category = _get(body, "stop_details", "category")
                return Fault(kind, quote(f"the reply ended with {ending}" + (f", for {category}" if category else "")))
    return None


def _words(part: Any, depth: int = 8) -> Iterator[str]:
    if isinstance(part, dict):
        part = [value for name, value in part.items() if name in _EXPLANATIONS or name in _NESTED]
    if isinstance(part, list):
        for value in part if depth else ():
            yield from _words(value, depth - 1)
    elif part is not None:
        yield str(part)


def _message(body: Any) -> str:
    """An error's own sentence, and that of the provider behind it where a router passes one on."""
    error = _get(body, "error") or body
    parts = [error, _get(error, "message"), _get(error, "metadata", "raw")]
    return ": ".join(_ECHO.sub("", part) for part in parts if isinstance(part, str) and part)


def _get(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _first(body: Any, name: str) -> dict[str, Any]:
    items = _get(body, name)
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}
