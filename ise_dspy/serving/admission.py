"""Share the model fairly: a user's burst queues behind that user's own events, and takes no place from anyone else."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from weakref import WeakValueDictionary

from ise_dspy.errors import DeadlineError, OverloadError
from ise_dspy.serving.options import ServiceOptions

MAX_PER_USER = 4  # Decisions at the model at once.
MAX_QUEUED_PER_USER = 256


class _UserQueue(asyncio.Semaphore):
    queued = 0


class Admission:
    def __init__(self, options: ServiceOptions) -> None:
        self._capacity, self._in_flight = options.max_in_flight, 0
        capacities = [capacity for capacity in (options.max_in_flight, options.threads) if capacity]
        self._share = min([MAX_PER_USER, *(max(capacity // 4, 1) for capacity in capacities)])
        self._queues: WeakValueDictionary[tuple[str, bool], _UserQueue] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, user: str, timeout: float, seems_urgent: Callable[[], bool]) -> AsyncIterator[None]:
        """A place at the model. Each user has a second queue for what seems urgent. With no `user`, there is none."""
        async with self._users_slot(user, timeout, seems_urgent) if user else nullcontext():
            if self._in_flight == self._capacity:
                waiting = f"{self._capacity} decisions are waiting for the model already"
                raise OverloadError(f"{waiting}. Try again shortly, or raise --max-in-flight.")
            self._in_flight += 1
            try:
                yield
            finally:
                self._in_flight -= 1

    @asynccontextmanager
    async def _users_slot(self, user: str, timeout: float, seems_urgent: Callable[[], bool]) -> AsyncIterator[None]:
        queue = self._queues.setdefault((user, False), _UserQueue(self._share))
        if queue.locked() and seems_urgent():
            queue = self._queues.setdefault((user, True), _UserQueue(self._share))
        if queue.queued == MAX_QUEUED_PER_USER:
            raise OverloadError(f"{queue.queued} of this user's events are waiting already. Try again shortly.")
        queue.queued += 1
        try:
            async with asyncio.timeout(timeout) if queue.locked() else nullcontext():
                await queue.acquire()
        except TimeoutError:
            raise DeadlineError("The time ran out behind this user's earlier events. Send fewer at once.") from None
        finally:
            queue.queued -= 1
        try:
            yield
        finally:
            queue.release()
