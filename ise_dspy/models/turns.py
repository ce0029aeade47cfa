"""Let one thread at a time do a piece of work, so that the others can use its outcome."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.meter import Meter
from ise_dspy.models.pace import POLL_SECONDS


class _Turns:
    def __init__(self) -> None:
        renew_in_every_process(self)

    def renew(self) -> None:
        self._holders: dict[Hashable, tuple[Meter, threading.Event]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, work: Hashable, meter: Meter) -> Iterator[None]:
        """A lock on `work`, except that a stopped run neither waits for it nor keeps another run waiting."""
        mine = meter, threading.Event()
        while True:
            meter.raise_if_stopped()
            with self._lock:
                holder = self._holders.get(work)
                if holder is None or holder[0].stopped:
                    self._holders[work] = mine
                    break
            holder[1].wait(POLL_SECONDS)
            meter.last_fault = holder[0].last_fault  # What holds that run up holds this one up too.
        try:
            yield
        finally:
            with self._lock:
                if self._holders.get(work) is mine:
                    del self._holders[work]
            mine[1].set()


turn = _Turns()
