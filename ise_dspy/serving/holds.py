"""Whether to tell this user now. The program has already said that the event is worth telling."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from ise_dspy.serving.history import URGENT_WINDOW, History, Past, read_background
from ise_dspy.serving.kinds import quiet_kind_of
from ise_dspy.serving.limits import Held, limit_at
from ise_dspy.serving.log import Log
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.record import Record
from ise_dspy.serving.similarity import Similarity

SIMILAR = 0.35  # The cosine from which an event may be a repeat. It was set on benchmarks/month/development.txt.
MAX_CANDIDATES = 5


class Answer(NamedTuple):
    """To the second question: whether the event is urgent, and whether it repeats one of the candidates."""

    urgent: bool
    repeat: bool
    by: Literal["caller", "model", "screen"]


class Outcome(NamedTuple):
    """The event is told unless it is `held`. An urgent one names the hold that it `passed`.

    `waiting_copy` is the same event, already in `pending`.
    """

    held: Held | None = None
    passed: Held | None = None
    waiting_copy: Past | None = None


@dataclass(frozen=True)
class Situation:
    """What may stand in an ACT's way. `copies` have its very text, and `candidates` resemble it, the closest first."""

    now: float
    history: History
    repeat_window: float
    taste: Held | None
    limit: Held | None
    copies: list[Past]
    candidates: list[Past]

    @property
    def needs_answer(self) -> bool:
        """A copy of what was told within the minute is dropped whether it is urgent or not."""
        held = self.outcome(None).held
        if held and not held.waits and any(map(self._was_just_told, self.copies)):
            return False
        return bool(held or self.candidates)

    def outcome(self, answer: Answer | None) -> Outcome:
        same = self.copies or (self.candidates[:1] if answer and answer.repeat else [])
        waiting = next((past for past in same if past in self.history.waiting), None)
        told = [past for past in same if past not in self.history.waiting and self._age(past) < self.repeat_window]
        held = self.taste or (self._repeat_of(told[0]) if told else self.limit)
        if not (held and answer and answer.urgent):
            return Outcome(held, waiting_copy=waiting)

        # A caller who calls it urgent this time is escalating, so only an earlier urgent telling counts.
        alarms = [past for past in self.copies + (self.candidates if answer.repeat else []) if past.urgent]
        if answer.by != "caller":  # What was found routine a moment ago is not this emergency, however alike.
            alarms += self.copies or [past for past in same if past.urgent is None]
        if just_told := [*filter(self._was_just_told, alarms)]:
            return Outcome(self._repeat_of(just_told[0]))
        return Outcome(passed=held, waiting_copy=waiting)

    def _age(self, past: Past) -> float:
        return max(self.now - past.time, 0)

    def _was_just_told(self, past: Past) -> bool:
        return past not in self.history.waiting and self._age(past) < URGENT_WINDOW

    def _repeat_of(self, past: Past) -> Held:
        return Held("repeat", f"This user was told the same {self._age(past):,.0f} seconds ago, by decision {past.id}.")


class Holds:
    def __init__(self, options: ServiceOptions, log: Log, similarity: Similarity) -> None:
        self._options, self._log, self._similarity = options, log, similarity

    async def situation(self, record: Record, history: History) -> Situation:
        """Events with no user are many people's, so they share the limits but have no repeats and no taste."""
        now, window = record.now, self._options.repeat_window if record.user else 0
        limit = limit_at(now, history.interruptions, record.event.timezone, self._options)
        taste = await self._taste(record, history) if record.user else None

        # Whatever the window, an urgent event passes a hold only once a minute.
        reach = max(window, URGENT_WINDOW) if taste or limit else window
        earlier = [past for past in history.told if reach and now - past.time < reach] + history.waiting
        copies = [past for past in earlier if past.fingerprint == record.fingerprint]
        comparable = [past for past in earlier if past.text and past not in copies]
        compares = record.user and reach and not record.event.urgent
        candidates = await self._closest(record, comparable) if compares else []
        return Situation(now, history, window, taste, limit, copies, candidates)

    async def _closest(self, record: Record, earlier: list[Past]) -> list[Past]:
        if texts := [past.text or "" for past in earlier if past.text not in record.cosines]:
            [cosines] = await self._similarity.between([record.excerpt], texts)
            record.cosines.update(zip(texts, cosines, strict=True))
        similar = [past for past in earlier if record.cosines[past.text] >= SIMILAR]
        return sorted(similar, key=lambda past: -record.cosines[past.text])[:MAX_CANDIDATES]

    async def _taste(self, record: Record, history: History) -> Held | None:
        event = Past(record.id, record.now, record.excerpt, record.fingerprint)
        background = partial(self._log.read, read_background, record.user)
        kind = await quiet_kind_of(event, history.ratings, self._similarity, background)
        if kind is None:
            return None
        dismissed = f"This user has dismissed {len(kind.dismissals)} events of this kind"
        return Held("taste", f"{dismissed}, the latest of them decision {kind.dismissals[0].id}.")
