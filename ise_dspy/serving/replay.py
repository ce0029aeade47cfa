"""Run past events through the service on their own clock, with a log of its own that is then thrown away."""

import asyncio
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack
from zoneinfo import ZoneInfo

import sqlalchemy as sql

from ise_dspy.data.log import opened
from ise_dspy.data.log_tables import DECISIONS
from ise_dspy.errors import BadReplyError, BudgetError, InputError, TooLongError
from ise_dspy.evaluation.activity import too_many_urgent
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.evaluation.timeline import Fate, Replay, ReplayedEvent
from ise_dspy.files import check_writable, write_whole
from ise_dspy.keywords import ReplayKeywords
from ise_dspy.optimise.estimate import Estimate, estimate_decisions, estimate_stage
from ise_dspy.programs.program import Source, models_of
from ise_dspy.reporting.page.replay import as_html
from ise_dspy.serving import taste
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.history import PENDING_EXPIRY
from ise_dspy.serving.limits import Held
from ise_dspy.serving.loop_thread import LoopThread
from ise_dspy.serving.past_events import PastEvent, ReplayOptions, read_events
from ise_dspy.serving.program import ServedProgram

LIMITS = {"cooldown", "max_per_day", "quiet_hours", "timezone", "repeat_window"}
ASKED_SHARE = 0.15  # Of the events, those that a dry run expects to need the second question.
MAX_SHOWN = 300  # Characters of a scenario.


def replay(
    program: Source, data: Any, *, out: str | os.PathLike[str] | None = None, **options: Unpack[ReplayKeywords]
) -> Replay:
    """What the service would have done with past events. The options are those of `ise replay`.

    Each user's `pending` is collected as soon as it can be, and labels are fed back as ratings of what was told.
    `out` names a page to write, with each user's days as timelines.
    """
    return run_replay(program, data, ReplayOptions.of(options), out=None if out is None else Path(out))


def run_replay(
    program: Source, data: Any, options: ReplayOptions, progress: Progress = QUIET, out: Path | None = None
) -> Replay:
    if options.log is not None:
        raise InputError("A replay writes to no real log, so it takes no --log. Give the past events as --data.")
    if out:
        if out.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out writes a page, so end {out} in .html. For the figures, use --json.")
        check_writable(out)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "replay.db")
        service = AsyncService(program, options.model_copy(update={"log": log, "max_in_flight": None}))
        events, notices = read_events(data, options, service.program.record_fields)
        thread = LoopThread()
        with progress.task("Replaying", len(events)) as advance:
            running = thread.submit(_Player(service).play(events, advance))
            try:
                ids = running.result()
            finally:
                running.cancel()
                thread.close(service.log.close())
        with opened(log) as connection:
            rows = {row.id: row for row in connection.execute(DECISIONS.select())}
    zone, end = options.timezone, events[-1].time
    timeline = [_replayed(past, rows.get(ids.get(index)), zone, end) for index, past in enumerate(events)]
    result = Replay.of(timeline, limits=options.model_dump(include=LIMITS), **_spent(list(rows.values()), notices))
    if out:
        write_whole(out, as_html(result))
    return result


def estimate_replay(program: Source, data: Any, options: ReplayOptions) -> Estimate:
    served = ServedProgram(program, options)
    texts = [str(past.event.scenario) for past in read_events(data, options, served.record_fields)[0]]
    decisions = estimate_decisions(served.program, texts)
    return (
        decisions + estimate_stage(served.program, served.question, texts, ASKED_SHARE) if served.can_ask else decisions
    )


class _Player:
    """Users are independent, so their events overlap in real time. Each user's own keep their order."""

    def __init__(self, service: AsyncService) -> None:
        self._service = service
        self._labels: dict[str, str | None] = {}
        self._due: dict[str, float] = {}  # When each user's waiting events can be collected.
        self._ids: dict[int, str] = {}

    async def play(self, events: Sequence[PastEvent], advance: Callable[[], object]) -> dict[int, str]:
        """The id of each verdict, by its event's position."""
        places = asyncio.Semaphore(models_of(self._service.program.program).threads)
        latest: dict[str | None, asyncio.Task] = {}

        async def in_turn(index: int, past: PastEvent, previous: asyncio.Task | None) -> None:
            if previous:
                await previous
            await self._decide(index, past)
            places.release()
            advance()

        try:
            async with asyncio.TaskGroup() as tasks:
                for index, past in enumerate(events):
                    await places.acquire()
                    latest[past.event.user] = tasks.create_task(in_turn(index, past, latest.get(past.event.user)))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        for user in list(self._due):
            await self._collect(user, events[-1].time)
        return self._ids

    async def _decide(self, index: int, past: PastEvent) -> None:
        user = past.event.user or ""
        await self._collect(user, past.time)
        try:
            verdict = await self._service.decide(past.event, replayed_at=past.time)
        except (BadReplyError, BudgetError, TooLongError):  # A live service would have refused this event alone.
            verdict = None
        if stopped := self._service.spending.replay_stopped:
            raise stopped
        if verdict:
            self._ids[index], self._labels[verdict.id] = verdict.id, past.label
            if verdict.decision == "ACT":
                await self._rate(verdict.id, past.time)
            elif verdict.held_until:
                self._due.setdefault(user, verdict.held_until.timestamp() + 1e-6)

    async def _collect(self, user: str, now: float) -> None:
        while user in self._due and (due := self._due[user]) <= now:
            del self._due[user]
            collected = await self._service.collect(user, due)
            if not isinstance(collected, Held):
                for event in collected:
                    await self._rate(event.id, due)
            elif collected.until:
                self._due[user] = collected.until

    async def _rate(self, id: str, now: float) -> None:
        if label := self._labels[id]:
            await self._service.log.write(taste.rate, id, label, now)


def _replayed(past: PastEvent, row: sql.Row | None, default_zone: str, end: float) -> ReplayedEvent:
    zone = ZoneInfo(past.event.timezone or default_zone)
    return ReplayedEvent(
        id=past.id,
        user=past.event.user or "",
        time=datetime.fromtimestamp(past.time, zone),
        scenario=str(past.event.scenario)[:MAX_SHOWN],
        label=past.label,
        probability=row and row.probability,
        fate=_fate(row, end) if row else "failed",
        held=row and row.held,
        passed=row and row.passed,
        told_at=datetime.fromtimestamp(row.told, zone) if row and row.told is not None else None,
    )


def _fate(row: sql.Row, end: float) -> Fate:
    if row.told is not None:
        return "told_later" if row.held else "told"
    if row.waiting:
        return "waiting" if end - row.time < PENDING_EXPIRY else "expired"
    return "dropped" if row.held else "silent"


def _spent(rows: Sequence[sql.Row], notices: list[str]) -> dict[str, Any]:
    costs, answers = [row.cost for row in rows], [row.urgent for row in rows if row.urgent_by == "model"]
    warning = too_many_urgent(sum(answers), len(answers))
    if by_screen := sum(row.urgent_by == "screen" for row in rows):
        notices = [
            *notices,
            f"No model answered {by_screen:,} second questions, so no reworded repeat was found there.",
        ]
    return {
        "second_questions": len(answers),
        "calls": sum(row.calls for row in rows),
        "cost": None if None in costs else sum(costs),
        "faults": dict(Counter(row.fault for row in rows if row.fault)),
        "warnings": [warning] if warning else [],
        "notices": notices,
    }
