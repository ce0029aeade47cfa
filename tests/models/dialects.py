"""Loopback servers that speak Anthropic's and Gemini's dialects, and refuse what their docs say that they refuse."""

import json

from tests.models.calls import VERDICT
from tests.simulated.server import Fault, Server


class _Dialect(Server):
    def __init__(self, *, ending=None, **options):
        super().__init__(None, **options)
        self.ending = ending

    def _answer(self, path, headers, body):
        self.paths.append(path)
        self.requests.append(body)
        self.headers.append(headers)
        self.count += 1
        return (self.fault and self.fault(self.count - 1, body)) or self.speak(body)


def anthropic_error(status, kind, message):
    return Fault(status, {"type": "error", "error": {"type": kind, "message": message}})


def gemini_error(status, kind, message, *details):
    return Fault(status, {"error": {"code": status, "status": kind, "message": message, "details": details}})


class Anthropic(_Dialect):
    def speak(self, body):
        schema = json.dumps(body.get("output_config", {}))
        for keyword in ("minLength", "maxLength", "minimum", "maximum", "minItems"):
            if keyword in schema:
                return anthropic_error(400, "invalid_request_error", f"output_config.format.schema: no {keyword}")
        if unknown := body.keys() & {"seed", "logprobs", "response_format"}:
            return anthropic_error(400, "invalid_request_error", f"{unknown.pop()}: Extra inputs are not permitted")
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [
                {"type": "thinking", "thinking": "ABSTAIN?", "signature": "s"},
                {"type": "text", "text": VERDICT},
            ],
            "stop_reason": self.ending or "end_turn",
            "usage": {"input_tokens": 30, "output_tokens": 12},
        }


class Gemini(_Dialect):
    def speak(self, body):
        if body["generationConfig"].get("responseLogprobs"):
            return gemini_error(400, "INVALID_ARGUMENT", "Logprobs is not enabled for this model")
        usage = {"promptTokenCount": 30, "candidatesTokenCount": 8, "thoughtsTokenCount": 4, "totalTokenCount": 42}
        if self.ending == "blocked":
            return {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 30}}
        content = {"role": "model", "parts": [{"text": "ABSTAIN?", "thought": True}, {"text": VERDICT}]}
        return {"candidates": [{"content": content, "finishReason": self.ending or "STOP"}], "usageMetadata": usage}
