"""Count what a run spends, hold it to its caps, and remember why it stopped."""

import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from ise_dspy.errors import BudgetError, InputError, TooLongError
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.limiter import RateLimiter
from ise_dspy.models.options import LimitOptions, Price
from ise_dspy.models.waiting import pending, wait_for_any


class Usage(BaseModel):
    """Requests really sent, with their tokens and cost in US dollars (`None` where a price is unknown)."""

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    cached_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return self._plus(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._plus(other, -1)

    def _plus(self, other: "Usage", sign: int) -> "Usage":
        return Usage(
            calls=self.calls + sign * other.calls,
            cached_calls=self.cached_calls + sign * other.cached_calls,
            input_tokens=self.input_tokens + sign * other.input_tokens,
            output_tokens=self.output_tokens + sign * other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + sign * other.cost,
        )


def cost_of(price: Price | None, input_tokens: int, output_tokens: int) -> float | None:
    """US dollars, from a price per million tokens."""
    return None if price is None else (input_tokens * price[0] + output_tokens * price[1]) / 1e6


@dataclass
class Charge:
    """What one request turned out to use. Its sender fills this in."""

    sent: bool = True
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted: bool = False  # It may have been billed, but no count of tokens came back.


class Meter:
    """Each run has one meter, which all its models and threads share.

    DSPy's optimisers swallow exceptions and score the row as zero. So the meter keeps the first error that should end
    the run, fails every later call with it, and hands it to whoever calls `raise_if_stopped` afterwards.
    """

    def __init__(self, limits: LimitOptions | None = None, limiter: RateLimiter | None = None) -> None:
        self.limits = limits or LimitOptions()
        self.run = uuid.uuid4().hex[:12]
        self.usage = Usage()
        self.on_call: Callable[[], object] | None = None  # Called after each reply, cached or not, on its thread.
        self.retrying: str | None = None  # The transient fault that one of its requests is waiting out.
        self.waiting_for: Meter | None = None  # The run whose request must end before this one's is sent.
        self._uncounted_cost = 0.0
        self._limiter = limiter or RateLimiter(self.limits)
        self._error: BaseException | None = None
        renew_in_every_process(self)

    def renew(self) -> None:
        self.ended: Future[None] = pending()  # It wakes whoever is waiting when the run stops.
        self._in_flight: dict[Future[None], float] = {}  # The most that each open request can cost.
        self._lock = threading.RLock()

    def __deepcopy__(self, memo: dict) -> "Meter":
        return self

    @property
    def charged(self) -> float:
        """What counts against the cap on cost: the known cost, and the worst case of requests that gave no count."""
        return (self.usage.cost or 0.0) + self._uncounted_cost

    @property
    def last_fault(self) -> str | None:
        """The transient fault that is holding this run up, if there is one."""
        return (self.waiting_for or self).retrying

    @property
    def stopped(self) -> bool:
        return self._error is not None

    def stop(self, error: BaseException) -> None:
        """End the run with `error`, unless it has ended already. Waiting threads wake and raise it."""
        with self._lock:
            if self._error is None:
                self._error = error
                self.ended.set_result(None)

    @contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """Any error in the block ends the run, except a prompt that is too long, which concerns one row."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, TooLongError):
                self.stop(error)
            raise

    def raise_if_stopped(self) -> None:
        if self._error is not None:
            # Every raise would otherwise lengthen the one traceback, and keep its prompts alive.
            raise self._error.with_traceback(None) from None

    def wait(self, seconds: float | None = None, *, until: Collection[Future[None]] = ()) -> None:
        """Wait for some seconds, or `until` any of some events. If the run stops first, raise its error."""
        if not (self.stopped or any(event.done() for event in until)):
            wait_for_any([self.ended, *until], seconds)
        self.raise_if_stopped()

    def add_model(self, model: str, price: Price | None) -> None:
        """Without every model's price, the run's cost is unknown and cannot be capped."""
        if price is not None:
            return
        if self.limits.max_cost is not None:
            raise InputError(
                f"--max-cost needs the price of {model}, which is not known. Give it in US dollars per million "
                "input and output tokens, such as --price 0.4,1.2 (--teacher-price or --gate-price for those "
                "models), or use --max-calls."
            )
        self.count(Usage(cost=None))

    def count(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage

    @contextmanager
    def request(self, price: Price | None, most_input: int, most_output: int) -> Iterator[Charge]:
        """Admit one request, holding its worst case against the caps until its real charge is known."""
        worst = cost_of(price, most_input, most_output) or 0.0
        finished, charge = self._admit(worst), Charge(sent=False)
        try:
            with self._limiter.request(self):
                charge.sent = True
                yield charge
        finally:
            tokens = {"input_tokens": charge.input_tokens, "output_tokens": charge.output_tokens}
            with self._lock:
                del self._in_flight[finished]
                self._uncounted_cost += worst if charge.uncounted else 0.0
                self.usage += Usage(calls=charge.sent - 1, cost=cost_of(price, **tokens), **tokens)
            finished.set_result(None)

    def _admit(self, worst: float) -> Future[None]:
        while True:
            with self._lock:
                self.raise_if_stopped()
                if not (cap := self._cap_in_the_way(worst)):
                    self._in_flight[finished := pending()] = worst
                    self.usage += Usage(calls=1)
                    return finished
                if not (others := list(self._in_flight)):
                    advice = "Repeat the command with a higher cap: replies already paid for come from the cache."
                    self.stop(BudgetError(f"{cap} {advice}"))
            self.wait(until=others)  # They will most likely cost less than is held for them.

    def _cap_in_the_way(self, worst: float) -> str | None:
        max_calls, max_cost, spent = self.limits.max_calls, self.limits.max_cost, self.charged
        if max_calls is not None and self.usage.calls >= max_calls:
            return f"Stopped at --max-calls {max_calls}."
        if max_cost is not None and worst and spent + sum(self._in_flight.values()) + worst > max_cost:
            return (
                f"Stopped at --max-cost {max_cost:g}: ${spent:.4g} is spent, and the next call may cost ${worst:.4g}."
            )
        return None
