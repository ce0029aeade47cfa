"""Send one request through the meter, retry it after a transient fault, and find out whose fault a permanent one is.

One row's fault is told from an outage by experiment. A *control* is the same request with a harmless text in the row's
place. No list of phrases could do it, since every gateway and firewall refuses a text in its own words.
"""

import random
import re
import time
from asyncio import CancelledError
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from dspy.lm15 import DataPart, Message, Request, Response, Usage

from ise_dspy.errors import OutageError
from ise_dspy.models.advice import error_for, no_logprobs
from ise_dspy.models.backends import Backend
from ise_dspy.models.faults import FINISH_REASONS, Fault, Kind, lacks_logprobs
from ise_dspy.models.limiter import single_flight
from ise_dspy.models.meter import Charge, Meter
from ise_dspy.models.options import Price

ATTEMPTS = 10
FIRST_WAIT = 0.1  # Doubling from here, the nine waits come to about 50 seconds.
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 60.0
ATTEMPTS_BEFORE_CONTROLS = 3
CONTROLS = 5  # A server that fails three requests in ten at random gets one row in 100,000 blamed.
HARMLESS = "Nothing has happened."
_BLOCK = re.compile(r"<(\w+)>\n.*?\n</\1>", re.DOTALL)
_ACCOUNT_STATUSES = {401, 402, 429}
_jitter = random.SystemRandom()  # DSPy's optimisers draw from the shared generator, which a retry must not move.


@dataclass
class Attempts:
    """All the attempts at one call."""

    model: str
    backend: Backend
    request: Request
    meter: Meter
    price: Price | None
    most_input: int
    needs_logprobs: bool
    seconds: float = 0.0  # The latency of the last attempt alone.

    def reply(self) -> Response:
        """The model's reply. After a filter, a cut or a reply off its schema, it has no text, and says why."""
        # Until one request has succeeded they go singly, so a wrong key costs one request, and not one for each thread.
        answered = partial(self.backend.has_answered, self.request)
        with single_flight(self.backend, self.meter, unless=answered), self.meter.stopping_on_error():
            try:
                response = self._with_a_control()
            except Fault as fault:
                if fault.kind not in FINISH_REASONS:
                    raise error_for(fault, self.model, self.backend.key_source, self.needs_logprobs) from None
                response = fault.as_response(self.model)
            self.check(response)
        ours = {"receipt": {"seconds": self.seconds}, "run": self.meter.run}
        return replace(response, provider_data=(response.provider_data or {}) | ours)

    def check(self, response: Response) -> None:
        """Raise if a reply, new or cached, is of no use to this call."""
        self.backend.check(self.request, response)
        if self.needs_logprobs and lacks_logprobs(response):
            raise no_logprobs(f"{self.model} replied without log probabilities")

    def _with_a_control(self) -> Response:
        """A permanent fault is the row's own if a control succeeds and the row then fails again."""
        complete = partial(self.backend.complete, self.request, self._with_retries, self.needs_logprobs)
        try:
            return complete()
        except Fault as fault:
            if not self._control_succeeds(fault):
                raise
        try:
            return complete()
        except Fault as fault:
            raise _blamed_on_the_row(fault) if _may_be_the_rows(fault, has_answered=True) else fault from None

    def _with_retries(self, post: Callable[[], Response]) -> Response:
        retry_for, started, controls = self.meter.limits.retry_for, time.monotonic(), 0
        for attempt in count(1):
            try:
                return self._once(post)
            except Fault as error:
                if error.kind is not Kind.TRANSIENT:
                    raise
                fault = error
            self.meter.retrying = fault.said
            if controls == CONTROLS:
                raise _blamed_on_the_row(fault)
            if attempt == ATTEMPTS_BEFORE_CONTROLS + controls and self._control_succeeds(fault):
                controls += 1  # The server is healthy, so there is nothing to wait for.
                continue
            asked = min(fault.retry_after or 0.0, LONGEST_RETRY_AFTER)
            wait = max(asked, back_off(attempt))
            if retry_for is not None:
                left = started + retry_for - time.monotonic()
                if left <= asked:
                    break
                wait = min(wait, left)
            elif attempt == ATTEMPTS:
                break
            self.meter.wait(wait)
        raise OutageError(
            f"{self.model} is unavailable after {attempt} {'attempt' if attempt == 1 else 'attempts'}: {fault}. Repeat "
            "the command later, or wait longer with --retry-for: replies already paid for come from the cache."
        )

    def _control_succeeds(self, fault: Fault) -> bool:
        if not _may_be_the_rows(fault, has_answered=self.backend.has_answered(self.request)):
            return False
        try:
            self.backend.complete(_control_for(self.request), self._once, self.needs_logprobs)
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
            except CancelledError:
                charge.uncounted = True
                raise
            finally:
                self.seconds = time.perf_counter() - started
            _count(response.usage, charge)
            self.meter.retrying = None
            return response


def back_off(attempt: int) -> float:
    """Seconds to wait after a failed attempt, with jitter so that threads do not return together."""
    return min(FIRST_WAIT * 2 ** min(attempt - 1, 20), LONGEST_WAIT) * _jitter.uniform(0.8, 1.2)


def _count(usage: Usage, charge: Charge) -> None:
    charge.input_tokens, charge.output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    charge.uncounted = None in (usage.input_tokens, usage.output_tokens)


def _control_for(request: Request) -> Request:
    """The inputs are in the last message: in blocks, in a record for a decision model, or else all of it."""
    last = request.messages[-1]
    if isinstance(record := last.parts[0], DataPart):
        message = Message.user(DataPart(value=dict.fromkeys(record.value, HARMLESS)))
    else:
        blocks = [f"<{name}>\n{HARMLESS}\n</{name}>" for name in _BLOCK.findall(last.text or "")]
        message = Message.user("\n".join(blocks) or HARMLESS)
    return replace(request, messages=(*request.messages[:-1], message))


def _may_be_the_rows(fault: Fault, *, has_answered: bool) -> bool:
    """Until a model has answered, an error that names a key, a model or an outage is believed."""
    explained = fault.kind in (*FINISH_REASONS, Kind.TOO_LONG) or fault.status in _ACCOUNT_STATUSES
    if explained or fault.retry_after or not fault.sent:
        return False
    return has_answered or fault.kind is Kind.REFUSED or fault.status in (403, 500)


def _blamed_on_the_row(fault: Fault) -> Fault:
    return Fault(Kind.FILTERED, f"the server answers other texts, and not this one: {fault.said}")
