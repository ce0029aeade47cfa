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
# Word overlap is mapped onto the encoder's scale, so that one set of cuts serves both.
OVERLAPS, COSINES = (0.0, 0.2, 1.0), (0.1, 0.42, 1.0)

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

    async def between(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        """A cosine for each of `texts` with each of `others`."""
        return await asyncio.to_thread(similarities, texts, others, await self._loaded())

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


def similarities(texts: Sequence[str], others: Sequence[str], encoder: Encoder | None) -> np.ndarray:
    found = np.full((len(texts), len(others)), np.nan)
    if encoder:
        rows, columns = ([n for n, text in enumerate(side) if encoder.reads(text)] for side in (texts, others))
        if rows and columns:
            left, right = encoder.encode([texts[n] for n in rows]), encoder.encode([others[n] for n in columns])
            found[np.ix_(rows, columns)] = left @ right.T
    if (unread := np.isnan(found)).any():
        terms = {text: _terms(text) for text in (*texts, *others)}
        overlaps = [_overlap(terms[texts[row]], terms[others[column]]) for row, column in np.argwhere(unread)]
        found[unread] = np.interp(overlaps, OVERLAPS, COSINES)
    return found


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
