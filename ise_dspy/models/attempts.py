"""Send one request through the meter, and again while its failures are of the passing kind."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from dspy.lm15 import Response, Usage

from ise_dspy.errors import OutageError
from ise_dspy.models.faults import Fault, Kind
from ise_dspy.models.meter import Charge, Meter
from ise_dspy.models.options import Price
from ise_dspy.models.wire import Unreachable

ATTEMPTS = 10
FIRST_WAIT = 0.1  # Doubling from here, the nine waits come to about 50 seconds.
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 60.0
_jitter = random.SystemRandom()  # DSPy's optimisers draw from the shared generator, which a retry must not move.


@dataclass
class Attempts:
    """The tries at one call."""

    model: str
    meter: Meter
    price: Price | None
    most_input: int
    most_output: int
    seconds: float = 0.0  # The latency of the last try alone.

    def send(self, post: Callable[[], Response]) -> Response:
        retry_for = self.meter.limits.retry_for
        started = time.monotonic()
        for attempt in count(1):
            try:
                return self._once(post)
            except Fault as error:
                if error.kind is not Kind.PASSING:
                    raise
                fault = error
            self.meter.last_fault = fault.said
            asked = min(fault.wait or 0.0, LONGEST_RETRY_AFTER)
            wait = max(asked, back_off(attempt))
            if retry_for is not None:
                left = started + retry_for - time.monotonic()
                if left <= asked:
                    break
                wait = min(wait, left)
            elif attempt == ATTEMPTS:
                break
            self.meter.sleep(wait)
        raise OutageError(
            f"{self.model} is unavailable after {attempt} attempt{'s' * (attempt > 1)}: {fault}. Repeat the command "
            "later, or wait longer with --retry-for: replies already paid for come from the cache."
        )

    def _once(self, post: Callable[[], Response]) -> Response:
        with self.meter.request(self.price, self.most_input, self.most_output) as charge:
            started = time.perf_counter()
            try:
                response = post()
            except Fault as fault:
                charge.sent = fault.sent
                if fault.usage is not None:
                    _count(fault.usage, charge)
                raise
            except Unreachable:
                charge.sent = False
                raise
            finally:
                self.seconds = time.perf_counter() - started
            _count(response.usage, charge)
            self.meter.last_fault = None
            return response


def _count(usage: Usage, charge: Charge) -> None:
    charge.input_tokens, charge.output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    charge.uncounted = None in (usage.input_tokens, usage.output_tokens)


def back_off(attempt: int) -> float:
    """Seconds to wait after a failed attempt, spread so that threads do not return together."""
    return min(FIRST_WAIT * 2 ** min(attempt - 1, 20), LONGEST_WAIT) * _jitter.uniform(0.8, 1.2)
