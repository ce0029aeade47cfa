"""Run a server in several processes, and start another in place of one that dies."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from ise_dspy.errors import IseError

POLL_SECONDS = 0.5
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

logger = logging.getLogger("ise_dspy.serving")


def run_workers(work: Callable[[int], None], count: int) -> None:
    """Call `work(index)` in each of `count` forked processes, until a signal asks them all to stop."""
    stopping, parent = threading.Event(), os.getpid()

    def run(index: int) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=_stop_when_orphaned, args=[parent], daemon=True).start()
        try:
            work(index)
        except IseError as error:
            raise SystemExit(f"Error: {error}") from None

    def start(index: int) -> BaseProcess:
        worker = multiprocessing.get_context("fork").Process(target=run, args=[index])
        worker.start()
        return worker

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: stopping.set())
    workers = [start(index) for index in range(count)]
    try:
        while not stopping.is_set():
            if wait([worker.sentinel for worker in workers], POLL_SECONDS) and not stopping.wait(POLL_SECONDS):
                for index, worker in enumerate(workers):
                    if not worker.is_alive():
                        logger.warning(f"A worker ended with status {worker.exitcode}. Starting another.")
                        workers[index] = start(index)
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()


def _stop_when_orphaned(parent: int) -> None:
    """Otherwise the workers of a killed server would keep its port."""
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
