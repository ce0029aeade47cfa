"""A `dspy.LM` whose every call goes through our cache and a run's meter."""

import hashlib
import json
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import dspy
from dspy.clients.call_result import usage_dict
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response
from dspy.utils.callback import with_callbacks

from ise_dspy.errors import InputError, IseError
from ise_dspy.models.attempts import Attempts
from ise_dspy.models.backends import Backend, Embedded
from ise_dspy.models.cache import CacheEntry, CacheUse
from ise_dspy.models.limiter import single_flight
from ise_dspy.models.meter import Meter, Usage, cost_of
from ise_dspy.models.options import ModelOptions, Price
from ise_dspy.models.server import DecisionServer
from ise_dspy.models.vendored import request_to_dict
from ise_dspy.models.waiting import run_async

TEMPLATE_TOKENS = 256  # Room for what a server adds to a prompt.


class Model(dspy.LM):
    """Made by `connect`. Copies share the backend, the cache and the meter, and none keeps a history."""

    takes_call_options = True  # Tells a stage that it may pass `needs_logprobs` and `refresh`.
    supports_decision_requests = False  # DSPy would put its own adapter in the place of a stage's.
    supports_response_schema = True
    supports_function_calling = False
    supports_reasoning = False  # DSPy would swap a written `reasoning` field for the provider's hidden one.
    supported_params = frozenset({"response_format", "temperature", "max_tokens", "logprobs", "top_logprobs", "seed"})

    def __init__(
        self,
        source: str | dspy.BaseLM,
        options: ModelOptions,
        backend: Backend,
        generation: dict[str, Any],
        price: Price | None,
        *,
        private: bool = False,
    ) -> None:
        name = source if isinstance(source, str) else source.model
        super().__init__(name, model_type="chat", cache=options.cache, num_retries=0, engine=backend)
        self.kwargs = generation
        self._max_tokens = generation["max_tokens"]  # A request with no limit would have no worst case.
        self.source, self.options, self.price, self.private = source, options, price, private
        self.meter: Meter | None = None
        self.run_seed: int | None = None
        self.cache_use = CacheUse()

    @property
    def embedded(self) -> bool:
        return isinstance(self.engine, Embedded)

    @property
    def is_decision_model(self) -> bool:
        return isinstance(self.engine, DecisionServer)

    @property
    def revision(self) -> str | None:
        return self.engine.revision

    @property
    def default_threads(self) -> int:
        return 32 if self.embedded else 8

    @property
    def settings(self) -> dict[str, Any]:
        """What a program file stores and hands back to `connect`. Never an endpoint or a key."""
        sampling = {name: self.kwargs.get(name) for name in ("temperature", "max_tokens")}
        return {**sampling, "thinking": self.options.thinking}

    def bound(self, meter: Meter, seed: int = 0, cache_use: CacheUse | None = None) -> "Model":
        """A copy whose calls count on `meter`, and whose samples follow from `seed`."""
        meter.add_model(self.model, self.price)
        model = object.__new__(type(self))  # This runs once a decision, and DSPy's `copy` searches every base class.
        model.__dict__.update(vars(self), kwargs=dict(self.kwargs), callbacks=list(self.callbacks))
        model.meter, model.run_seed, model.cache_use = meter, seed, cache_use or self.cache_use
        return model

    @with_callbacks
    def __call__(
        self,
        prompt: Request | str,
        *,
        cache: bool | None = None,
        rollout_id: Any = None,
        needs_logprobs: bool = False,
        refresh: bool = False,
        **options: Any,
    ) -> Any:
        """The `Response` to a `Request`, or a list of `n` texts for a string.

        With `needs_logprobs`, a decision without them is an error. `refresh` ignores what earlier runs cached.
        """
        cache = self.cache if cache is None else cache
        reply = partial(self._reply, cache=cache, needs_logprobs=needs_logprobs, refresh=refresh)
        rollout = self.kwargs.get("rollout_id") if rollout_id is None else rollout_id
        if isinstance(prompt, Request):
            return reply(prompt, rollout)
        request = build_request(self, prompt, options)
        samples = range(options.get("n") or self.kwargs.get("n") or 1)
        return [reply(request, [rollout, index] if index else rollout).text for index in samples]

    async def acall(self, prompt: Request | str, **options: Any) -> Any:
        return await run_async(partial(self.__call__, prompt, **options))

    def __deepcopy__(self, memo: dict) -> "Model":
        return self.copy()

    def __repr__(self) -> str:
        return f"Model({self.model!r})"

    def dump_state(self) -> dict[str, Any]:
        """What DSPy saves with a module: the state of a plain `dspy.LM` of this name."""
        return {"model": self.model, **{name: self.kwargs.get(name) for name in ("temperature", "max_tokens")}}

    def inspect_history(self, n: int = 1, file: Any = None) -> None:
        """Print nothing. Some optimisers call this unasked."""

    def _reply(self, request: Request, rollout: Any, *, cache: bool, needs_logprobs: bool, refresh: bool) -> Response:
        meter = self.meter or Meter()
        meter.raise_if_stopped()
        with meter.stopping_on_error():
            request = self._with_defaults(request, rollout)
            content = _encoded([request_to_dict(request), rollout])
            most_input = len(content) + TEMPLATE_TOKENS  # No token is shorter than a byte.
            attempts = Attempts(self.model, self.engine, request, meter, self.price, most_input, needs_logprobs)
            response, cached = self._through_cache(attempts, content, refresh) if cache else (attempts.reply(), False)
        if cached:
            meter.count(Usage(cached_calls=1))
        elif tracker := dspy.settings.usage_tracker:
            tracker.add_usage(self.model, usage_dict(response))
        if on_call := meter.on_call:
            on_call()
        tokens = {"input_tokens": response.usage.input_tokens or 0, "output_tokens": response.usage.output_tokens or 0}
        response.provider_data["receipt"] |= {"cached": cached, "cost": cost_of(self.price, **tokens), **tokens}
        if response.provider_data.pop("run", None) != meter.run:
            response.provider_data["from_earlier_run"] = True
        if response.finish_reason == "length" and request.config.response_format:
            # DSPy's adapters would close the JSON, and take half a sentence for the whole.
            return replace(response, message=Message.assistant(""), logprobs=None)
        return response

    def _with_defaults(self, request: Request, rollout: Any) -> Request:
        """Fill in the token limit and, when sampling, a seed that differs between runs' seeds and between rollouts."""
        config = request.config
        if config.max_tokens is None and self._max_tokens:
            config = replace(config, max_tokens=self._max_tokens)
        if config.temperature != 0 and self.run_seed is not None:
            config = replace(config, seed=sampling_seed(self.run_seed, config.seed, rollout))
        return request if config is request.config else replace(request, config=config)

    def _through_cache(self, attempts: Attempts, content: bytes, refresh: bool) -> tuple[Response, bool]:
        """The reply, and whether the cache had it. Of identical requests, one is sent and the rest wait for it."""
        digest = hashlib.sha256(_encoded(self.engine.identity) + content).hexdigest()
        entry = CacheEntry(digest, self.cache_use)
        with single_flight(digest, attempts.meter):
            response = entry.read()
            if response and not (refresh and response.provider_data.get("run") != attempts.meter.run):
                with suppress(IseError):  # It may have been cached for a program that needs no log probabilities.
                    attempts.check(response)
                    return response, True
            writable = entry.prepare()
            response = attempts.reply()
            if writable:
                entry.write(response)
            return response, False


def sampling_seed(run_seed: int, own_seed: int | None = None, rollout: Any = None) -> int:
    return zlib.crc32(_encoded([run_seed, own_seed, rollout])) >> 1


def _encoded(value: Any) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode()
    except UnicodeEncodeError:
        raise InputError("A prompt holds text that is not valid Unicode. Save its source again as UTF-8.") from None
