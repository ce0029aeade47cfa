"""Shape a request for one model, and name its optional parts, any of which a server may refuse."""

import re
from collections import deque
from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from dspy.lm15 import Config, Reasoning, Request

from ise_dspy.models.catalogue import Facts, facts_about
from ise_dspy.models.negotiation import response_format
from ise_dspy.models.providers import ANY_SERVER, Provider
from ise_dspy.models.vendored import is_openai_reasoning_model

REPLY_TOKENS = 4096
LOCAL_REPLY_TOKENS = 2048  # A small server refuses a limit that its context cannot hold.
THINKING_TOKENS = 16_384

_ALWAYS_THINKS = re.compile(r"thinking|reason|qwq|gpt-oss|magistral|(^|[-_/])r1\b", re.IGNORECASE)
_GEMINI_3_ON = re.compile(r"gemini-([3-9]|\d\d|(pro|flash|flash-lite)-latest)")
_OTHER_LIMIT_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class Profile:
    """One model at one provider, and what it is known to take."""

    provider: Provider
    name: str
    facts: Facts
    thinking: bool

    @classmethod
    def of(cls, provider: Provider, name: str, *, private: bool, thinking: bool | None) -> Self:
        facts = {} if provider.local else facts_about(provider.name, name)
        if private and provider.name == "openai":
            # Someone else's server gets no OpenAI key, though a gateway to OpenAI's models is asked as they are.
            provider = replace(provider, address=None, keys=()) if facts else ANY_SERVER
        return cls(provider, name, facts, bool(thinking))

    @cached_property
    def thinks(self) -> bool:
        """Whether it reasons before it replies, by request or because it cannot be stopped."""
        if self.thinking or self.facts.get("thinking_always_on") or _ALWAYS_THINKS.search(self.name):
            return True
        if self.provider.name == "gemini":  # Only the 2.x Flash models have a true "off".
            return not re.match(r"gemini-2\.\d-flash|gemma", self.name)
        return self._reasons_at_openai and not self.facts.get("supports_none_reasoning_effort")

    @cached_property
    def takes_temperature(self) -> bool:
        fixed_by_thinking = self.thinks and (self._reasons_at_openai or self.provider.name == "anthropic")
        return self.facts.get("supports_sampling_params", True) and not fixed_by_thinking

    @cached_property
    def temperature(self) -> float | None:
        """The default. Google advises leaving Gemini 3 at its own, since it may loop at a lower one."""
        return 0.0 if self.takes_temperature and not _GEMINI_3_ON.search(self.name) else None

    @cached_property
    def max_tokens(self) -> int:
        wanted = THINKING_TOKENS if self.thinks else LOCAL_REPLY_TOKENS if self.provider.local else REPLY_TOKENS
        return min(wanted, self.facts.get("max_output_tokens") or wanted)

    @cached_property
    def _reasons_at_openai(self) -> bool:
        known = self.facts.get("supports_reasoning") or is_openai_reasoning_model(self.name)
        return self.provider.name in ("openai", "azure-chat") and bool(known)

    def shape(self, request: Request, refused: Set[str]) -> tuple[Request, list[str]]:
        """The request as this server should get it, and its features in the order to give them up."""
        key = request.config, refused
        shaped = next((shaped for known, shaped in tuple(self._recent) if known == key), None)
        if shaped is None:
            self._recent.appendleft((key, shaped := self._shaped(*key)))
        return replace(request, model=self.name, config=shaped[0]), shaped[1]

    @cached_property
    def _recent(self) -> deque[tuple[object, tuple[Config, list[str]]]]:
        """A stage sends one `Config` with every scenario. It holds dictionaries, so it cannot key an `lru_cache`."""
        return deque(maxlen=8)

    def _shaped(self, config: Config, refused: Set[str]) -> tuple[Config, list[str]]:
        provider = self.provider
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
        # Where Gemini has no "off", lm15 asks for the level `minimal`, which only some Flash models have.
        minimal = provider.name == "gemini" and self.thinks and switch == Reasoning(effort="off")
        if minimal and ("minimal" in without or "-pro" in self.name):
            minimal, switch = False, Reasoning(effort="low")
        if "unstreamed" in without:
            body["stream"] = True
        if isinstance(switch, dict):
            body |= {name: value for name, value in switch.items() if name == field or name not in body}

        form = response_format(config.response_format, without, provider.rejects)
        config = replace(
            config,
            max_tokens=None if field else limit,
            response_format=form,
            reasoning=switch if isinstance(switch, Reasoning) else None,
            extensions={name: value for name, value in body.items() if value is not None} or None,
            **dict.fromkeys(without & {"seed", "logprobs", "temperature"}),
        )
        present = {
            "unstreamed": provider.route == "openai-chat" and "unstreamed" not in without,
            "minimal": minimal,
            "thinking": switch is not None,
            "seed": config.seed is not None,
            "schema": form is not None and "schema" in form,
            "json": form is not None and "schema" not in form,
            "logprobs": config.logprobs is not None,
            "limit": field is not None and "limit" not in without,
            "temperature": config.temperature is not None,
        }
        return config, [name for name, sent in present.items() if sent]
