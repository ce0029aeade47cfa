"""Run a decision's calls within a time limit, from a thread or from a task."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ise_dspy.errors import DeadlineError, IseError
from ise_dspy.models.meter import Meter
from ise_dspy.models.waiting import in_thread, run_async

T = TypeVar("T")


def within(timeout: float | None, meter: Meter, work: Callable[[], T]) -> T:
    if timeout is None:
        return work()
    with _deadline(meter, timeout):
        return in_thread(work).result(timeout)


async def awithin(timeout: float | None, meter: Meter, work: Callable[[], T], *, may_block: bool = False) -> T:
    """`work` runs on the event loop, unless it `may_block` on something other than a model."""
    with _deadline(meter, timeout):
        async with asyncio.timeout(timeout):
            return await (asyncio.wrap_future(in_thread(work)) if may_block else run_async(work))


@contextmanager
def _deadline(meter: Meter, timeout: float | None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        meter.stop(IseError("Nobody is waiting for this verdict any more."))
        if not isinstance(error, TimeoutError):
            raise
        advice = "Allow longer, or use a faster model."
        if meter.limits.rpm or meter.limits.threads:
            advice += " --rpm or --threads may also have held it back."
        if meter.last_fault:
            advice = f"The server's last fault was: {meter.last_fault}. Try again later, or allow longer."
        raise DeadlineError(f"No verdict came within {timeout} seconds. {advice}") from None
