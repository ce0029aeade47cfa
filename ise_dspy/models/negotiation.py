"""Ask for everything, then for less if the server refuses, and learn what it will not take.

An export holds a copy of this file, so it imports nothing of ours but `faults`.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Set
from typing import Any

from dspy.lm15 import Request, Response

from .faults import Fault, Kind

# Given a request and the features to leave out: the request to send, and its features in the order to give them up.
Shape = Callable[[Request, Set[str]], tuple[Request, list[str]]]

_THINKING = r"thinking|reasoning.effort|chat_template_kwargs|\bthink\b"
_ONLY_STREAMS = r"^.*(supports? stream|non-streaming|not support http call|stream\W+must be)"
_SCHEMA = r"schema|response.?format|output_config|output.format|grammar|structured.output|guided|json mode"
_LIMIT = r"max_completion_tokens|(unsupported|unknown|unrecogni|extra).{0,60}max_tokens|max_tokens\W+(is )?not"
# The words by which a refusal names each feature, and what to tell the user once it is given up.
_FEATURES = {
    "unstreamed": (_ONLY_STREAMS, "a reply in one piece"),
    "minimal": (_THINKING, "the lowest thinking level"),
    "thinking": (_THINKING, "the switch that turns thinking off"),
    "seed": (r"\bseed\b(?!-)", "the seed"),
    "schema": (_SCHEMA, "the reply's schema"),
    "json": (r"json.object|response.?format|mime.?type|json mode|word 'json'", "JSON mode"),
    "logprobs": (r"log.?prob", "log probabilities"),
    "limit": (_LIMIT, "the usual name of the token limit"),
    "temperature": (r"temperature", "the temperature"),
}
# A server that takes these in general may still refuse one value: a schema too complex, a temperature too high.
_VALUES = {"schema": "response_format", "temperature": "temperature"}


class ModelWarning(UserWarning):
    """A model is being asked in another way than it was meant to be."""


def named_in(message: str, sent: Collection[str]) -> str | None:
    """The feature that a refusal blames: the first that it mentions, as in "temperature is fixed when thinking"."""
    places = {name: found.start() for name in sent if (found := re.search(_FEATURES[name][0], message, re.IGNORECASE))}
    return min(places, key=places.__getitem__, default=None)


class Negotiator:
    """Remembers which features one model at one address has accepted and refused."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._refused: set[tuple[str, str | None]] = set()  # A feature, with its value unless all are refused.
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._accepted: set[tuple[str, str]] = set()

    def ask(self, request: Request, shape: Shape, send: Callable[[Request], Response], needed: Set[str]) -> Response:
        """The reply to as much of a request as the server takes. A `needed` feature is never left out.

        A refusal may be a fluke. So a feature is dropped only if the request works without it, and is then refused
        once more with it.
        """
        features: list[str] = []

        def attempt(*without: str) -> Response | Fault:
            known = {name for name, value in tuple(self._refused) if value in (None, _value(request, name))}
            shaped, features[:] = shape(request, known.union(without) - needed)
            try:
                response = send(shaped)
            except Fault as fault:
                if fault.kind is not Kind.REFUSED:
                    raise
                return fault
            for name in features:
                self._accepted.add(feature := (name, _value(request, name)))
                self._refusals.pop(feature, None)
            return response

        answer = attempt()
        if isinstance(answer, Fault) and all((name, _value(request, name)) in self._accepted for name in features):
            answer = attempt()  # All of it has worked before, so it is simply tried again.
        named: dict[str, str] = {}  # The features that a refusal has named, each with that refusal's words.
        guessed: dict[str, str] = {}  # Those left out on trial, after a refusal that named none.
        while isinstance(answer, Fault):
            if blamed := named_in(answer.said, features):
                if blamed in needed:
                    raise answer
                named, guessed = named | {blamed: answer.said}, {}
            elif suspects := [name for name in features if self._is_new(name) and name not in {*needed, "unstreamed"}]:
                guessed[suspects[0]] = answer.said
            else:
                raise answer
            answer = attempt(*named, *guessed)
        if not named and not guessed:
            return answer
        if not isinstance(again := attempt(), Fault):
            return again
        # Only the last guess is known to have mattered.
        for name, said in [*named.items(), *list(guessed.items())[-1:]]:
            self._give_up(name, _value(request, name), said)
        return self.ask(request, shape, send, needed) if len(guessed) > 1 else answer

    def _is_new(self, name: str) -> bool:
        return all(name != accepted for accepted, _ in tuple(self._accepted))

    def _give_up(self, name: str, value: str, said: str) -> None:
        self._refusals[name, value] += 1
        # One odd row must not cost all the others what has worked for them.
        permanent = (name, value) not in self._accepted or self._refusals[name, value] > 1
        if permanent:
            self._refused.add((name, None if self._is_new(name) else value))
        when = "from now on" if permanent else "for one call"
        message = f"{self._model} refused {_FEATURES[name][1]} ({said}), and is asked without that {when}."
        warnings.warn(message, ModelWarning, stacklevel=1)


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


def response_format(asked: dict[str, Any] | None, without: Set[str], rejected: Set[str]) -> dict[str, Any] | None:
    """The schema less the keywords that a provider rejects, else JSON mode, else nothing."""
    if asked is None:
        return None
    if "schema" in asked and "schema" not in without:
        return {**asked, "schema": without_keywords(asked["schema"], rejected)} if rejected else asked
    return None if "json" in without else {"type": "json_object"}


def _value(request: Request, feature: str) -> str:
    return repr(getattr(request.config, _VALUES[feature])) if feature in _VALUES else ""
