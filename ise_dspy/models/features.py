"""Shape a request for one model, and name its optional parts, any of which a server may refuse."""

import re
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

from dspy.clients.lm import _is_openai_reasoning_model
from dspy.lm15 import Reasoning, Request

from ise_dspy.models.catalogue import Facts
from ise_dspy.models.providers import Provider

REPLY_TOKENS = 4096
LOCAL_REPLY_TOKENS = 2048  # A small server refuses a limit that its context cannot hold.
THINKING_TOKENS = 16_384

_ALWAYS_THINKS = re.compile(r"thinking|reason|qwq|gpt-oss|magistral|(^|[-_/])r1\b", re.IGNORECASE)
_OTHER_LIMIT_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class Profile:
    """One model at one provider, and what it is known to take."""

    provider: Provider
    name: str
    facts: Facts
    thinking: bool

    @property
    def thinks(self) -> bool:
        """Whether it reasons before it replies, by request or because it cannot be stopped."""
        if self.thinking or self.facts.get("thinking_always_on") or _ALWAYS_THINKS.search(self.name):
            return True
        if self.provider.name == "gemini":  # Only the 2.x Flash models have a true "off".
            return not re.match(r"gemini-2\.\d-flash|gemma", self.name)
        return self._reasons_at_openai and not self.facts.get("supports_none_reasoning_effort")

    @property
    def takes_temperature(self) -> bool:
        fixed_by_thinking = self.thinks and (self._reasons_at_openai or self.provider.name == "anthropic")
        return self.facts.get("supports_sampling_params", True) and not fixed_by_thinking

    @property
    def max_tokens(self) -> int:
        wanted = THINKING_TOKENS if self.thinks else LOCAL_REPLY_TOKENS if self.provider.local else REPLY_TOKENS
        return min(wanted, self.facts.get("max_output_tokens") or wanted)

    @property
    def _reasons_at_openai(self) -> bool:
        known = self.facts.get("supports_reasoning") or _is_openai_reasoning_model(self.name)
        return self.provider.name in ("openai", "azure-chat") and bool(known)

    def shape(self, request: Request, refused: Set[str]) -> tuple[Request, list[str]]:
        """The request as this server should get it, and its features in the order to give them up."""
        provider, config = self.provider, request.config
        without = {*refused, *provider.lacks}
        if not self.takes_temperature:
            without.add("temperature")
        if self.facts.get("supports_logprobs") is False or (self.thinks and self._reasons_at_openai):
            without.add("logprobs")

        body = dict(config.extensions or {})
        body |= body.pop("extra_body", {})
        limit = config.max_tokens or self.max_tokens
        if field := provider.limit_field:
            body[_OTHER_LIMIT_FIELD[field] if "limit" in without else field] = limit
        switch = (
            None if "thinking" in without else config.reasoning or provider.switch(self.thinking, self.facts, limit)
        )
        if isinstance(switch, dict):
            body |= {name: value for name, value in switch.items() if name == field or name not in body}

        form = self._response_format(config.response_format, without)
        config = replace(
            config,
            max_tokens=None if field else limit,
            response_format=form,
            reasoning=switch if isinstance(switch, Reasoning) else None,
            extensions={name: value for name, value in body.items() if value is not None} or None,
            **dict.fromkeys(without & {"seed", "logprobs", "temperature"}),
        )
        present = {
            "thinking": switch is not None,
            "seed": config.seed is not None,
            "schema": form is not None and "schema" in form,
            "json": form is not None and "schema" not in form,
            "logprobs": config.logprobs is not None,
            "limit": field is not None and "limit" not in without,
            "temperature": config.temperature is not None,
        }
        return replace(request, model=self.name, config=config), [name for name, sent in present.items() if sent]

    def _response_format(self, asked: dict[str, Any] | None, without: Set[str]) -> dict[str, Any] | None:
        if asked is None:
            return None
        if "schema" in asked and "schema" not in without:
            rejected = self.provider.rejects
            return {**asked, "schema": without_keywords(asked["schema"], rejected)} if rejected else asked
        return None if "json" in without else {"type": "json_object"}


def without_keywords(schema: Any, keywords: Set[str]) -> Any:
    """A JSON schema less some keywords. A property that happens to be called `minimum` stays."""
    if isinstance(schema, list):
        return [without_keywords(part, keywords) for part in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in keywords}
    for key in kept.keys() & {"items", "prefixItems", "anyOf", "allOf", "oneOf"}:
        kept[key] = without_keywords(kept[key], keywords)
    for key in kept.keys() & {"properties", "$defs"}:
        kept[key] = {name: without_keywords(part, keywords) for name, part in kept[key].items()}
    return kept
