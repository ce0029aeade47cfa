"""Some models only stream. Gather their chunks into the one answer that they would otherwise have given."""

import json
from typing import Any


def gathered(events: str) -> dict[str, Any]:
    """A chat completion, from server-sent events. An error among them is the answer."""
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
