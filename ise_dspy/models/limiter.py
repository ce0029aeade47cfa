"""Make requests wait their turn: under a rate limit, or behind one whose outcome they can use."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.options import LimitOptions
from ise_dspy.models.waiting import pending

if TYPE_CHECKING:
    from ise_dspy.models.meter import Meter


class RateLimiter:
    """Holds requests to so many a minute and so many at once. A program's decisions share one limiter."""

    def __init__(self, limits: LimitOptions) -> None:
        self._limits, self._next_start = limits, 0.0
        self._open = _Semaphore(limits.threads) if limits.threads else None
        self._starting = _Semaphore(1)

    def __reduce__(self) -> tuple[type, tuple[LimitOptions]]:
        return RateLimiter, (self._limits,)  # A program that is sent to another process is limited separately.

    @contextmanager
    def request(self, meter: "Meter") -> Iterator[None]:
        """A request that gives up waiting leaves no gap behind it."""
        with self._open.held(meter) if self._open else nullcontext():
            if self._limits.rpm:
                with self._starting.held(meter):
                    meter.wait(max(self._next_start - time.monotonic(), 0))
                    self._next_start = time.monotonic() + 60 / self._limits.rpm
            yield


class _Semaphore:
    """First come, first served, for threads and tasks alike. The first `size` in the queue hold it."""

    def __init__(self, size: int) -> None:
        self._size = size
        renew_in_every_process(self)

    def renew(self) -> None:
        self._queue: list[Future[None]] = []
        self._lock = threading.Lock()

    @contextmanager
    def held(self, meter: "Meter") -> Iterator[None]:
        with self._lock:
            self._queue.append(turn := pending())
            if len(self._queue) <= self._size:
                turn.set_result(None)
        try:
            meter.wait(until=[turn])
            yield
        finally:
            with self._lock:
                self._queue.remove(turn)
                if turn.done() and len(self._queue) >= self._size:
                    self._queue[self._size - 1].set_result(None)


class _SingleFlight:
    def __init__(self) -> None:
        renew_in_every_process(self)

    def renew(self) -> None:
        self._holders: dict[Hashable, tuple[Meter, Future[None]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, key: Hashable, meter: "Meter", *, unless: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Hold a lock on `key`, `unless` it is no longer needed. A run that has stopped keeps no other waiting."""
        mine = meter, pending()
        while not unless():
            meter.raise_if_stopped()
            with self._lock:
                holder, released = self._holders.setdefault(key, mine)
                if released is mine[1] or holder.stopped:
                    self._holders[key] = mine
                    break
            meter.waiting_for = holder.waiting_for or holder
            meter.wait(until=[released, holder.ended])
            meter.retrying, meter.waiting_for = meter.last_fault, None  # It stands until this run has an answer.
        try:
            yield
        finally:
            with self._lock:
                if self._holders.get(key) is mine:
                    del self._holders[key]
            mine[1].set_result(None)


single_flight = _SingleFlight()
