"""Work through items on threads, in order, holding only a few at a time."""

import contextvars
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ise_dspy.errors import IseError
from ise_dspy.programs.roles import Models

T = TypeVar("T")
R = TypeVar("R")

AHEAD = 8  # Items started for each thread while the oldest is still running, so that one slow call idles nobody.


def in_order(work: Callable[[T], R], items: Iterable[T], models: Models) -> Generator[R, None, None]:
    """`map(work, items)`. Items are read on a thread too, so a result is given while a pipe waits for its next line."""
    pool = ThreadPoolExecutor(models.threads)
    started: queue.Queue[Future[R] | None] = queue.Queue()
    slots = threading.Semaphore(models.threads * AHEAD)
    context = contextvars.copy_context()  # The caller's tracing span and DSPy's callbacks.

    def feed() -> None:
        try:
            for item in items:
                slots.acquire()
                started.put(pool.submit(context.copy().run, work, item))
        except BaseException as error:  # A bad item, or the pool has shut down.
            failed: Future[R] = Future()
            failed.set_exception(error)
            started.put(failed)
        started.put(None)

    threading.Thread(target=feed, daemon=True).start()
    interrupted = False
    try:
        while (future := started.get()) is not None:
            yield future.result()
            slots.release()
    except KeyboardInterrupt:
        interrupted = True
        models.meter.stop(IseError("Interrupted."))
        raise
    finally:
        # Calls in flight are paid for, so they may finish and reach the cache. Ctrl-C waits for nobody.
        pool.shutdown(wait=not interrupted, cancel_futures=True)
        slots.release()
