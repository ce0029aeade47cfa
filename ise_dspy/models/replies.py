"""Reduce a provider's response to its answer."""

import json
import re
from dataclasses import replace
from itertools import accumulate
from typing import Any

from dspy._vendor.lm15.providers.base import HttpResponse
from dspy.lm15 import Config, DataPart, Message, Request, Response, TextPart, ThinkingPart, TokenLogprob, Usage

from ise_dspy.errors import TooLongError
from ise_dspy.models.logprobs import thinned

# Some chat templates open the tag themselves, so only its end shows. Inside a JSON reply, a tag is quoted text.
_THOUGHTS = re.compile(r"\s*<think>.*?(</think>\s*|\Z)|(?!\s*(\{|```)).*?</think>\s*", re.DOTALL)
_WORD = re.compile(r"[\u4e00-\u9fff]{1,3}|[^\s\u4e00-\u9fff]+")
_SHORTEST_CUT = 1024  # Half of Ollama's smallest default context.


def parse(dialect: Any, request: Request, reply: HttpResponse) -> Response:
    """lm15's reading of a reply, mended where it is stricter than servers are."""
    if request.config.logprobs is not None:
        body = json.loads(reply.body)
        for choice in body.get("choices") or ():
            choice["logprobs"] = {"content": thinned((choice.get("logprobs") or {}).get("content") or [])}
        reply = replace(reply, body=json.dumps(body).encode())
    # Shown the schema, lm15 would parse the text and write it anew, out of step with its tokens.
    response = dialect.parse_response(replace(request, config=Config()), reply)
    if response.usage.input_tokens is None:  # It discards Anthropic's count unless the cached counts come too.
        counted = (response.provider_data.get("usage") or {}).get("input_tokens")
        return replace(response, usage=Usage(input_tokens=counted, output_tokens=response.usage.output_tokens))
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
    if logprobs and (thoughts or any(isinstance(part, ThinkingPart) for part in parts)):
        logprobs = _from_the_answer_on(logprobs, text)
    message = Message.assistant(text)
    return replace(response, id=None, message=message, logprobs=logprobs, provider_data=None, adaptations=())


def filtered(model: str) -> Response:
    """The empty reply that stands for a content filter's refusal."""
    usage = Usage(input_tokens=0, output_tokens=0)
    return Response(id=None, model=model, message=Message.assistant(""), finish_reason="content_filter", usage=usage)


def check_read_whole(model: str, request: Request, response: Response) -> None:
    """Ollama cuts a prompt that overflows, and says nothing. A whole prompt has at least a token for each word."""
    read = response.usage.input_tokens or 0
    texts = [request.system if isinstance(request.system, str) else "", *(turn.text or "" for turn in request.messages)]
    if _SHORTEST_CUT <= read < (words := sum(len(_WORD.findall(text)) for text in texts)):
        raise TooLongError(
            f"{model} read only {read:,} tokens of a prompt of {words:,} words. "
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
