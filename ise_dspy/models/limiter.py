"""Hold requests to so many a minute and so many at once. A program's decisions share one limiter."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.options import LimitOptions
from ise_dspy.models.waiting import Condition

POLL_SECONDS = 0.05  # How soon a waiting request notices that its run has stopped.


class RateLimiter:
    """First come, first served. A request that gives up waiting leaves no gap behind it."""

    def __init__(self, limits: LimitOptions) -> None:
        self._limits = limits
        self._gap = 60 / limits.rpm if limits.rpm else 0.0
        self._max_open = limits.threads or inf
        self._next_start = 0.0
        renew_in_every_process(self)

    def renew(self) -> None:
        self._changed = Condition()
        self._queue: deque[object] = deque()
        self._open = 0

    def __reduce__(self) -> tuple[type, tuple[LimitOptions]]:
        return RateLimiter, (self._limits,)  # A program that is sent to another process is limited apart.

    @contextmanager
    def request(self, raise_if_stopped: Callable[[], None]) -> Iterator[None]:
        if not self._gap and self._max_open == inf:
            yield
            return
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            try:
                while (wait := self._wait(ticket)) > 0:
                    self._changed.wait(min(wait, POLL_SECONDS))
                    raise_if_stopped()
                self._open += 1
                self._next_start = time.monotonic() + self._gap
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def _wait(self, ticket: object) -> float:
        is_next = self._queue[0] is ticket and self._open < self._max_open
        return self._next_start - time.monotonic() if is_next else inf
