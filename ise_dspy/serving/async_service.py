"""The service itself. All of it runs on one event loop: judge the event, apply the holds, log the verdict, answer."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from ise_dspy.data.log_tables import ABANDONED
from ise_dspy.data.tables import quoted
from ise_dspy.errors import IseError, LogError, UnknownDecisionError
from ise_dspy.programs.program import Source, starting_point
from ise_dspy.serving import pending, taste
from ise_dspy.serving.judge import Judge, fault_of
from ise_dspy.serving.limits import Held
from ise_dspy.serving.log import Log
from ise_dspy.serving.messages import (
    Cleared,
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
from ise_dspy.serving.program import ServedProgram
from ise_dspy.serving.record import STORED_VERDICT, Record
from ise_dspy.serving.retries import earlier_verdict, is_unanswered
from ise_dspy.serving.similarity import Similarity
from ise_dspy.serving.spending import Spending
from ise_dspy.serving.telling import Locks, Teller

draw = random.SystemRandom().random  # Forked workers would share a seeded generator's draws.

Gone = asyncio.Future | None
"""Done, with a result, once a client has stopped waiting. What it was given then does not count as told."""


class AsyncService:
    def __init__(self, program: Source, options: ServiceOptions) -> None:
        self._given = options if options.log_text else options.model_copy(update={"cache": False})  # Replies quote.
        self.options = starting_point(program, self._given)[1]  # With the limits that a `Program` came with.
        served = ServedProgram(program, self._given)
        self.similarity = Similarity(self.options.encoder, served.danger.encoder)
        self._connect()
        self._serve(served)

    def renew(self) -> None:
        """In a forked process, leave the parent's connections and whatever it had under way."""
        self.log.database.engine.dispose(close=False)
        self._connect()

    def _connect(self) -> None:
        self.log = Log(self.options.log)
        self.spending = Spending(self.options, self.log)
        self.judge = Judge(self.options, self.spending)
        self._teller = Teller(self.options, self.log, self.judge, self.similarity)
        self._event_locks = Locks()

    def replace(self, program: Source) -> None:
        """It blocks while the program loads, and may be called from any thread."""
        self._serve(ServedProgram(program, self._given))

    async def decide(self, event: Event, gone: Gone = None, replayed_at: float | None = None) -> ServedVerdict:
        record = Record(event, self.program, self.options, gone, replayed_at)
        async with self._event_locks.of((record.user, event.event_id)) if event.event_id else nullcontext():
            verdict, given = await self._earlier_verdict(record)
            if verdict and given:
                return verdict
            # An abandoned ACT is not judged again, but it meets the holds of the present moment.
            verdict = replace(verdict, id=record.id) if verdict else await self._judged(record)
            if logged := await self._logged(record, verdict):
                return logged
            return (await self._earlier_verdict(record))[0] or verdict

    async def pending(self, request: ForUser, gone: Gone = None) -> list[PendingEvent]:
        events = await self.collect(request.user or "", time.time())
        if isinstance(events, Held):
            return []
        self._undo_if_gone(gone, [event.id for event in events])
        return events

    async def collect(self, user: str, now: float) -> list[PendingEvent] | Held:
        async with self._teller.user_locks.of(user):
            if not await self.log.read(pending.waiting_rows, user, now):  # Most polls need not lock the log.
                return []
            return await self.log.write(pending.collect, self.options, user, now)

    async def feedback(self, feedback: Feedback, gone: Gone = None) -> Feedback:
        id = feedback.id
        if not (id.isascii() and id.isalnum() and await self.log.write(taste.rate, id, feedback.label, time.time())):
            raise UnknownDecisionError(f"The log has no decision {quoted(id)}. Give a verdict's id, if not yet pruned.")
        return feedback

    async def taste(self, request: ForUser, gone: Gone = None) -> list[QuietKind]:
        return await taste.list_kinds(self.log, self.similarity, request.user or "")

    async def clear_taste(self, request: ClearTaste, gone: Gone = None) -> Cleared:
        return await taste.clear(self.log, self.similarity, request.user or "", request.id)

    async def health(self) -> Health:
        try:
            await self.log.check()
        except LogError:  # Its message names the log, and health needs no token.
            return Health("failing", self.program.id, "The log cannot be written.")
        if self.judge.breaker.open:
            return Health("degraded", self.program.id, "The model is down.")
        return Health("ok", self.program.id, None)

    def _serve(self, served: ServedProgram) -> None:
        self.spending.check(served.program)  # A missing key, endpoint or price is refused now.
        self.log.add_program(served.row())
        self.program = served

    async def _earlier_verdict(self, record: Record) -> tuple[ServedVerdict | None, bool]:
        if record.event.event_id:
            with suppress(LogError):  # The event may be an emergency, so it is still judged.
                stored, given = await self.log.read(earlier_verdict, record)
                return STORED_VERDICT.validate_json(stored) if stored else None, given
        return None, False

    async def _judged(self, record: Record) -> ServedVerdict:
        try:
            return await self.judge.verdict(record)
        except IseError as error:
            if fault := fault_of(error):
                with suppress(LogError):
                    await self.log.append(record.row(None, fault=fault))
            raise

    async def _logged(self, record: Record, verdict: ServedVerdict) -> ServedVerdict | None:
        """The final verdict, or None if another replica has answered this `event_id` first."""
        if verdict.decision == "ACT":
            final = await self._teller.tell_or_hold(record, verdict)
            if final is None and record.abandoned:
                await self.log.append(record.row(verdict, fault=ABANDONED))
        else:
            try:
                final = await self._explored_or_silent(record, verdict)
            except LogError:
                return replace(verdict, logged=False)
        if final and final.decision == "ACT":
            self._undo_if_gone(record.gone, [final.id])
        return final

    async def _explored_or_silent(self, record: Record, verdict: ServedVerdict) -> ServedVerdict | None:
        chance = 0.0 if verdict.fault else self.options.explore
        if chance and draw() < chance and (explored := await self._teller.explore(record, verdict)):
            return explored
        unanswered = (lambda connection: is_unanswered(connection, record)) if record.event.event_id else None
        return verdict if await self.log.append(record.row(verdict, chance=chance), unanswered) else None

    def _undo_if_gone(self, gone: Gone, ids: Sequence[str]) -> None:
        def undo(gone: asyncio.Future) -> None:
            if not gone.cancelled():
                self.log.write_unawaited(pending.undo_telling, ids)

        if gone and ids:
            gone.add_done_callback(undo)
