"""Ways to wait that block a thread, or else yield to the event loop.

A decision is written once, as ordinary calls: DSPy's modules, the cache, the caps and the retries. `run_async` runs
those calls in a greenlet, which hands whatever they wait for to the loop. SQLAlchemy's asyncio support works the same
way. Code that may run there must wait only through this module.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent import futures
from concurrent.futures import FIRST_COMPLETED, Future
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


class _OnLoop(greenlet):
    pass


async def run_async(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` on the event loop's own thread. A cancellation is raised inside it, where it is waiting."""
    call = _OnLoop(function)
    call.gr_context = contextvars.copy_context()
    result = call.switch(*arguments)
    while not call.dead:
        try:
            value = await result
        except BaseException as error:
            result = call.throw(error)
        else:
            result = call.switch(value)
    return result


def on_loop() -> bool:
    """Whether the caller is inside `run_async`."""
    return isinstance(getcurrent(), _OnLoop)


def await_(awaitable: Awaitable[T]) -> T:
    """`await`, for a caller that is `on_loop`."""
    loop: Any = getcurrent().parent
    return loop.switch(awaitable)


def result_of(future: Future[T]) -> T:
    return await_(asyncio.wrap_future(future)) if on_loop() else future.result()


def blocking(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that blocks, and keep it off the event loop."""
    return result_of(in_thread(function, *arguments)) if on_loop() else function(*arguments)


def in_thread(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start a call on a thread of its own: a pool would queue decisions, and a hung call would delay an exit."""
    future: Future[T] = pending()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    # The caller's tracing span and DSPy settings go with it.
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


def pending() -> Future[Any]:
    """A future that no waiter can cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def wait_for_any(events: Collection[Future[Any]], timeout: float | None) -> None:
    """Return once any of the futures is done, or the time is up."""
    if not on_loop():
        futures.wait(events, timeout, FIRST_COMPLETED)
        return
    wrapped = [asyncio.wrap_future(event) for event in events]
    try:
        await_(asyncio.wait(wrapped, timeout=timeout, return_when=FIRST_COMPLETED))
    finally:
        for event in wrapped:
            event.cancel()
