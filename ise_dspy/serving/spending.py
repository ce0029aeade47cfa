"""Hold a whole service to its daily caps, one request at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ise_dspy.data.log import DAY
from ise_dspy.errors import BudgetError, InputError
from ise_dspy.models.meter import Charge, Meter, cost_of
from ise_dspy.models.options import Price
from ise_dspy.models.pace import Pace
from ise_dspy.serving.log import Log
from ise_dspy.serving.options import ServiceOptions


class DailyMeter(Meter):
    """One decision's meter. It books each request's worst case in the log, and gives back what was not used."""

    def __init__(self, options: ServiceOptions, pace: Pace, log: Log) -> None:
        super().__init__(options, pace)
        self._options, self._log = options, log

    def enrol(self, model: str, price: Price | None) -> None:
        if price is None and self._options.max_daily_cost is not None:
            raise InputError(
                f"--max-daily-cost needs the price of {model}, which is not known. Give it in US dollars per million "
                "input and output tokens, such as --price 0.4,1.2, or use --max-daily-calls."
            )
        super().enrol(model, price)

    @contextmanager
    def request(self, price: Price | None, most_input: int, most_output: int) -> Iterator[Charge]:
        day, worst = int(time.time() // DAY), cost_of(price, most_input, most_output) or 0.0
        if not self._log.spend(day, 1, worst, self._allowed):
            caps = {
                "--max-daily-calls": self._options.max_daily_calls,
                "--max-daily-cost": self._options.max_daily_cost,
            }
            named = " or ".join(f"{flag} {cap:g}" for flag, cap in caps.items() if cap is not None)
            raise BudgetError(f"Another call would go over {named}. The count starts again at midnight UTC.")
        charge = Charge(sent=False)
        try:
            with super().request(price, most_input, most_output) as charge:
                yield charge
        finally:
            cost = worst if charge.uncounted else cost_of(price, charge.input_tokens, charge.output_tokens) or 0.0
            if cost != worst or not charge.sent:
                self._log.spend(day, charge.sent - 1, cost - worst)

    def _allowed(self, calls: int, cost: float) -> bool:
        caps = (calls, self._options.max_daily_calls), (cost, self._options.max_daily_cost)
        return all(cap is None or total <= cap for total, cap in caps)
