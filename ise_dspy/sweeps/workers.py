"""Keep a Dask worker from freezing, and a sweep from waiting for one that has."""

import gc
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from ise_dspy.errors import OutageError
from ise_dspy.evaluation.progress import Progress

POLL_SECONDS = 1
FROZEN_SECONDS = 120  # A worker sends a heartbeat every few seconds, also while it runs a cell.
SCHEDULER_LOST = "The Dask scheduler was lost. Repeat the command to go on with the other cells."


@cache
def make_profiler_safe() -> None:
    """Dask's profilers call `sys._current_frames`, which deadlocks Python 3.11 if the collector runs during it.

    See python/cpython#106883. From 3.12 on, the collector never runs there.
    """
    current_frames, lock = sys._current_frames, threading.Lock()

    def without_collecting() -> dict[int, Any]:
        with lock:
            enabled = gc.isenabled()
            gc.disable()
            try:
                return current_frames()
            finally:
                if enabled:
                    gc.enable()

    if sys.version_info < (3, 12):
        sys._current_frames = without_collecting


class Watchdog:
    """Waits for its tasks. A worker that holds one and sends no heartbeat is removed, so Dask reassigns the task."""

    def __init__(self, client: Any, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self._keys: set[str] = set()
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._heartbeats: dict[str, tuple[float, float]] = {}  # By the scheduler's clock, and when we first saw it.
        self._had_workers_at: float | None = None

    def submit(self, task: Callable[..., Any], *arguments: Any, key: str) -> Any:
        future = self._client.submit(task, *arguments, key=key)
        future.add_done_callback(self._done.put)
        self._keys.add(key)
        return future

    def next_done(self) -> Any:
        while True:
            with suppress(Empty):
                return self._done.get(timeout=POLL_SECONDS)
            self._check()

    def _check(self) -> None:
        workers, now = self._ask("identity", n_workers=-1)["workers"], time.monotonic()
        if workers:
            self._had_workers_at = now
        elif self._had_workers_at and now - self._had_workers_at > FROZEN_SECONDS:
            raise OutageError("The cluster has no worker left. Start one, and repeat the command to go on from here.")
        for address, worker in workers.items():
            heartbeat, since = self._heartbeats.get(address, (None, now))
            if heartbeat != worker["last_seen"]:
                self._heartbeats[address] = worker["last_seen"], now
            elif now - since > FROZEN_SECONDS and self._keys.intersection(self._ask("processing").get(address, ())):
                self._progress.note(f"The worker at {address} has frozen, and is removed from the cluster.")
                self._ask("unregister", address=address, stimulus_id=f"frozen-{address}")

    def _ask(self, method: str, **arguments: Any) -> Any:
        try:
            call = getattr(self._client.scheduler, method)
            return self._client.sync(call, callback_timeout=FROZEN_SECONDS, **arguments)
        except (OSError, AttributeError):  # A client that has lost its scheduler holds `None` for it.
            raise OutageError(SCHEDULER_LOST) from None
