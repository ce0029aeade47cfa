"""Apply the holds to an ACT, and log what comes of it."""

import asyncio
from collections.abc import Hashable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sql

from ise_dspy.errors import LogError
from ise_dspy.serving.history import URGENT_WINDOW, read_history, was_told_since
from ise_dspy.serving.holds import Answer, Holds, Outcome, Situation
from ise_dspy.serving.judge import Judge
from ise_dspy.serving.log import Log
from ise_dspy.serving.messages import ServedVerdict
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.pending import stop_waiting
from ise_dspy.serving.record import Record, as_datetime
from ise_dspy.serving.retries import is_unanswered
from ise_dspy.serving.similarity import Similarity

MAX_QUESTIONS = 2  # For one event. It is asked again if something similar was told while the model answered.
EXPLORED = "Chosen at random among the ABSTAINs, to learn what the user would have wanted."


class Locks(WeakValueDictionary[Hashable, asyncio.Lock]):
    """A lock for each key, kept while it is in use."""

    def of(self, key: Hashable) -> asyncio.Lock:
        return self.setdefault(key, asyncio.Lock())


class Teller:
    """Within a process, a lock orders each user's events. Between processes, a row is added only if the user has been
    told nothing since its history was read, and otherwise the holds are applied again.
    """

    def __init__(self, options: ServiceOptions, log: Log, judge: Judge, similarity: Similarity) -> None:
        self._options, self._log, self._judge = options, log, judge
        self._holds = Holds(options, log, similarity)
        self._told_unlogged: dict[tuple[str, str], float] = {}
        self.user_locks = Locks()

    async def tell_or_hold(self, record: Record, verdict: ServedVerdict) -> ServedVerdict | None:
        """The logged verdict. None if the client has gone, or another replica has answered this `event_id`."""
        answer = Answer(True, False, "caller") if record.event.urgent else None
        try:
            if not (record.user or self._options.limits_users):  # No hold can apply.
                return await self._append(record, verdict, None, answer)
            asked: list[list[str]] = []
            while not record.abandoned:
                async with self.user_locks.of(record.user):
                    situation = await self._situation(record)
                    recent = [past.text or "" for past in situation.candidates]
                    stale = bool(asked) and not set(recent) <= set(asked[-1]) and len(asked) < MAX_QUESTIONS
                    if not (situation.needs_answer and (answer is None or stale)):
                        if logged := await self._append(record, verdict, situation, answer):
                            return logged
                        if not await self._log.read(is_unanswered, record):
                            return None
                        continue
                asked.append(recent)
                answer = await self._judge.second_question(record, recent)
            return None
        except LogError:
            answer = answer or await self._judge.second_question(record, [])
            if answer.urgent and self._may_tell_unlogged(record):
                return replace(verdict, urgent=True, logged=False)
            raise

    async def explore(self, record: Record, verdict: ServedVerdict) -> ServedVerdict | None:
        """An ABSTAIN shown as an ACT. None if it meets a hold or might be a repeat: it is not worth a call."""
        own = verdict.own_decision if verdict.decided_by == "model" else "ACT"
        explored = replace(verdict, decision="ACT", own_decision=own, rationale=EXPLORED, decided_by="explore")
        async with self.user_locks.of(record.user):
            situation = await self._situation(record)
            if situation.outcome(None).held or situation.candidates:
                return None
            return await self._append(record, explored, situation, None)

    async def _situation(self, record: Record) -> Situation:
        history = await self._log.read(read_history, self._options, record.user, record.now, record.fingerprint)
        return await self._holds.situation(record, history)

    async def _append(
        self, record: Record, verdict: ServedVerdict, situation: Situation | None, answer: Answer | None
    ) -> ServedVerdict | None:
        if record.abandoned:
            return None
        held, passed, waiting_copy = situation.outcome(answer) if situation else Outcome()
        verdict = replace(verdict, urgent=answer.urgent if answer else None, calls=verdict.calls + record.extra_calls)
        cells: dict[str, Any] = {"urgent_by": answer.by if answer else None, "passed": passed.hold if passed else None}
        if held:
            until = None if held.until is None else as_datetime(held.until)
            verdict = replace(
                verdict, decision="ABSTAIN", decided_by="limit", rationale=held.reason, held=held.hold, held_until=until
            )
            cells["waiting"] = True if held.waits and not waiting_copy else None
        else:
            cells["told"] = situation.history.next_time(record.now) if situation else record.now
            cells["chance"] = self._options.explore if verdict.decided_by == "explore" else 1.0

        def is_up_to_date(connection: sql.Connection) -> bool:
            overtaken = situation and was_told_since(connection, record.user, situation.history.as_of)
            if overtaken or not is_unanswered(connection, record):
                return False
            if waiting_copy and not held:
                stop_waiting(connection, [waiting_copy.id])
            return True

        condition = is_up_to_date if situation or record.event.event_id else None
        return verdict if await self._log.append(record.row(verdict, **cells), condition) else None

    def _may_tell_unlogged(self, record: Record) -> bool:
        """While the log is down, this process alone remembers the last minute's urgent events."""
        now, key = record.now, (record.user, record.fingerprint)
        self._told_unlogged = {key: time for key, time in self._told_unlogged.items() if now - time < URGENT_WINDOW}
        if key in self._told_unlogged:
            return False
        self._told_unlogged[key] = now
        return True
