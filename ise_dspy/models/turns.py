"""Let one thread at a time do a piece of work, so that the others can use its outcome."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from ise_dspy.models.meter import Meter

_POLL_SECONDS = 0.05  # How soon a waiting thread notices that a run has stopped.
_holders: dict[Hashable, tuple[Meter, threading.Event]] = {}
_lock = threading.Lock()


@contextmanager
def turn(work: Hashable, meter: Meter) -> Iterator[None]:
    """A lock on `work`, except that a stopped run neither waits for it nor keeps another run waiting."""
    mine = meter, threading.Event()
    while True:
        meter.raise_if_stopped()
        with _lock:
            holder = _holders.get(work)
            if holder is None or holder[0].stopped:
                _holders[work] = mine
                break
        holder[1].wait(_POLL_SECONDS)
    try:
        yield
    finally:
        with _lock:
            if _holders.get(work) is mine:
                del _holders[work]
        mine[1].set()
