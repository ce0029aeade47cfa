"""How alike two events are: by a sentence encoder where it can read both, and else by the words that they share."""

import asyncio
import logging
import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from ise_dspy.deliberators.tiers.checkpoints import EncoderError
from ise_dspy.deliberators.tiers.encoder import ENGLISH, Encoder
from ise_dspy.errors import InputError

ENCODER_TIMEOUT = 5.0  # A first use downloads it, and no event waits longer for that.
STEM = 5  # Letters.
# Word overlap is mapped onto the encoder's scale, so that one set of cuts serves both.
OVERLAPS, COSINES = (0.0, 0.2, 1.0), (0.1, 0.42, 1.0)

_HAN = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")
_HAN_STOP_WORDS = set("的了是在有你我他她它这那个一不没还要就都也和吧啦请今天已经到上下过去来得该别忘记")
_WORD = re.compile(r"[^\W\d_]{2,}")

logger = logging.getLogger("ise_dspy.serving")


class Similarity:
    def __init__(self, encoder: str | None) -> None:
        self._encoder = None if encoder == "none" else Encoder(name=encoder or ENGLISH)
        if encoder and self._encoder:  # One that the user names must load. The default is loaded on first use.
            try:
                self._encoder = self._encoder.pinned()
            except EncoderError as error:
                raise InputError(f"{error} Check --encoder.") from None

    async def between(self, texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
        """A cosine for each of `texts` with each of `others`."""
        if self._encoder:
            try:
                async with asyncio.timeout(ENCODER_TIMEOUT):
                    return await asyncio.to_thread(similarities, texts, others, self._encoder)
            except TimeoutError:
                pass
            except EncoderError as error:
                self._encoder = None
                logger.warning(f"Repeats and taste now go by shared words alone. {error}")
        return similarities(texts, others, None)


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
