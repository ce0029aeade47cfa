"""A circuit breaker: in an outage, decisions stop waiting for the model, but for one at a time that tries it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ise_dspy.errors import OutageError
from ise_dspy.models.meter import Meter

FAILURES = 5
PAUSE = 5.0  # Seconds from one failed try to the next.

logger = logging.getLogger("ise_dspy.serving")


class Breaker:
    def __init__(self) -> None:
        self._failures, self._cause, self._next_try = 0, "", 0.0
        self._trying = False
        self._lock = threading.Lock()

    @property
    def open(self) -> bool:
        return self._failures >= FAILURES

    @contextmanager
    def guard(self, meter: Meter) -> Iterator[None]:
        """Around a decision. Only a reply that the model really sent shows it to be well: a cached one does not."""
        with self._lock:
            if trial := self.open:
                if self._trying or time.monotonic() < self._next_try:
                    raise OutageError(f"The model is down, and is tried every {PAUSE:g} seconds. {self._cause}")
                self._trying = True
        outage = None
        try:
            yield
        except OutageError as error:
            outage = str(error)
            raise
        finally:
            with self._lock:
                self._trying &= not trial
                if outage or meter.usage.calls:
                    self._note(outage)

    def _note(self, outage: str | None) -> None:
        was_open = self.open
        self._failures = self._failures + 1 if outage else 0
        self._cause, self._next_try = outage or "", time.monotonic() + PAUSE
        if self.open != was_open:
            logger.warning(
                f"The model is down, so decisions no longer wait. {outage}" if outage else "The model is back."
            )
