"""Progress bars with the time left, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from ise_dspy.evaluation.progress import Progress
from ise_dspy.reporting.console import console, plain

LOG_SECONDS = 30


class Bars(Progress):
    """Tasks may nest or overlap. Where standard error is no terminal, a bar is a line now and then."""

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
        began = first = logged = time.monotonic()
        done = 0
        with self._lock:
            task = self._bars.add_task(plain(title).plain, total=total or None)
            self._bars.start()

        def advance() -> None:
            nonlocal done, first, logged
            with self._lock:
                done, now = done + 1, time.monotonic()
                if done == 1:  # Time before the first step is start-up, and says nothing of the pace.
                    first = logged = now
                if task in self._bars.task_ids:
                    self._bars.update(task, completed=done, total=max(total, done) if total else None)
                if self._bars.disable and now - logged > LOG_SECONDS and total and done < total:
                    logged = now
                    left = (now - first) / (done - 1) * (total - done)
                    self._log(f"{title}: {done:,} of {total:,}, {_clock(left)} left")

        try:
            yield advance
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.task_ids and not self._bars.disable:
                    self._bars.stop()
        if done:
            self._log(f"{title}: {done:,} done in {_clock(time.monotonic() - began)}")

    def note(self, text: str) -> None:
        self._log(f"Warning: {text}", "yellow")

    def _log(self, text: str, style: str = "dim") -> None:
        self._console.print(plain(text, style), soft_wrap=True)


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
