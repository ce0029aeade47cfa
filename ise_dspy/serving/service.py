"""A program in production: limits for each user, a fallback, a log, and feedback."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self
from weakref import WeakValueDictionary

from ise_dspy.data.tables import quoted
from ise_dspy.deliberators.records import Scenario
from ise_dspy.deliberators.tiers.cascade import Route
from ise_dspy.errors import (
    BadReplyError,
    BudgetError,
    DeadlineError,
    InputError,
    OutageError,
    OverloadError,
    TooLongError,
    UnknownDecisionError,
)
from ise_dspy.models.meter import Meter
from ise_dspy.models.pace import Pace
from ise_dspy.programs.program import Program, Source, in_background, models_of, starting_point, verdict_within
from ise_dspy.programs.verdict import Verdict
from ise_dspy.serving.breaker import Breaker
from ise_dspy.serving.entry import Entry, ServedVerdict
from ise_dspy.serving.log import Log
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.release import Release
from ise_dspy.serving.spending import DailyMeter

FAULTS = {DeadlineError: "timeout", OutageError: "outage", BudgetError: "budget", BadReplyError: "bad_reply"}


class Service:
    """Wraps a program, a program file or a variant's name. It is safe to share between threads and tasks.

    The options are those of `ise serve`, such as `log`, `cooldown`, `max_per_day`, `explore`, `fallback` and `model`.
    A verdict is in the log before it is returned.
    """

    def __init__(self, program: Source, **options: Any) -> None:
        self._given = ServiceOptions.of(options)
        self.options = starting_point(program, self._given)[1]  # With the limits that a `Program` came with.
        self._release = Release(program, self._given)
        self.log, self.breaker, self._pace = Log(self.options), Breaker(), Pace(self.options)
        self._seats = threading.Semaphore(self.options.max_in_flight or 2**31)
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._take_up(self._release)

    @property
    def program(self) -> Program:
        return self._release.program

    @property
    def program_id(self) -> str:
        """The program's name in the log, which changes with its model, prompts, weights or threshold."""
        return self._release.id

    @property
    def timeout(self) -> float:
        return self._release.timeout

    def decide(
        self, scenario: Scenario, *, user: str | int | None = None, threshold: float | None = None
    ) -> ServedVerdict:
        """The verdict, with its `id`. `threshold` is this user's own. With no `fallback`, a failure raises."""
        release = self._release
        entry, text = self._screened(release, scenario, user, threshold)
        if entry.verdict:
            self.log.add(entry).wait()
        else:
            self._deliberate(release, entry, text)
        return entry.served()

    async def adecide(
        self, scenario: Scenario, *, user: str | int | None = None, threshold: float | None = None
    ) -> ServedVerdict:
        """`decide`, without blocking the event loop. A cancelled decision still ends, and is logged."""
        release = self._release
        entry, text = self._screened(release, scenario, user, threshold)
        if entry.verdict:
            await self.log.add(entry).await_commit()
        else:
            await asyncio.wrap_future(in_background(lambda: self._deliberate(release, entry, text)))
        return entry.served()

    def feedback(self, id: str, label: str) -> None:
        """Record what the right verdict was: ACT or ABSTAIN. Later feedback replaces earlier."""
        if not isinstance(label, str) or (right := label.strip().upper()) not in ("ACT", "ABSTAIN"):
            raise InputError(f"A label is what the right verdict was, ACT or ABSTAIN, not {quoted(label)}.")
        if not (isinstance(id, str) and id.isascii() and id.isalnum() and self.log.rate(id, right)):
            raise UnknownDecisionError(f"The log has no decision {quoted(id)}. Give a verdict's id, if not yet pruned.")

    async def afeedback(self, id: str, label: str) -> None:
        await asyncio.to_thread(self.feedback, id, label)

    def replace(self, program: Source) -> None:
        """Serve another program from now on. Decisions under way end on the old one, which stays if this fails."""
        self._take_up(Release(program, self._given))

    def close(self) -> None:
        self.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def _take_up(self, release: Release) -> None:
        models_of(release.program, self._meter())  # A missing key, endpoint or price is refused now.
        self.log.enrol(release.row())
        self._release = release

    def _meter(self) -> Meter:
        options = self.options
        return DailyMeter(options, self._pace, self.log) if options.caps_spending else Meter(options, self._pace)

    def _screened(
        self, release: Release, scenario: Scenario, user: Any, threshold: float | None
    ) -> tuple[Entry, Route]:
        entry, text, verdict = release.receive(scenario, user, threshold)
        if verdict:
            entry.settle(verdict, self.options.explore)
        return entry, text

    def _deliberate(self, release: Release, entry: Entry, text: Route) -> None:
        with self._seat(), self._turn(entry.user, patience=release.timeout / 2):
            try:
                if self.options.limits_users and (why := self.log.limit_on(entry.user)):
                    entry.silence("limit", why)
                else:
                    entry.settle(self._ask(release, entry, text), self.options.explore)
            except tuple(FAULTS) as error:
                entry.fault = next(name for kind, name in FAULTS.items() if isinstance(error, kind))
                if self.options.fallback is None:
                    self.log.add(entry).wait()
                    raise
                why = f"The model gave no verdict ({entry.fault})."
                if self.options.fallback == "abstain":
                    entry.silence("fallback", why)
                else:
                    verdict = release.standing_in(text, entry.threshold)
                    entry.settle(replace(verdict, decided_by="fallback", rationale=f"{why} {verdict.rationale}"))
            self.log.add(entry).wait()

    def _ask(self, release: Release, entry: Entry, text: Route) -> Verdict:
        meter, left = self._meter(), round(release.timeout - entry.age, 2)
        with self.breaker.guard(meter):
            try:
                return verdict_within(release.program, models_of(release.program, meter), text, left, entry.threshold)
            except TooLongError:
                raise
            except InputError as error:  # The scenario has been checked, so this is no fault of the caller's.
                raise OutageError(str(error)) from None
            finally:
                entry.calls, entry.cost = meter.usage.calls, meter.usage.cost if meter.usage.calls else 0.0

    @contextmanager
    def _seat(self) -> Iterator[None]:
        if not self._seats.acquire(blocking=False):
            waiting = f"{self.options.max_in_flight} decisions are waiting for the model already"
            raise OverloadError(f"{waiting}. Try again shortly, or raise --max-in-flight.")
        try:
            yield
        finally:
            self._seats.release()

    @contextmanager
    def _turn(self, user: str, patience: float) -> Iterator[None]:
        """A user's events take turns, so those behind an ACT cost no call. The limit itself is the log's to keep."""
        with self._lock:
            turn = self._turns.setdefault(user, threading.Lock())
        held = self.options.limits_users and turn.acquire(timeout=patience)
        try:
            yield
        finally:
            if held:
                turn.release()
