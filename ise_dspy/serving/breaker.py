"""A circuit breaker: in an outage, decisions stop waiting for the model, but for one at a time that tries it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ise_dspy.errors import OutageError
from ise_dspy.models.meter import Meter

FAILURES = 5
USERS = 3  # Fewer users' failures may be down to their own texts, and shut out only those users.
PAUSE = 5.0  # Seconds from one failed try to the next.

logger = logging.getLogger("ise_dspy.serving")


class Breaker:
    def __init__(self) -> None:
        self.cause = ""
        self._failures, self._next_try, self._trying = 0, 0.0, False
        self._failed_users: set[str] = set()

    @property
    def open(self) -> bool:
        return self._failures >= FAILURES

    @contextmanager
    def guard(self, meter: Meter, user: str) -> Iterator[None]:
        """Around a use of the model. Only a reply that it really sent shows it to be well: a cached one does not."""
        trial = self.open and (user in self._failed_users or len(self._failed_users) >= USERS)
        if trial:
            if self._trying or time.monotonic() < self._next_try:
                raise OutageError(f"The model is down, and is tried every {PAUSE:g} seconds. {self.cause}")
            self._trying = True
        outage = None
        try:
            yield
        except OutageError as error:
            outage = str(error)
            raise
        finally:
            if trial:
                self._trying = False
            if outage:
                self._note_failure(user, outage)
            elif meter.usage.calls:
                self._note_success()

    def _note_failure(self, user: str, cause: str) -> None:
        self._failures += 1
        self.cause, self._next_try = cause, time.monotonic() + PAUSE
        if len(self._failed_users) < USERS:
            self._failed_users.add(user)
        if self._failures == FAILURES:
            logger.warning(f"The model is down, so decisions no longer wait. {cause}")

    def _note_success(self) -> None:
        if self.open:
            logger.warning("The model is back.")
        self._failures = 0
        self._failed_users.clear()
