"""How alike two events are: by a sentence encoder where it can read both, and else by the words that they share."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache

import numpy as np

from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.models.waiting import in_thread
from ise_dspy.programs.verdict import as_our_errors

LOAD_TIMEOUT = 10.0  # Seconds from the encoder's first use, which may download it. Then words stand in until it loads.
STEM = 5  # Letters.
UNRELATED = 0.05  # The median cosine between the topics of different kinds of event.
# Word overlap is mapped onto the encoder's scale, so that one set of cuts serves both.
OVERLAPS, COSINES = (0.0, 0.2, 1.0), (UNRELATED, 0.42, 1.0)
# What events of any kind say. An event's topic is its vector, less the directions of these.
NO_TOPIC = (
    *("reminder", "now", "today", "tonight", "tomorrow", "this morning", "this afternoon", "this evening"),
    *("this week", "next week", "this month", "this year", "on Monday", "on Thursday", "on Friday", "at the weekend"),
    *("in ten minutes", "in an hour", "for two hours", "in three days", "at five o'clock"),
    *("Reminder: it is time to do something today", "Don't forget to do it", "The user has not done it yet"),
)

_HAN = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")
_HAN_STOP_WORDS = set("的了是在有你我他她它这那个一不没还要就都也和吧啦请今天已经到上下过去来得该别忘记")
_WORD = re.compile(r"[^\W\d_]{2,}")

logger = logging.getLogger("ise_dspy.serving")


class Similarity:
    """An encoder that the user names must load at once. Otherwise it is the screen's, or the default on first use."""

    def __init__(self, named: str | None, screens: Encoder | None = None) -> None:
        self._encoder = None if named == "none" else screens or Encoder()
        self._loading: Future[Encoder] | None = None
        if named and self._encoder:
            with as_our_errors():
                self._encoder = Encoder(name=named).pinned()

    async def between(self, texts: Sequence[str], others: Sequence[str], *, by_topic: bool = False) -> np.ndarray:
        """A cosine for each of `texts` with each of `others`."""
        return await asyncio.to_thread(similarities, texts, others, await self._loaded(), by_topic=by_topic)

    async def _loaded(self) -> Encoder | None:
        if self._encoder is None:
            return None
        if self._loading is None:
            self._loading, self._wait_until = in_thread(self._encoder.pinned), time.monotonic() + LOAD_TIMEOUT
        while not self._loading.done() and time.monotonic() < self._wait_until:
            await asyncio.sleep(0.02)
        if self._loading.done() and (error := self._loading.exception()) and self._encoder:
            self._encoder = None
            logger.warning(f"Repeats and taste now go by shared words alone. {error}")
        return self._encoder if self._loading.done() else None


def similarities(
    texts: Sequence[str], others: Sequence[str], encoder: Encoder | None, *, by_topic: bool = False
) -> np.ndarray:
    found = np.full((len(texts), len(others)), np.nan)
    if encoder and (read := [text for text in {*texts, *others} if encoder.reads(text)]):
        vectors = encoder.encode(read)
        if by_topic:
            vectors = vectors - vectors @ (basis := _no_topic(encoder)) @ basis.T
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        known, unknown = dict(zip(read, vectors, strict=True)), np.full_like(vectors[0], np.nan)
        left, right = (np.array([known.get(text, unknown) for text in side]) for side in (texts, others))
        found = left @ right.T
    if (unread := np.isnan(found)).any():
        terms = {text: _terms(text) for text in (*texts, *others)}
        overlaps = [_overlap(terms[texts[row]], terms[others[column]]) for row, column in np.argwhere(unread)]
        found[unread] = np.interp(overlaps, OVERLAPS, COSINES)
    return found


@cache
def _no_topic(encoder: Encoder) -> np.ndarray:
    """An orthonormal basis, in columns."""
    return np.linalg.qr(encoder.encode(NO_TOPIC).T)[0]


def _terms(text: str) -> set[str]:
    """The stems of its content words, and its Chinese characters, alone and in pairs."""
    pairs = {run[start : start + 2] for run in _HAN.findall(text) for start in range(len(run) - 1)}
    words = _WORD.findall(_HAN.sub(" ", text).casefold())
    characters = set("".join(_HAN.findall(text))) - _HAN_STOP_WORDS
    return pairs | characters | {word.removesuffix("s")[:STEM] for word in words if word not in _stop_words()}


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other)) if one and other else 0.0


@cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # It is slow to import.

    return ENGLISH_STOP_WORDS | {"ve", "ll", "haven", "hasn", "isn", "don", "user", "today", "time"}
