"""A worker forked from a process that has decided, as under gunicorn's `--preload`, shares nothing with it."""

import os
import subprocess
import sys
import threading

import pytest

from tests.models.calls import echo
from tests.simulated.server import Server

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="This system does not fork")

IN_WORKERS = """
import multiprocessing, sys, threading
from ise_dspy.models.connect import connect
from ise_dspy.models.meter import Meter
from ise_dspy.models.options import LimitOptions

def in_workers(work, count):
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=[number], daemon=True) for number in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(90)
    print([worker.exitcode for worker in workers])
"""


def started(script, *arguments):
    command = [sys.executable, "-c", IN_WORKERS + script, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_each_worker_gets_its_own_replies_and_waits_for_no_thread_of_its_parent():
    script = """
idle = connect("openai/sim", api_base=sys.argv[1])
idle("This leaves a connection open.")
busy = connect("openai/sim", api_base=sys.argv[1]).bound(Meter(LimitOptions(threads=1)))
threading.Thread(target=busy, args=["held"], daemon=True).start()
input()

def work(number):
    assert busy("held") == ["held"]
    assert all(idle(f"{number} {row}") == [f"{number} {row}"] for row in range(20))

in_workers(work, 3)
"""
    held, release = threading.Event(), threading.Event()

    def hold(index, body):
        if index == 1:
            held.set()
            release.wait()

    with Server(echo, fault=hold, delay=0.005) as server, started(script, server.url) as process:
        assert held.wait(120)
        said, _ = process.communicate("\n")
        release.set()
    assert said == "[0, 0, 0]\n"


@pytest.mark.embedded
def test_a_worker_can_use_the_embedded_model_that_its_parent_loaded():
    script = """
model = connect(max_tokens=3, cache=False)
said = model("Say hello.")
in_workers(lambda number: sys.exit(model("Say hello.") != said), 2)
"""
    with started(script) as process:
        assert process.communicate()[0] == "[0, 0]\n"
