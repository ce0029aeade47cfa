"""Hold a whole service to its caps on calls and cost, one request at a time."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sql

from ise_dspy.data.log_tables import DAY, SPENDING
from ise_dspy.errors import BudgetError, InputError
from ise_dspy.models.limiter import RateLimiter
from ise_dspy.models.meter import Charge, Meter, cost_of
from ise_dspy.models.options import Price
from ise_dspy.models.waiting import result_of
from ise_dspy.programs.program import Program, models_of
from ise_dspy.serving.log import Log
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.record import Record

WHOLE_REPLAY = -1  # The row of the spending table that is no day's.


class Budget(NamedTuple):
    day: int
    max_calls: int | None
    max_cost: float | None

    def refusal(self) -> BudgetError:
        prefix, advice = "--max-daily", "The count starts again at midnight UTC."
        if self.day == WHOLE_REPLAY:
            prefix, advice = (
                "--max",
                "Repeat the command with a higher cap: replies already paid for come from the cache.",
            )
        caps = {"calls": self.max_calls, "cost": self.max_cost}
        named = " or ".join(f"{prefix}-{name} {cap:g}" for name, cap in caps.items() if cap is not None)
        return BudgetError(f"Another call would go over {named}. {advice}")


class Spending:
    """Makes each decision's meter. `replay_stopped` is set once a replay has reached its own cap."""

    def __init__(self, options: ServiceOptions, log: Log) -> None:
        self._options, self._log, self._limiter = options, log, RateLimiter(options)
        self.replay_stopped: BudgetError | None = None

    def check(self, program: Program) -> None:
        """Refuse a program whose key, endpoint or price is missing."""
        for model in models_of(program, self.meter_without_daily_caps()).roles.values():
            if model.price is None and self._options.max_daily_cost is not None:
                raise InputError(
                    f"--max-daily-cost needs the price of {model.model}, which is not known. Give it in US dollars "
                    "per million input and output tokens, such as --price 0.4,1.2, or use --max-daily-calls."
                )

    def meter(self, record: Record) -> Meter:
        options = self._options
        budgets = [Budget(int(record.now // DAY), options.max_daily_calls, options.max_daily_cost)]
        if record.replayed_at is not None:
            budgets.append(Budget(WHOLE_REPLAY, options.max_calls, options.max_cost))
        if capped := [budget for budget in budgets if (budget.max_calls, budget.max_cost) != (None, None)]:
            return _BookingMeter(options, self._limiter, self, capped)
        return self.meter_without_daily_caps()

    def meter_without_daily_caps(self) -> Meter:
        return Meter(self._options, self._limiter)

    async def book(self, budgets: Sequence[Budget], cost: float) -> None:
        if spent := await self._log.write(_book, budgets, cost):
            if spent.day == WHOLE_REPLAY:
                self.replay_stopped = spent.refusal()
            raise spent.refusal()

    def correct(self, budgets: Sequence[Budget], calls: int, cost: float) -> None:
        self._log.write_unawaited(_add, budgets, calls, cost)


class _BookingMeter(Meter):
    """It books each request's worst case in the log, and gives back what was not used."""

    def __init__(
        self, options: ServiceOptions, limiter: RateLimiter, spending: Spending, budgets: list[Budget]
    ) -> None:
        super().__init__(options, limiter)
        self._spending, self._budgets, self._loop = spending, budgets, asyncio.get_running_loop()

    @contextmanager
    def request(self, price: Price | None, most_input: int, most_output: int) -> Iterator[Charge]:
        # An embedded model or a user's own module calls this from a thread.
        worst = cost_of(price, most_input, most_output) or 0.0
        result_of(asyncio.run_coroutine_threadsafe(self._spending.book(self._budgets, worst), self._loop))
        charge = Charge(sent=False)
        try:
            with super().request(price, most_input, most_output) as charge:
                yield charge
        finally:
            cost = worst if charge.uncounted else cost_of(price, charge.input_tokens, charge.output_tokens) or 0.0
            if cost != worst or not charge.sent:
                self._loop.call_soon_threadsafe(self._spending.correct, self._budgets, charge.sent - 1, cost - worst)


def _book(connection: sql.Connection, budgets: Sequence[Budget], cost: float) -> Budget | None:
    """Add one request to every budget, or return one that it would break."""
    for budget in budgets:
        spent = connection.execute(SPENDING.select().where(SPENDING.c.day == budget.day)).first()
        if spent is None:
            connection.execute(SPENDING.insert().values(day=budget.day, calls=0, cost=0))
        totals = (spent.calls + 1, spent.cost + cost) if spent else (1, cost)
        caps = budget.max_calls, budget.max_cost
        if any(cap is not None and total > cap for total, cap in zip(totals, caps, strict=True)):
            return budget
    _add(connection, budgets, 1, cost)
    return None


def _add(connection: sql.Connection, budgets: Sequence[Budget], calls: int, cost: float) -> None:
    rows = SPENDING.update().where(SPENDING.c.day.in_([budget.day for budget in budgets]))
    connection.execute(rows.values(calls=SPENDING.c.calls + calls, cost=SPENDING.c.cost + cost))
