"""How the providers differ. A new one that speaks a known dialect is one more entry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dspy.lm15 import Reasoning, registered_providers

from ise_dspy.errors import unknown_name
from ise_dspy.models.catalogue import JEV, Facts
from ise_dspy.models.vendored import DSPY_PROVIDERS, LITELLM_PROVIDER_PREFIXES

# From "should it think?", the model's facts and the token limit to fields of the request's body, or to lm15's setting.
Switch = Callable[[bool, Facts, int], dict[str, Any] | Reasoning | None]

DECISIONS = "typesafe"  # The provider, and the dialect, of decision models.
LENGTHS = frozenset({"minLength", "maxLength"})
BOUNDS = LENGTHS | {"minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def _by_effort(on: bool, facts: Facts, limit: int) -> Reasoning | None:
    if on:
        return Reasoning(effort="medium")
    if not facts.get("supports_reasoning"):
        return None
    if facts.get("supports_none_reasoning_effort"):
        return Reasoning(effort="off")
    return Reasoning(effort="minimal" if facts.get("supports_minimal_reasoning_effort") else "low")


def _by_dspy(on: bool, facts: Facts, limit: int) -> Reasoning | None:
    return Reasoning(effort="medium" if on else "off") if on or facts.get("supports_reasoning") else None


def _by_template(on: bool, facts: Facts, limit: int) -> dict[str, Any]:
    return {"chat_template_kwargs": {"enable_thinking": on}}


def _ollama(on: bool, facts: Facts, limit: int) -> dict[str, Any]:
    return {"reasoning_effort": "medium" if on else "none"}


def _claude(on: bool, facts: Facts, limit: int) -> dict[str, Any] | None:
    if not on:
        return {"thinking": {"type": "disabled"}} if facts.get("thinking_on_by_default") else None
    if facts.get("supports_adaptive_thinking") or not facts:
        return {"thinking": {"type": "adaptive"}}
    return {"thinking": {"type": "enabled", "budget_tokens": max(1024, limit // 2)}}


def _gemini(on: bool, facts: Facts, limit: int) -> Reasoning:
    has_no_off = False in (facts.get("supports_none_reasoning_effort"), facts.get("supports_minimal_reasoning_effort"))
    return Reasoning(effort="medium" if on else "low" if has_no_off else "off")


def _qwen(on: bool, facts: Facts, limit: int) -> dict[str, Any]:
    # Its `max_tokens` leaves thinking out, so the two share the limit that a cost cap counts on.
    shares = {"thinking_budget": limit // 2, "max_tokens": limit - limit // 2} if on else {}
    return {"enable_thinking": on, **shares}


def _doubao(on: bool, facts: Facts, limit: int) -> dict[str, Any]:
    # Only `max_completion_tokens` covers thinking, and it may not be sent with `max_tokens`.
    whole = {"max_tokens": None, "max_completion_tokens": limit} if on else {}
    return {"thinking": {"type": "enabled" if on else "disabled"}, **whole}


@dataclass(frozen=True)
class Provider:
    name: str
    route: str  # The lm15 provider whose dialect it speaks.
    address: str | None  # `None` leaves it to lm15.
    keys: tuple[str, ...] = ()  # The variables that may hold its key.
    switch: Switch = _by_dspy
    limit_field: str | None = None  # Chat completions has two names for the token limit.
    rejects: frozenset[str] = frozenset()  # Keywords of JSON schema.
    lacks: frozenset[str] = frozenset()  # Features of a request, as `features.py` names them.
    local: bool = False


def _local(name: str, address: str | None, switch: Switch = _by_template) -> Provider:
    return Provider(name, "openai-chat", address, switch=switch, limit_field="max_tokens", local=True)


ANY_SERVER = _local("openai", None)
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            "openai-chat",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY",),
            _by_effort,
            limit_field="max_completion_tokens",
            rejects=LENGTHS,
        ),
        Provider(
            "anthropic",
            "anthropic",
            "https://api.anthropic.com/v1",
            ("ANTHROPIC_API_KEY",),
            _claude,
            rejects=BOUNDS,
            lacks=frozenset({"logprobs", "seed", "json"}),
        ),
        Provider(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            _gemini,
            rejects=LENGTHS,
        ),
        Provider(
            "dashscope",
            "openai-chat",
            "https://dashscope.aliyuncs.com/compatible-mode/v1",
            ("DASHSCOPE_API_KEY",),
            _qwen,
            limit_field="max_tokens",
        ),
        Provider(
            "volcengine",
            "openai-chat",
            "https://ark.cn-beijing.volces.com/api/v3",
            ("ARK_API_KEY", "VOLCENGINE_API_KEY"),
            _doubao,
            limit_field="max_tokens",
            rejects=BOUNDS,
            lacks=frozenset({"seed"}),
        ),
        Provider(
            "azure-chat",
            "azure-chat",
            None,
            ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
            limit_field="max_completion_tokens",
        ),
        Provider(DECISIONS, DECISIONS, "https://api.typesafe.ai", ("TYPESAFE_API_KEY",)),
        _local("ollama", "http://localhost:11434/v1", _ollama),
        _local("vllm", "http://localhost:8000/v1"),
        _local("llamacpp", "http://localhost:8080/v1"),
    )
}
_ALIASES = {
    "azure": "azure-chat",
    "ollama_chat": "ollama",
    "hosted_vllm": "vllm",
    "llama_cpp": "llamacpp",
    "llama.cpp": "llamacpp",
}


def provider_of_bare(name: str) -> str:
    """The provider that DSPy assumes for a name with no prefix."""
    return DECISIONS if name.startswith((JEV, f"{DECISIONS}:")) else "openai"


def provider_named(prefix: str) -> Provider:
    """One of ours, else any that DSPy reaches with a key, or that the user has registered with it."""
    if (name := _ALIASES.get(prefix, prefix)) in PROVIDERS:
        return PROVIDERS[name]
    others = {name: entry for name, entry in DSPY_PROVIDERS.items() if entry.access.env_keys or entry.placeholder_key}
    others |= {name: entry.definition for entry in registered_providers() for name in entry.definition.spellings}
    entry = others.get(LITELLM_PROVIDER_PREFIXES.get(prefix, prefix.replace("_", "-")))
    if entry is None:
        raise unknown_name("provider", prefix, dict.fromkeys(["hf", *PROVIDERS, *LITELLM_PROVIDER_PREFIXES]))
    keys = entry.access.env_keys
    return Provider(entry.id, entry.id, entry.access.base_url, keys, local=not keys)
