"""Let one caller at a time do a piece of work, so that the others can use its outcome."""

import threading
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.limiter import POLL_SECONDS
from ise_dspy.models.meter import Meter
from ise_dspy.models.waiting import pending, wait


class _SingleFlight:
    def __init__(self) -> None:
        renew_in_every_process(self)

    def renew(self) -> None:
        self._holders: dict[Hashable, tuple[Meter, Future[None]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, key: Hashable, meter: Meter) -> Iterator[None]:
        """A lock on `key`, except that a stopped run neither waits for it nor keeps another run waiting."""
        mine = meter, pending()
        while True:
            meter.raise_if_stopped()
            with self._lock:
                holder = self._holders.get(key)
                if holder is None or holder[0].stopped:
                    self._holders[key] = mine
                    break
            wait(holder[1], POLL_SECONDS)
            meter.last_fault = holder[0].last_fault  # What holds that run up holds this one up too.
        try:
            yield
        finally:
            with self._lock:
                if self._holders.get(key) is mine:
                    del self._holders[key]
            mine[1].set_result(None)


single_flight = _SingleFlight()
