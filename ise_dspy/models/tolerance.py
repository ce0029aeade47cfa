"""Learn from a server's refusals which features of a request it will not take."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any

from dspy.lm15 import Request

# The words by which a refusal names each feature.
_WORDS = {
    "thinking": r"thinking|reasoning.effort|chat_template_kwargs|\bthink\b",
    "seed": r"\bseed\b(?!-)",
    "schema": r"schema|response.?format|output_config|output.format|grammar|structured.output|guided|json mode",
    "json": r"json.object|response.?format|mime.?type|json mode|word 'json'",
    "logprobs": r"log.?prob",
    "limit": r"max_completion_tokens|(unsupported|unknown|unrecogni|extra).{0,60}max_tokens|max_tokens\W+(is )?not",
    "temperature": r"temperature",
}
# A server that takes these in general may still refuse one value: a schema too complex, a temperature too high.
_VALUES = {"schema": "response_format", "temperature": "temperature"}
_refused: defaultdict[Hashable, set[str]] = defaultdict(set)  # By server, for the life of the process.


def named_in(message: str, sent: Collection[str]) -> str | None:
    """The feature that a refusal blames: the first that it mentions, as in "temperature is fixed when thinking"."""
    places = {name: found.start() for name in sent if (found := re.search(_WORDS[name], message, re.IGNORECASE))}
    return min(places, key=places.__getitem__, default=None)


class Tolerance:
    """What one model at one address has taken and refused. A `needed` feature is never given up."""

    def __init__(self, server: Hashable, *, needed: set[str]) -> None:
        self._needed = needed
        self._refused = _refused[server]
        self._refused_values: list[tuple[str, Any]] = []
        self._proven: set[str] = set()
        self._kinds: set[tuple[bool, ...]] = set()

    def has_taken(self, request: Request) -> bool:
        return _kind(request) in self._kinds

    def refused(self, request: Request) -> set[str]:
        """The features to leave out of this request."""
        return self._refused | {name for name, value in self._refused_values if value == _value(request, name)}

    def give_up(self, request: Request, features: list[str], message: str, guesses: list[str]) -> bool:
        """Drop the feature that a refusal names, or else add one to `guesses`. False if nothing can be dropped."""
        # What has worked is not to blame, and one odd row must not cost all the others its use.
        untried = [name for name in features if name not in self._proven]
        blamed = named_in(message, [name for name in features if name in untried or name in _VALUES])
        if blamed is None:
            guess = [name for name in untried if name not in self._needed][:1]
            guesses += guess
            return bool(guess)
        if blamed in self._needed:
            return False
        if blamed in untried:
            self._refused.add(blamed)
        else:
            self._refused_values.append((blamed, _value(request, blamed)))
        guesses.clear()
        return True

    def succeeded(self, request: Request, features: list[str], guesses: list[str]) -> None:
        # Only the last guess is known to have mattered. The next request, still sent alone, tries the others again.
        self._refused.update(guesses[-1:])
        self._proven.update(features)
        if len(guesses) <= 1:
            self._kinds.add(_kind(request))


def _kind(request: Request) -> tuple[bool, ...]:
    config = request.config
    return config.response_format is None, config.logprobs is None, config.seed is None


def _value(request: Request, feature: str) -> Any:
    return getattr(request.config, _VALUES[feature])
