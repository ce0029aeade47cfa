"""The service's two uses of the model: the program's verdict and the second question. Each has a fallback."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from ise_dspy import errors
from ise_dspy.deliberators.tiers.cascade import Route, was_screened
from ise_dspy.evaluation.activity import too_many_urgent
from ise_dspy.models.meter import Meter
from ise_dspy.programs.program import acall_stage, averdict_within, models_of
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Verdict
from ise_dspy.serving.admission import Admission
from ise_dspy.serving.breaker import Breaker
from ise_dspy.serving.holds import Answer
from ise_dspy.serving.messages import Fault, ServedVerdict
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.record import Record
from ise_dspy.serving.spending import Spending

FAULTS: dict[type[errors.IseError], Fault] = {  # The first that fits.
    errors.DeadlineError: "timeout",
    errors.OutageError: "outage",
    errors.OverloadError: "overload",
    errors.BudgetError: "budget",
    errors.BadReplyError: "bad_reply",
}
LONG_TEXT = 5000  # Characters. A longer text, or one to encode, is scored off the event loop, to delay nobody else.

logger = logging.getLogger("ise_dspy.serving")


def fault_of(error: errors.IseError) -> Fault | None:
    return next((name for kind, name in FAULTS.items() if isinstance(error, kind)), None)


def _is_slow_to_score(record: Record) -> bool:
    return len(record.text) > LONG_TEXT or record.program.danger.encoder is not None


async def _is_danger(record: Record) -> bool:
    urgent = record.program.danger.urgent
    return await asyncio.to_thread(urgent, record.text) if _is_slow_to_score(record) else urgent(record.text)


class Judge:
    def __init__(self, options: ServiceOptions, spending: Spending) -> None:
        self._options, self._spending = options, spending
        self._admission, self.breaker = Admission(options), Breaker()
        self._found_urgent: deque[bool] = deque(maxlen=50)

    async def verdict(self, record: Record) -> ServedVerdict:
        """The program's verdict or the fallback's. With no fallback, a failure raises."""
        module, text, threshold = record.program.module, record.text, record.event.threshold
        slow = _is_slow_to_score(record) and not was_screened(text)
        route = await asyncio.to_thread(module.screen, text) if slow else module.screen(text)
        record.out_of_distribution = route.screen.out_of_distribution if route.screen else None
        if route.next is None:
            return record.served(Verdict.by_screen(route, module, threshold))
        try:
            return record.served(await self._ask_program(record, route))
        except tuple(FAULTS) as error:
            if self._options.fallback is None:
                raise
            fault = fault_of(error)
        why = f"The model gave no verdict ({fault})."
        if self._options.fallback == "abstain":
            silence = record.served(Verdict("ABSTAIN", 0, None, False, "ABSTAIN", why, [], 0, "fallback"))
            return replace(silence, probability=None, fault=fault)
        by_screen = record.served(Verdict.by_screen(module.screen(text), module, threshold))
        return replace(by_screen, decided_by="fallback", rationale=f"{why} {by_screen.rationale}", fault=fault)

    async def second_question(self, record: Record, recent: Sequence[str]) -> Answer:
        """Likely danger is urgent whatever the model says. With no answer from it, nothing reworded is a repeat."""
        program = record.program
        if program.can_ask and not record.model_failed:
            lines = "\n".join(json.dumps(text, ensure_ascii=False) for text in recent)
            with suppress(errors.IseError):
                async with self._models(record) as models:
                    said = await acall_stage(
                        program.question, models, record.time_left, recent=lines, scenario=record.text
                    )
                record.extra_calls += 1
                self._watch_for_false_urgency(said.urgent)
                return Answer(said.urgent or await _is_danger(record), said.repeat, "model")
        return Answer(await _is_danger(record), False, "screen")

    async def _ask_program(self, record: Record, route: Route) -> Verdict:
        try:
            return await self._call_program(record, route)
        except errors.LogError:  # The daily caps cannot be checked, which must not stop an emergency.
            if not (record.event.urgent or await _is_danger(record)):
                raise
            return await self._call_program(record, route, self._spending.meter_without_daily_caps())

    async def _call_program(self, record: Record, route: Route, meter: Meter | None = None) -> Verdict:
        async with self._models(record, meter) as models:
            program, threshold = record.program.program, record.event.threshold
            return await averdict_within(program, models, route, record.time_left, threshold)

    @asynccontextmanager
    async def _models(self, record: Record, meter: Meter | None = None) -> AsyncIterator[Models]:
        """The program's models, once it is this user's turn. What they spend is added to the record."""
        meter = meter or self._spending.meter(record)
        if not record.time_left:
            raise errors.DeadlineError("No time was left to ask the model. Raise --timeout.")
        try:
            async with self._admission.slot(record.user, record.time_left, record.seems_urgent):
                with self.breaker.guard(meter, record.user):
                    try:
                        yield models_of(record.program.program, meter, user=record.user)
                    except errors.TooLongError:
                        raise
                    except errors.InputError as error:  # The scenario has been checked, so the caller is not at fault.
                        raise errors.OutageError(str(error)) from None
        except (errors.OutageError, errors.OverloadError):
            record.model_failed = True
            raise
        finally:
            record.add(meter.usage)

    def _watch_for_false_urgency(self, urgent: bool) -> None:
        self._found_urgent.append(urgent)
        if warning := too_many_urgent(sum(self._found_urgent), len(self._found_urgent)):
            logger.warning(warning)
            self._found_urgent.clear()
