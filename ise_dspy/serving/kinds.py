"""The kinds of event that a user has quietened: clusters of three or more dismissals, with no welcome since."""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ise_dspy.data.log_tables import DAY
from ise_dspy.serving.history import Past
from ise_dspy.serving.similarity import UNRELATED, Similarity

DISMISSALS = 3
HALF_LIFE = 30 * DAY  # A kind is quiet while its dismissals, halved this often, add up to more than `DISMISSALS - 1`.

# These cosines were set on benchmarks/month/development.txt.
LINKED = 0.06  # The least average between the two halves of a cluster.
LOOSEST, TIGHTEST = 0.21, 0.42  # The bounds on the cut for an event's cosine to the centroid of a kind.
MARGIN = 0.05  # By which that must exceed its cosine to a welcomed event.
CLEARLY = 0.52  # From here, a welcomed event is surely of the kind.
SAME_EVENT = 0.75  # Two dismissals this alike say little of a kind's breadth, so a third must be clearly like them.
UNRELATED_AT_FIRST = 0.15  # A cautious guess at the cosine between different kinds, until welcomes show it.

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


class Kind(NamedTuple):
    """A cluster's `dismissals`, newest first, and when they will have faded. The arrays run over all the ratings."""

    dismissals: list[Past]
    until: float
    centroid: np.ndarray
    cut: float
    other_welcomes: np.ndarray

    def covers(self, to_ratings: np.ndarray) -> bool:
        """Whether an event with these cosines is near its centroid, and clearly nearer than to any welcomed event."""
        return bool(to_ratings @ self.centroid > (to_ratings[self.other_welcomes] + MARGIN).max(initial=self.cut))


async def quiet_kind_of(
    event: Past, ratings: Sequence[Past], similarity: Similarity, read_background: Callable[[], Awaitable[list[Past]]]
) -> Kind | None:
    """The quietened kind that an event is of, at its time. `ratings` are newest first."""
    dismissals = [rating for rating in ratings if rating.label == "ABSTAIN"]
    if len(dismissals) < DISMISSALS or (await _cosines([event], dismissals, similarity)).max() < LOOSEST:
        return None  # Most events end here, before the background is read and encoded.
    cosines = await _adjusted_cosines([event, *ratings], similarity, await read_background())
    return next((kind for kind in _kinds(ratings, cosines[1:, 1:], event.time) if kind.covers(cosines[0, 1:])), None)


async def quiet_kinds(
    ratings: Sequence[Past], similarity: Similarity, background: Sequence[Past], now: float
) -> list[Kind]:
    """Every quietened kind, the one dismissed last first."""
    if sum(rating.label == "ABSTAIN" for rating in ratings) < DISMISSALS:
        return []
    kinds = _kinds(ratings, await _adjusted_cosines(ratings, similarity, background), now)
    return sorted(kinds, key=lambda kind: ratings.index(kind.dismissals[0]))


def _kinds(ratings: Sequence[Past], cosines: np.ndarray, now: float) -> list[Kind]:
    welcomed = np.array([rating.label == "ACT" for rating in ratings])
    was_held = np.array([rating.held == "taste" for rating in ratings])
    dismissed, kinds = np.flatnonzero(~welcomed), []
    for cluster in _clusters(cosines[np.ix_(dismissed, dismissed)]):
        members = np.sort(dismissed[cluster])
        within = cosines[np.ix_(members, members)]
        centroid = np.isin(np.arange(len(ratings)), members) / math.sqrt(within.sum())
        cut = float(np.clip(0.75 * within.min(), LOOSEST, TIGHTEST))  # The more alike they are, the narrower the kind.

        # A welcome undoes the dismissals before it if it is clearly of this kind, or was held as one of it.
        own_welcomes = welcomed & (cosines @ centroid >= np.where(was_held, cut, CLEARLY))
        standing = [ratings[index] for index in members if not own_welcomes[:index].any()]
        if len(standing) >= DISMISSALS and (until := _faded_at(standing, now)) > now:
            kinds.append(Kind(standing, until, centroid, cut, welcomed & ~own_welcomes))
    return kinds


def _clusters(cosines: np.ndarray) -> list[list[int]]:
    """Average-linkage clusters of at least `DISMISSALS`. One takes in nothing less than half as alike as its own."""
    from scipy.cluster.hierarchy import linkage, to_tree  # It is slow to import.

    def under(node: Any) -> list[Any]:
        if node.count < DISMISSALS:
            return []
        parts, likeness = under(node.left) + under(node.right), 1 - node.dist

        def can_join(half: Any) -> bool:
            if half.count >= DISMISSALS:
                return half.id in [part.id for part in parts] and likeness >= (1 - half.dist) / 2
            return half.is_leaf() or 1 - half.dist < SAME_EVENT or likeness >= LOOSEST

        return [node] if likeness >= LINKED and can_join(node.left) and can_join(node.right) else parts

    distances = (1 - cosines[np.triu_indices(len(cosines), 1)]).clip(0)
    return [node.pre_order() for node in under(to_tree(linkage(distances, "average")))]


def _faded_at(dismissals: Sequence[Past], now: float) -> float:
    weight = sum(0.5 ** ((now - dismissal.time) / HALF_LIFE) for dismissal in dismissals)
    return now + HALF_LIFE * math.log2(weight / (DISMISSALS - 1))


async def _adjusted_cosines(events: Sequence[Past], similarity: Similarity, background: Sequence[Past]) -> np.ndarray:
    """Between each two events, scaled so that different kinds are as far apart for this user as for any other.

    The user's welcomes, and the `background` of events that the program passed over, show how alike those are.
    """
    everything = _without_boilerplate([*events, *background], background)
    cosines, to_background = np.hsplit(await _cosines(everything[: len(events)], everything, similarity), [len(events)])
    dismissed, welcomed = ([event.label == label for event in events] for label in ("ABSTAIN", "ACT"))
    to_welcomes = cosines[dismissed].mean(axis=0)[welcomed]
    of_other_kinds = to_welcomes[to_welcomes < TIGHTEST]  # A user may once have welcomed what they now dismiss.
    by_welcomes = np.median([*of_other_kinds, *[UNRELATED_AT_FIRST] * DISMISSALS])
    by_background = np.median(to_background[dismissed]) if background else 0
    return 1 - (1 - cosines) * (1 - UNRELATED) / (1 - np.clip(max(by_welcomes, by_background), UNRELATED, 0.9))


def _without_boilerplate(events: Sequence[Past], background: Sequence[Past]) -> list[Past]:
    """Leave out the sentences that most of the `background` share, which would make all events alike."""
    texts = {event.text or "" for event in background}
    counts = Counter(sentence for text in texts for sentence in set(_SENTENCE_END.split(text)))

    def own(text: str) -> str:
        return " ".join(part for part in _SENTENCE_END.split(text) if counts[part] <= max(len(texts) / 2, 1)) or text

    return [event._replace(text=event.text and own(event.text)) for event in events]


async def _cosines(events: Sequence[Past], others: Sequence[Past], similarity: Similarity) -> np.ndarray:
    """Between their topics. Where the log has no text, only copies are alike."""
    texts, other_texts = ([one.text or "" for one in side] for side in (events, others))
    cosines = await similarity.between(texts, other_texts, by_topic=True)
    cosines *= np.outer([*map(bool, texts)], [*map(bool, other_texts)])
    copies = np.equal.outer(*([one.fingerprint or one.id for one in side] for side in (events, others)))
    return np.where(copies, 1, cosines)
