"""A replay as a page: each user's days as timelines, and what each limit stopped."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from typing import NamedTuple

from ise_dspy.evaluation.timeline import Replay, ReplayedEvent
from ise_dspy.reporting import replay as tables
from ise_dspy.reporting.page.templating import render

MAX_MOMENTS = 20_000  # This bounds the page's size.


class Moment(NamedTuple):
    """An event on a timeline. One that waited is there twice: when it was `held`, and when it was `told`."""

    time: datetime
    lane: str
    event: ReplayedEvent


def as_html(result: Replay) -> str:
    days: dict[tuple[str, date], list[Moment]] = defaultdict(list)
    for event in result.timeline:
        for moment in _moments(event):
            days[event.user, moment.time.date()].append(moment)
    # The page opens on the day with the most kinds of hold, and leaves out the quietest days first.
    order = sorted(days, key=lambda day: -len({(one.event.held, one.event.passed) for one in days[day]}))
    shown, room = {}, MAX_MOMENTS
    for day in order:
        if len(days[day]) <= room:
            shown[day] = sorted(days[day], key=lambda one: one.time.timestamp())
            room -= len(days[day])
    return render("replay", result=result, tables=tables, days=shown, left_out=len(days) - len(shown))


def _moments(event: ReplayedEvent) -> Iterator[Moment]:
    yield Moment(event.time, "held" if event.fate in ("told_later", "waiting", "expired") else event.fate, event)
    if event.fate == "told_later" and event.told_at:
        yield Moment(event.told_at, "told", event)
