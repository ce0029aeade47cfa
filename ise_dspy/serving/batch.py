"""Entries that share a commit, and the threads and tasks that wait for it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

from ise_dspy.serving.entry import Entry


class Batch:
    """The first to wait asks for the commit. Entries may join until it begins."""

    def __init__(self, submit: Callable[["Batch"], Future[None]]) -> None:
        self.entries: list[Entry] = []
        self._submit, self._lock = submit, threading.Lock()
        self._commit: Future[None] | None = None
        self._events: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}

    def wait(self) -> None:
        self._submitted().result()

    async def await_commit(self) -> None:
        """A loop's ready tasks all join first, and share one wake-up: one each would cost more than their screens."""
        loop = asyncio.get_running_loop()
        if loop not in self._events:
            self._events[loop] = asyncio.Event()
            loop.call_soon(self._wake_after, loop)
        await self._events[loop].wait()
        self.wait()

    def _wake_after(self, loop: asyncio.AbstractEventLoop) -> None:
        wake = self._events[loop].set
        self._submitted().add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))

    def _submitted(self) -> Future[None]:
        with self._lock:
            self._commit = self._commit or self._submit(self)
            return self._commit
