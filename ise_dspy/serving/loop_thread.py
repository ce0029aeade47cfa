"""An event loop on a thread of its own, for callers that have none, or another."""

import asyncio
import threading
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._running: set[Future] = set()
        self._thread = threading.Thread(target=_run_until_stopped, args=[self.loop], name="ise-service", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, self.loop.call_soon_threadsafe, self.loop.stop)
        self._stop.atexit = False

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        self._running.add(future := asyncio.run_coroutine_threadsafe(work, self.loop))
        future.add_done_callback(self._running.discard)
        return future

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Let what is running finish, run `last`, and stop."""
        wait([future for future in self._running.copy() if not future.done()])
        self.submit(last).result()
        self._stop()
        self._thread.join()


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # On leaving, it closes whatever is still open.
        loop.run_forever()
