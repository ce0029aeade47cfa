"""Whether an event is of a kind that its user has quietened: about three dismissals, with no welcome since."""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import numpy as np

from ise_dspy.data.log_tables import DAY
from ise_dspy.serving.history import Past
from ise_dspy.serving.similarity import Similarity

DISMISSALS = 3
HALF_LIFE = 30 * DAY  # A kind is quiet while its dismissals, halved this often, add up to more than `DISMISSALS - 1`.

# These cosines were set on benchmarks/month/development.txt.
UNRELATED = 0.1  # The median between events of different kinds.
COHERENT = 0.14  # The least among the dismissals of one kind, on average.
LOOSEST, TIGHTEST = 0.21, 0.42  # The bounds on the cut for an event's mean cosine to them.
PER_DOUBLING = 0.03  # The more dismissals there are, the closer three of them come by chance.
ENOUGH_WELCOMES = 5

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


class Kind(NamedTuple):
    """Its dismissals, newest first, and when they will have faded."""

    dismissals: list[Past]
    until: float


async def quiet_kind(
    event: Past, ratings: Sequence[Past], similarity: Similarity, read_background: Callable[[], Awaitable[list[str]]]
) -> Kind | None:
    """The quietened kind that an event is of, at its time. `ratings` are newest first."""
    dismissed = np.array([rating.label == "ABSTAIN" for rating in ratings])
    if dismissed.sum() < DISMISSALS:
        return None
    [to_event] = await _Cosines(similarity, []).between([event], ratings)
    if to_event[_nearest(to_event, dismissed)].mean() < LOOSEST:
        return None

    cosines = _Cosines(similarity, await read_background())
    await cosines.set_floor(event)
    [to_event] = await cosines.between([event], ratings)
    among = await cosines.between([ratings[index] for index in _nearest(to_event, dismissed)], ratings)
    overruled = ~dismissed & [rating.held == "taste" for rating in ratings]
    return _unless_faded([ratings[index] for index in _members(to_event, among, dismissed, overruled)], event.time)


class _Cosines:
    """Events that all carry the same boilerplate are all alike. So the sentences that most of a user's `background`
    events share are left out, and only a cosine beyond the background's counts.
    """

    def __init__(self, similarity: Similarity, background: Sequence[str]) -> None:
        self._similarity, self._background, self._floor = similarity, sorted(set(background)), UNRELATED
        counts = Counter(sentence for text in self._background for sentence in set(_SENTENCE_END.split(text)))
        self._boilerplate = {
            sentence for sentence, count in counts.items() if count > max(len(self._background) / 2, 1)
        }

    async def set_floor(self, event: Past) -> None:
        if event.text and self._background:
            usual = await self._similarity.between([self._own(event.text)], [*map(self._own, self._background)])
            self._floor = float(np.clip(np.median(usual), UNRELATED, 0.9))

    async def between(self, events: Sequence[Past], others: Sequence[Past]) -> np.ndarray:
        """Where the log has no text, only copies are alike."""
        found = await self._similarity.between(
            *([self._own(one.text or "") for one in side] for side in (events, others))
        )
        found = UNRELATED + (found - self._floor) * (1 - UNRELATED) / (1 - self._floor)
        for row, one in enumerate(events):
            for column, other in enumerate(others):
                if not (one.text and other.text):
                    found[row, column] = one.fingerprint is not None and one.fingerprint == other.fingerprint
        return found

    def _own(self, text: str) -> str:
        if not self._boilerplate:
            return text
        return " ".join(sentence for sentence in _SENTENCE_END.split(text) if sentence not in self._boilerplate) or text


def _nearest(to_event: np.ndarray, dismissed: np.ndarray) -> np.ndarray:
    return np.argsort(np.where(dismissed, -to_event, np.inf), kind="stable")[:DISMISSALS]


def _members(to_event: np.ndarray, among: np.ndarray, dismissed: np.ndarray, overruled: np.ndarray) -> np.ndarray:
    """The indices of the dismissals that stand against an event. `among` compares its nearest with every rating.

    `overruled` marks the events that were welcomed though taste had held them.
    """
    nearest, to_kind = _nearest(to_event, dismissed), among.mean(axis=0)
    pairs = among[:, nearest][np.triu_indices(DISMISSALS, 1)]
    welcomed_others = to_event[~dismissed & ~overruled & (to_kind < TIGHTEST)]
    if len(welcomed_others) >= ENOUGH_WELCOMES:  # They show how near the other kinds come.
        cut = LOOSEST
    else:  # The more alike the dismissals, the narrower their kind.
        by_chance = LOOSEST + PER_DOUBLING * math.log2(dismissed.sum() / DISMISSALS)
        cut = min(max(0.75 * pairs.min(), by_chance), TIGHTEST)

    closeness, (_, second, third) = to_event[nearest].mean(), to_event[nearest]
    all_three_count = pairs.mean() >= COHERENT and second >= 0.8 * cut and third >= 0.3 * second
    if not all_three_count or closeness < max(cut, np.sort(welcomed_others)[-DISMISSALS:].sum() / DISMISSALS):
        return np.array([], int)
    of_kind = to_kind >= np.where(dismissed | overruled, cut, TIGHTEST)
    of_kind[nearest] = True
    welcomes = ~dismissed & (of_kind | (to_event >= max(closeness, TIGHTEST)))
    return np.flatnonzero(dismissed & of_kind & (welcomes.cumsum() == 0))


def _unless_faded(dismissals: list[Past], now: float) -> Kind | None:
    if len(dismissals) < DISMISSALS:
        return None
    weight = sum(0.5 ** ((now - dismissal.time) / HALF_LIFE) for dismissal in dismissals)
    until = now + HALF_LIFE * math.log2(weight / (DISMISSALS - 1))
    return Kind(dismissals, until) if until > now else None
