"""Progress bars with the time left, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from ise_dspy.evaluation.progress import Progress
from ise_dspy.reporting.console import console, plain

LOG_SECONDS = 30


class Bars(Progress):
    """Tasks may nest or overlap. If standard error is not a terminal, a line is printed now and then instead."""

    def __init__(self) -> None:
        self._console = console(sys.stderr)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=self._console,
            speed_estimate_period=300,  # An embedded model finishes its rows a batch at a time.
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._lock = threading.Lock()

    @contextmanager
    def task(self, title: str, total: int | None) -> Iterator[Callable[[], object]]:
        with self._lock:
            task_id = self._bars.add_task(plain(title).plain, total=total or None)
            task, logged_at = self._bars.tasks[-1], 0.0
            self._bars.start()

        def advance() -> None:
            nonlocal logged_at
            with self._lock:
                if task_id not in self._bars.task_ids:  # A request that was in flight has outlived the task.
                    return
                done, elapsed = int(task.completed) + 1, task.elapsed or 0
                self._bars.update(task_id, completed=done, total=max(total, done) if total else None)
                if self._bars.disable and elapsed - logged_at > LOG_SECONDS and (left := task.time_remaining):
                    logged_at = elapsed
                    self._log(f"{title}: {done:,} of {total:,}, {_clock(left)} left")

        try:
            yield advance
        finally:
            with self._lock:
                self._bars.remove_task(task_id)
                if not self._bars.task_ids and not self._bars.disable:
                    self._bars.stop()
        if task.completed:
            self._log(f"{title}: {task.completed:,} done in {_clock(task.elapsed or 0)}")

    def note(self, text: str) -> None:
        self._log(f"Warning: {text}", "yellow")

    def _log(self, text: str, style: str = "dim") -> None:
        self._console.print(plain(text, style), soft_wrap=True)


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
