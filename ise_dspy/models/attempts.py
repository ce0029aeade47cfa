"""Send one request through the meter: again after a passing fault, and beside a control to find the cause."""

import random
import time
from asyncio import CancelledError
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from dspy.lm15 import Request, Response, Usage

from ise_dspy.errors import OutageError
from ise_dspy.models.backends import Backend, Send
from ise_dspy.models.control import as_the_rows, control_for, worth_a_control
from ise_dspy.models.faults import Fault, Kind
from ise_dspy.models.meter import Charge, Meter
from ise_dspy.models.options import Price
from ise_dspy.models.wire import Unreachable

ATTEMPTS = 10
FIRST_WAIT = 0.1  # Doubling from here, the nine waits come to about 50 seconds.
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 60.0
ATTEMPTS_BEFORE_CONTROLS = 3
CONTROLS = 5  # A server that fails three requests in ten at random gets one row in 100,000 blamed.
_jitter = random.SystemRandom()  # DSPy's optimisers draw from the shared generator, which a retry must not move.


@dataclass
class Attempts:
    """The tries at one call."""

    model: str
    backend: Backend
    request: Request
    meter: Meter
    price: Price | None
    most_input: int
    needs_logprobs: bool
    seconds: float = 0.0  # The latency of the last try alone.

    def complete(self) -> Response:
        """A reply or a `Fault`. A lasting fault is the row's if a control gets through and the row then fails again."""
        try:
            return self._complete(self.request, self._with_retries)
        except Fault as fault:
            if not self._control_passes(fault):
                raise
        try:
            return self._complete(self.request, self._with_retries)
        except Fault as fault:
            raise as_the_rows(fault) if worth_a_control(fault, has_answered=True) else fault from None

    def _complete(self, request: Request, send: Send) -> Response:
        return self.backend.complete(request, send, needs_logprobs=self.needs_logprobs)

    def _with_retries(self, post: Callable[[], Response]) -> Response:
        retry_for, started, controls = self.meter.limits.retry_for, time.monotonic(), 0
        for attempt in count(1):
            try:
                return self._once(post)
            except Fault as error:
                if error.kind is not Kind.PASSING:
                    raise
                fault = error
            self.meter.last_fault = fault.said
            if controls == CONTROLS:
                raise as_the_rows(fault)
            if attempt == ATTEMPTS_BEFORE_CONTROLS + controls and self._control_passes(fault):
                controls += 1  # The server is well, so there is nothing to wait for.
                continue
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
            f"{self.model} is unavailable after {attempt} {'attempt' if attempt == 1 else 'attempts'}: {fault}. Repeat "
            "the command later, or wait longer with --retry-for: replies already paid for come from the cache."
        )

    def _control_passes(self, fault: Fault) -> bool:
        if not worth_a_control(fault, has_answered=self.backend.has_answered(self.request)):
            return False
        try:
            self._complete(control_for(self.request), self._once)
        except Fault as other:
            return other.kind is Kind.CUT_OFF
        return True

    def _once(self, post: Callable[[], Response]) -> Response:
        with self.meter.request(self.price, self.most_input, self.request.config.max_tokens or 0) as charge:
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
            except CancelledError:
                charge.uncounted = True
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
