"""Run cells on a Dask cluster. Rows and wording travel out with each task, and results travel back.

Dask does the scheduling. All that is decided here is how much of the caps a cell may spend. It is set aside before the
cell is sent and returned as far as it went unspent, so the caps hold however many cells run at once.
"""

import uuid
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from ise_dspy.data.load import Splits
from ise_dspy.errors import BudgetError, InputError, IseError, OutageError, missing_extra
from ise_dspy.evaluation.progress import Progress
from ise_dspy.models.endpoint import one_line
from ise_dspy.models.options import LimitOptions
from ise_dspy.sweeps.budget import Budget, estimate_of
from ise_dspy.sweeps.cell import Attempt, run_cell
from ise_dspy.sweeps.plan import Cell, Plan
from ise_dspy.sweeps.workers import SCHEDULER_LOST, Watchdog, make_profiler_safe

CONNECT_SECONDS = 10
HEADROOM = 2  # A cell is handed this many times its estimate, and as many times more whenever that falls short.


def on_cluster(
    address: str, plan: Plan, cells: Sequence[Cell], budget: Budget, progress: Progress
) -> Generator[tuple[Cell, Attempt], None, None]:
    with _connect(address, cells) as client:
        if not client.nthreads():
            progress.note("The scheduler has no workers yet. Start one with `dask worker ADDRESS`.")
        # A task, not scattered data: the scheduler can make it again when the worker that held it dies.
        rows = client.submit(partial(tuple, plan.divisions), key=f"rows-{uuid.uuid4().hex}")
        yield from _dispatch(client, rows, plan, cells, budget, progress)


def _dispatch(
    client: Any, rows: Any, plan: Plan, cells: Sequence[Cell], budget: Budget, progress: Progress
) -> Generator[tuple[Cell, Attempt], None, None]:
    waiting = deque((cell, _first_allowance(plan, cell, budget)) for cell in cells)
    running: dict[Any, tuple[Cell, LimitOptions, bool]] = {}
    watchdog = Watchdog(client, progress)
    while waiting or running:
        while waiting and ((affordable := budget.covers(waiting[0][1])) or not running):
            cell, wanted = waiting.popleft()
            allowance = budget.hold(wanted if affordable else budget.left())
            key = f"cell-{uuid.uuid4().hex}"
            task = partial(_on_worker, cell, allowance, key if budget.capped else None)
            running[watchdog.submit(task, rows, key=key)] = cell, allowance, affordable
        future = watchdog.next_done()
        cell, allowance, affordable = running.pop(future)
        attempt = _collect(future, budget, allowance)
        if affordable and isinstance(attempt.error, BudgetError):
            waiting.appendleft((cell, _scaled(allowance.max_calls, allowance.max_cost, budget)))
        else:
            yield cell, attempt


def _on_worker(cell: Cell, allowance: LimitOptions, claim: str | None, divisions: Sequence[Splits]) -> Attempt | None:
    """Dask starts a dead worker's task again. Under a cap that would spend the allowance twice, so it gives `None`."""
    from distributed import Event

    make_profiler_safe()
    if claim:
        if Event(claim).is_set():
            return None
        Event(claim).set()
    return run_cell(cell, divisions, allowance)


def _collect(future: Any, budget: Budget, allowance: LimitOptions) -> Attempt:
    """Nobody knows what a lost cell spent, so its allowance is never returned."""
    try:
        attempt = future.result()
    except CancelledError:
        raise OutageError(SCHEDULER_LOST) from None
    except Exception as error:
        advice = "Check that every worker has this version of ise-dspy, and enough memory."
        return Attempt(error=IseError(f"The cluster could not run it: {one_line(repr(error))}. {advice}"))
    finally:
        future.release()
    if attempt is None:
        return Attempt(error=BudgetError("Its worker was lost."))
    budget.held.remove(allowance)
    budget.pay(attempt)
    return attempt


def _first_allowance(plan: Plan, cell: Cell, budget: Budget) -> LimitOptions:
    if not budget.capped:
        return budget.limits
    expected = estimate_of(plan, [cell])
    # A request is admitted at its worst cost, so leave room for one.
    worst = (expected.max_cost or 0) / max(expected.max_calls, 1)
    return _scaled(expected.expected_calls, (expected.expected_cost or 0) + worst, budget)


def _scaled(calls: int | None, cost: float | None, budget: Budget) -> LimitOptions:
    return budget.allowance(HEADROOM * (calls or 0), HEADROOM * (cost or 0))


def _connect(address: str, cells: Sequence[Cell]) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler", "cluster") from None
    models = (getattr(cell.options, role) for cell in cells for role in ("model", "gate_model", "teacher"))
    if not all(isinstance(model, str | None) for model in models):
        raise InputError("A dspy.LM may hold a key, so it is never sent to a worker. Give the model's name.")
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError):
        raise InputError("--scheduler is not a Dask address. Give one such as tcp://10.0.0.5:8786.") from None
    except OSError:
        raise OutageError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from None
