"""The service for Python callers, on any thread or event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Self, TypeVar, Unpack

from ise_dspy.deliberators.records import Scenario
from ise_dspy.errors import LogError
from ise_dspy.keywords import ServiceKeywords
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.programs.program import Program, Source
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.loop_thread import LoopThread
from ise_dspy.serving.messages import (
    ClearTaste,
    Event,
    Feedback,
    ForUser,
    Health,
    PendingEvent,
    QuietKind,
    ServedVerdict,
)
from ise_dspy.serving.options import ServiceOptions

T = TypeVar("T")
User = str | int | None


class Service:
    """Wraps a program, a program file or a variant's name. It is safe to share between threads and tasks.

    The options are those of `ise serve`, such as `log`, `cooldown`, `quiet_hours`, `explore`, `fallback` and `model`.
    Every decision runs on the service's one event loop, and its verdict is in the log before it is returned.
    """

    def __init__(self, program: Source, **options: Unpack[ServiceKeywords]) -> None:
        self._service = AsyncService(program, ServiceOptions.of(options))
        self._thread: LoopThread | None = None
        self._closed = False
        renew_in_every_process(self)

    def renew(self) -> None:
        """A forked process inherits neither the loop nor the log's thread."""
        if self._thread:
            self._service.renew()
        self._thread, self._lock = None, threading.Lock()

    @property
    def program(self) -> Program:
        return self._service.program.program

    @property
    def program_id(self) -> str:
        """The program's name in the log, which changes with its model, prompts, weights or threshold."""
        return self._service.program.id

    def decide(
        self,
        scenario: Scenario,
        *,
        user: User = None,
        threshold: float | None = None,
        event_id: str | int | None = None,
        urgent: bool = False,
        timezone: str | None = None,
    ) -> ServedVerdict:
        """The verdict, with its `id`. With no `fallback`, a failure raises.

        `threshold` and `timezone` are this user's own. The same `user` and `event_id` get the same verdict again. An
        `urgent` ACT passes every hold; otherwise the service asks whether it is.
        """
        event = _event(scenario, user=user, threshold=threshold, event_id=event_id, urgent=urgent, timezone=timezone)
        return self._call(self._service.decide, event)

    async def adecide(
        self,
        scenario: Scenario,
        *,
        user: User = None,
        threshold: float | None = None,
        event_id: str | int | None = None,
        urgent: bool = False,
        timezone: str | None = None,
    ) -> ServedVerdict:
        """`decide`, without blocking the event loop. A cancelled decision still ends, but does not count as told."""
        event = _event(scenario, user=user, threshold=threshold, event_id=event_id, urgent=urgent, timezone=timezone)
        return await self._acall(self._service.decide, event)

    def pending(self, user: User = None) -> list[PendingEvent]:
        """The held events that can now be told, oldest first. Each is given once; tell them together."""
        return self._call(self._service.pending, ForUser.of({"user": user}))

    async def apending(self, user: User = None) -> list[PendingEvent]:
        return await self._acall(self._service.pending, ForUser.of({"user": user}))

    def feedback(self, id: str, label: str) -> None:
        """Record what the right verdict was: ACT or ABSTAIN. Later feedback replaces earlier."""
        self._call(self._service.feedback, Feedback.of({"id": id, "label": label}))

    async def afeedback(self, id: str, label: str) -> None:
        await self._acall(self._service.feedback, Feedback.of({"id": id, "label": label}))

    def taste(self, user: User) -> list[QuietKind]:
        """The kinds of event that a user has quietened."""
        return self._call(self._service.taste, ForUser.of({"user": user}))

    def clear_taste(self, user: User, id: str | None = None) -> int:
        """Let the kind with this `id`, or every kind, be told again. It returns how many ratings no longer count."""
        return self._call(self._service.clear_taste, ClearTaste.of({"user": user, "id": id})).cleared

    def health(self) -> Health:
        return self._call(self._service.health)

    def replace(self, program: Source) -> None:
        """Serve another program from now on. Decisions under way end on the old one, which stays if this fails."""
        self._service.replace(program)

    def close(self) -> None:
        """Finish the decisions under way, and close the log."""
        with self._lock:
            closed, self._closed = self._closed, True
        if self._thread and not closed:
            self._thread.close(self._service.log.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def _call(self, operation: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        with self._lock:
            result = self._started().submit(operation(*arguments))
        return result.result()

    async def _acall(self, operation: Callable[..., Coroutine[Any, Any, T]], request: Any) -> T:
        with self._lock:
            thread = self._started()
            gone = thread.loop.create_future()
            result = asyncio.wrap_future(thread.submit(operation(request, gone)))
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            result.add_done_callback(asyncio.Future.exception)  # Nobody is left to hear of a failure.
            with suppress(RuntimeError):  # The service has been closed meanwhile.
                thread.loop.call_soon_threadsafe(gone.set_result, None)
            raise

    def _started(self) -> LoopThread:
        if self._closed:
            raise LogError("This service has been closed. Make a new one.")
        self._thread = self._thread or LoopThread()
        return self._thread


def _event(scenario: Scenario, **fields: Any) -> Event:
    return Event.of({"scenario": scenario, **fields})
