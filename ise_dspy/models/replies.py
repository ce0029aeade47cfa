"""Reduce a provider's response to its answer."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from dspy import lm15
from dspy.lm15 import DataPart, Message, Request, Response, TextPart, TokenLogprob, Usage

from ise_dspy.errors import TooLongError
from ise_dspy.models.faults import Fault, Kind, is_blank
from ise_dspy.models.logprobs import thinned
from ise_dspy.models.vendored import HttpResponse

# Some chat templates open the tag themselves, so only its end shows. Inside a JSON reply, a tag is quoted text.
_THOUGHTS = re.compile(r"\s*<think>.*?(</think>\s*|\Z)|(?!\s*(\{|```)).*?</think>\s*", re.DOTALL)
# No tokeniser makes fewer tokens than a text has of these: a word, a few digits or ideographs, a run of punctuation.
_MARKS, _IDEOGRAPHS = r"!-/:-@\[-`{-~", r"\u3040-\u30ff\u4e00-\u9fff"
_PIECE = re.compile(rf"[{_IDEOGRAPHS}]{{1,3}}|[0-9]{{1,3}}|[{_MARKS}]{{2,}}|[^\s0-9{_MARKS}{_IDEOGRAPHS}]{{1,16}}")
_BYTES_PER_TOKEN = 5  # Nor is a reply doubted while its count is as high as plain prose would give.
_SHORTEST_CUT = 1024  # Half of Ollama's smallest default context.
_NO_CONFIG = lm15.Config()
GARBLED = (lm15.LM15Error, ValueError, TypeError, KeyError, AttributeError, RecursionError)  # From reading a bad body.


def body_of(answer: HttpResponse) -> Any:
    """Its JSON, or else its text."""
    text = answer.text()
    with suppress(*GARBLED):
        return _from_stream(text) if text.lstrip().startswith(("data:", "event:", "id:", ":")) else json.loads(text)
    return text.strip() or answer.reason


def _from_stream(events: str) -> dict[str, Any]:
    """Some models only stream. Join their server-sent events into one chat completion, or return their error."""
    message = {"content": "", "reasoning_content": "", "refusal": ""}
    tokens: list[Any] = []
    usage, ending = None, "error"  # Unless it says otherwise, the stream broke off.
    for line in events.split("\n"):
        if not line.startswith("data:") or (data := line.removeprefix("data:").strip()) == "[DONE]":
            continue
        chunk = json.loads(data)
        if chunk.get("error"):
            return chunk
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            for name in message:
                message[name] += (choice.get("delta") or {}).get(name) or ""
            tokens += (choice.get("logprobs") or {}).get("content") or ()
            ending = choice.get("finish_reason") or ending
    choice = {"message": message, "logprobs": {"content": tokens}, "finish_reason": ending}
    return {"choices": [choice], "usage": usage}


class _Parsed(HttpResponse):
    """Saves writing a body out for lm15 to parse again."""

    _parsed: dict[str, Any]

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__(status=200, reason="OK", headers=[], body=b"")
        object.__setattr__(self, "_parsed", body)  # Its base is frozen.

    def json(self) -> dict[str, Any]:
        return self._parsed


def parse(dialect: Any, request: Request, body: dict[str, Any]) -> Response:
    """lm15's reading of a reply, corrected where it is stricter than servers are."""
    if request.config.logprobs is not None and "choices" in body:
        tokens = [thinned((choice.get("logprobs") or {}).get("content") or []) for choice in body["choices"]]
        choices = [
            choice | {"logprobs": {"content": kept}} for choice, kept in zip(body["choices"], tokens, strict=True)
        ]
        body = body | {"choices": choices}
    # Shown the schema, lm15 would parse the text and write it anew, out of step with its tokens.
    response = dialect.parse_response(replace(request, config=_NO_CONFIG), _Parsed(body))
    if response.usage.input_tokens is None:  # It discards Anthropic's count unless the cached counts come too.
        counted = (response.provider_data.get("usage") or {}).get("input_tokens")
        return replace(response, usage=Usage(input_tokens=counted, output_tokens=response.usage.output_tokens))
    return response


def usage_in(dialect: Any, request: Request, body: Any) -> Usage | None:
    """The tokens counted in an answer that may hold no reply."""
    with suppress(*GARBLED):
        return parse(dialect, request, {name: body[name] for name in body.keys() & {"usage", "usageMetadata"}}).usage
    return None


def unless_blank(response: Response) -> Response:
    if is_blank(response):
        raise Fault(Kind.TRANSIENT, "its reply was empty").billed(response.usage)
    return response


def answer_only(response: Response, request: Request) -> Response:
    """One text part with its tokens' log probabilities: no reasoning, and nothing of the raw payload.

    Where the last message holds a closing tag, the reply's may be an echo of it, and is left for the parser to judge.
    """
    parts = response.message.parts
    text = "".join(
        part.text if isinstance(part, TextPart) else json.dumps(part.value, ensure_ascii=False)
        for part in parts
        if isinstance(part, TextPart | DataPart)
    )
    if thoughts := "/think>" not in (request.messages[-1].text or "") and _THOUGHTS.match(text):
        text = text[thoughts.end() :]
    text = "" if response.finish_reason == "content_filter" else text.encode(errors="replace").decode()
    logprobs = response.logprobs if text else None
    if logprobs and (thoughts or any(isinstance(part, lm15.ThinkingPart) for part in parts)):
        logprobs = _from_the_answer_on(logprobs, text)
    message = Message.assistant(text)
    return replace(response, id=None, message=message, logprobs=logprobs, provider_data=None, adaptations=())


def check_read_whole(model: str, request: Request, response: Response) -> None:
    """Ollama cuts a prompt that overflows, and says nothing."""
    read = response.usage.input_tokens or 0
    texts = [request.system if isinstance(request.system, str) else "", *(turn.text or "" for turn in request.messages)]
    prompt = "\n".join(texts)
    if _SHORTEST_CUT <= read < len(prompt.encode()) / _BYTES_PER_TOKEN and read < len(_PIECE.findall(prompt)):
        raise TooLongError(
            f"{model} read only {read:,} tokens of a prompt of {len(prompt):,} characters. "
            "Restart Ollama with a longer context, such as OLLAMA_CONTEXT_LENGTH=16384."
        )


def _from_the_answer_on(tokens: tuple[TokenLogprob, ...], answer: str) -> tuple[TokenLogprob, ...]:
    """Servers score the reasoning's tokens too, and a draft verdict may be among them."""
    written = "".join(token.token for token in tokens)
    start = written.rfind(answer)
    if start < 0:  # Tokens that split a character do not join up to the text.
        start = thoughts.end() if (thoughts := _THOUGHTS.match(written)) else 0
    ends = accumulate(len(token.token) for token in tokens)
    return tuple(token for token, end in zip(tokens, ends, strict=True) if end > start)
