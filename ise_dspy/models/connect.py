"""From a model's name, or a `dspy.LM`, to a `Model`."""

import os
from dataclasses import replace
from typing import Any, Unpack

import dspy
from dspy.clients.requests import CLIENT_KEYS

from ise_dspy.errors import InputError
from ise_dspy.keywords import ModelKeywords
from ise_dspy.models.backends import Custom, Embedded
from ise_dspy.models.catalogue import JEV, JEV_PRICE, list_price
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.features import REPLY_TOKENS, THINKING_TOKENS, Profile
from ise_dspy.models.model import Model
from ise_dspy.models.options import ModelOptions
from ise_dspy.models.providers import DECISIONS, provider_named, provider_of_bare
from ise_dspy.models.server import DecisionServer, Server

DEFAULT_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
_WITH_NO_KEY = (
    "With no key, use --model hf/ibm-granite/granite-3.3-2b-instruct: it is a 5 GB download, and takes 2 to 6 seconds "
    "a scenario on a CPU."
)
TOO_SMALL = f"The default model is too small to judge, and its own answers are at chance. {_WITH_NO_KEY}"
NAME_A_MODEL = (
    "Name a model with --model, such as openai/gpt-4.1-mini, or in ISE_MODEL. The default one judges at chance until "
    f"`ise compile` fits a readout to it. {_WITH_NO_KEY}"
)

# A `dspy.LM`'s names for our options.
_LM_OPTIONS = {
    "api_base": "api_base",
    "base_url": "api_base",
    "temperature": "temperature",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "timeout": "request_timeout",
}
_LM_ACCESS = {"api_key", "api_version", "headers", "extra_headers"}


def connect(model: str | dspy.BaseLM | None = None, **options: Unpack[ModelKeywords]) -> Model:
    """Get a model ready to call. This makes no request and needs no key yet.

    `model` is `hf/OWNER/NAME` or `hf/./folder` to run it in this process, `PROVIDER/NAME`, or a `dspy.LM`. It defaults
    to `ISE_MODEL`, else a small embedded model. The options are the fields of `ModelOptions`: `api_base`,
    `api_key_env`, `temperature`, `max_tokens`, `thinking`, `price`, `cache` and `request_timeout`.

    >>> connect("openai/qwen3", api_base="http://localhost:8080/v1").settings
    {'temperature': 0.0, 'max_tokens': 2048, 'thinking': None}
    """
    given = ModelOptions.of(options).model_dump(exclude_unset=True)
    if isinstance(model, Model):
        return _with_options(model, given)
    if isinstance(model, dspy.BaseLM):
        return _build(model, ModelOptions.of(_options_of(model) | given))
    if model is not None and not isinstance(model, str):
        raise InputError(f"A model is a name or a dspy.LM, not a {type(model).__name__}.")
    name = (os.environ.get("ISE_MODEL") or DEFAULT_MODEL) if model is None else model
    return _build(name.strip(), ModelOptions.of(given))


def _with_options(model: Model, given: dict[str, Any]) -> Model:
    options = model.options.model_copy(update=given)
    if options == model.options:
        return model
    if model.embedded and options.api_base is None:  # Its weights are not loaded twice.
        changed = _in_process(model.source, options, model.engine)
    else:
        changed = _build(model.source, options)
    return changed if model.meter is None else changed.bound(model.meter, model.run_seed or 0)


def _options_of(lm: dspy.BaseLM) -> dict[str, Any]:
    given = {name for name, value in lm.kwargs.items() if value is not None}
    if unknown := sorted((given & CLIENT_KEYS) - _LM_OPTIONS.keys() - _LM_ACCESS):
        raise InputError(f"Cannot use a dspy.LM with {unknown[0]}. Leave it out, or give the LM an engine of your own.")
    cache = lm.cache and getattr(lm, "_cache_responses", True)
    return {"cache": cache, **{_LM_OPTIONS[name]: lm.kwargs[name] for name in given & _LM_OPTIONS.keys()}}


def _build(source: str | dspy.BaseLM, options: ModelOptions) -> Model:
    name = source if isinstance(source, str) else source.model
    custom = not isinstance(source, str) and not isinstance(source.engine, str)
    if not custom and not name.startswith("hf/"):
        return _served(source, name, options)
    if options.api_base is not None:
        raise InputError(f"{name} runs in this process and takes no --api-base. For a server, use --model openai/NAME.")
    return _in_process(source, options, Custom(source) if custom else Embedded(name))


def _in_process(source: str | dspy.BaseLM, options: ModelOptions, backend: Custom | Embedded) -> Model:
    embedded = isinstance(backend, Embedded)
    # The embedded engine picks its own limit, from the model's size and the room left in its context.
    max_tokens = None if embedded else THINKING_TOKENS if options.thinking else REPLY_TOKENS
    generation = _generation(source, options, 0.0, max_tokens)
    return Model(source, options, backend, generation, (0.0, 0.0) if embedded else options.price)


def _served(source: str | dspy.BaseLM, name: str, options: ModelOptions) -> Model:
    prefix, served_name = _split(name, from_dspy=not isinstance(source, str))
    provider = provider_named(prefix)
    # DSPy reads these variables. Ignoring them would send a private server's prompts to the public one.
    variables = [f"{stem.upper()}_{end}" for stem in (prefix, provider.name) for end in ("API_BASE", "BASE_URL")]
    api_base = options.api_base
    if api_base is None:
        api_base = next(filter(None, map(os.environ.get, variables)), None)
    private = api_base is not None
    profile = Profile.of(provider, served_name, private=private, thinking=options.thinking)
    provider, is_jev = profile.provider, served_name.startswith(JEV)
    if private and provider.name == DECISIONS:  # It may need no key, and gets TypeSafe's only as a gateway to Jev.
        keys = filter(os.environ.get, provider.keys) if is_jev else ()
        provider = replace(provider, keys=tuple(keys))

    own = {} if isinstance(source, str) else source.kwargs
    endpoint = Endpoint(provider, api_base, options.api_key_env, own)
    if provider.name == DECISIONS:
        kind: type[Server] = DecisionServer
        generation = {"temperature": 0.0, "max_tokens": None}
        price = JEV_PRICE if is_jev else None
    else:
        kind, generation = Server, _generation(source, options, profile.temperature, profile.max_tokens)
        price = list_price(profile.facts, thinking=profile.thinks)
    server = kind(name, profile, endpoint, timeout=options.request_timeout)
    return Model(source, options, server, generation, options.price or (None if private else price), private=private)


def _split(name: str, *, from_dspy: bool) -> tuple[str, str]:
    prefix, slash, rest = name.partition("/")
    if not slash and (from_dspy or name.startswith(JEV)):
        return provider_of_bare(name), name.removeprefix(f"{DECISIONS}:")
    if "://" in name:
        raise InputError("A model's name is not an address. Use --model openai/NAME with --api-base ADDRESS.")
    if not (prefix and rest.strip() and name.isprintable()):
        raise InputError(
            f"Unknown model {name[:100]!r}. Name it as PROVIDER/NAME: openai/gpt-4.1-mini, ollama/qwen3, "
            "hf/OWNER/NAME, or openai/NAME with --api-base for any chat-completions server."
        )
    return prefix, rest


def _generation(source: str | dspy.BaseLM, options: ModelOptions, temperature: Any, max_tokens: Any) -> dict[str, Any]:
    """DSPy's `lm.kwargs`: the model's defaults, then any other settings of the user's LM, then the options."""
    own = {} if isinstance(source, str) else source.kwargs
    others = {name: value for name, value in own.items() if name not in CLIENT_KEYS and name not in _LM_OPTIONS}
    defaults = {"temperature": temperature, "max_tokens": max_tokens}
    return defaults | others | options.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
