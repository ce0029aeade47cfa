"""What became of each event of a replayed log, and the figures that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel

from ise_dspy.data.log_tables import Hold

Fate = Literal["silent", "told", "told_later", "waiting", "expired", "dropped", "failed"]


class ReplayedEvent(BaseModel):
    """Times are in the user's zone. Events that share a `told_at` were one interruption.

    `fate` is `silent` for the program's ABSTAIN, and `dropped` for a repeat, a quietened kind or a copy of an event
    that was waiting. `passed` is the hold that an urgent event passed.
    """

    id: str
    user: str
    time: datetime
    scenario: str
    label: Literal["ACT", "ABSTAIN"] | None
    probability: float | None
    fate: Fate
    held: Hold | None
    passed: Hold | None
    told_at: datetime | None

    @property
    def is_duplicate(self) -> bool:
        return self.fate == "dropped" and self.held != "taste"


class Totals(BaseModel):
    """`acts` were told at once, and `held` counts by hold the ACTs that were not. Together they are what the program
    `wanted` to tell. `precision` and `recall` are of what was told, at once or later, among labelled events.
    A dropped duplicate is no miss.
    """

    events: int
    users: int
    acts: int
    held: dict[str, int]
    told_later: int
    interruptions: int
    urgent_passed: int
    precision: float | None
    recall: float | None

    @property
    def wanted(self) -> int:
        return self.acts + sum(self.held.values())


class ReplayDay(Totals):
    """The events of one day in their users' own zones, and the interruptions that fell on it."""

    day: date


class Replay(Totals):
    """`limits` are the options that the holds ran under. `per_user_day` is the mean number of interruptions."""

    limits: dict[str, Any]
    per_user_day: float
    most_in_a_day: int
    second_questions: int
    calls: int
    cost: float | None
    faults: dict[str, int]
    days: list[ReplayDay]
    timeline: list[ReplayedEvent]
    warnings: list[str]
    notices: list[str]

    @classmethod
    def of(cls, timeline: Sequence[ReplayedEvent], **more: Any) -> Self:
        by_day = defaultdict(list)
        for event in timeline:
            by_day[event.time.date()].append(event)
        tellings = {(event.user, event.told_at) for event in timeline if event.told_at}
        daily = Counter(time.date() for _, time in tellings)
        per_user = Counter((user, time.date()) for user, time in tellings)
        totals = _totals(timeline, len(tellings))
        span = (max(by_day) - min(by_day)) // timedelta(days=1) + 1
        return cls(
            **totals,
            per_user_day=len(tellings) / totals["users"] / span,
            most_in_a_day=max(per_user.values(), default=0),
            days=[ReplayDay(day=day, **_totals(by_day[day], daily[day])) for day in sorted({*by_day, *daily})],
            timeline=list(timeline),
            **more,
        )


def _totals(events: Sequence[ReplayedEvent], interruptions: int) -> dict[str, Any]:
    told = Counter(event.label for event in events if event.told_at and event.label)
    wanted = sum(event.label == "ACT" and not event.is_duplicate for event in events)
    return {
        "events": len(events),
        "users": len({event.user for event in events}),
        "acts": sum(event.fate == "told" for event in events),
        "held": dict(Counter(event.held for event in events if event.held).most_common()),
        "told_later": sum(event.fate == "told_later" for event in events),
        "interruptions": interruptions,
        "urgent_passed": sum(event.passed is not None for event in events),
        "precision": told["ACT"] / told.total() if told else None,
        "recall": told["ACT"] / wanted if wanted else None,
    }
