"""The terms of a text, by which a screen scores it and a memory finds similar texts."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(f"[^\\W{_UNSPACED}]+|[{_UNSPACED}]")
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")


def words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def terms(text: str) -> list[str]:
    """Words and pairs of words."""
    found = words(text)
    return [*found, *map(" ".join, pairwise(found))]


def tfidf(counts: Mapping[str, int], idf: Mapping[str, float]) -> dict[str, float]:
    """The known terms as a vector of unit length, with sublinear term frequencies."""
    vector = {
        term: idf[term] if count == 1 else idf[term] * (1 + math.log(count))
        for term, count in counts.items()
        if term in idf
    }
    length = math.hypot(*vector.values()) or 1.0
    return {term: value / length for term, value in vector.items()}


def as_written(term: str) -> str:
    return _NEEDLESS_SPACE.sub("", term)
