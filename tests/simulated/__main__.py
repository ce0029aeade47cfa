"""Serve the simulated model from a process of its own, so that a benchmark does not share an interpreter with it."""

import argparse
import contextlib
import threading

from tests.simulated.judge import Judge
from tests.simulated.rules import RULES
from tests.simulated.server import Server

parser = argparse.ArgumentParser(prog="python -m tests.simulated", description="Print a URL and serve until stopped.")
parser.add_argument("--rule", choices=RULES, default=Judge.rule)
parser.add_argument("--delay", type=float, default=0.0, help="seconds before each reply")
parser.add_argument("--bias", type=float, default=Judge.bias)
parser.add_argument("--seed", type=int, default=Judge.seed)
options = parser.parse_args()

judge = Judge(options.rule, bias=options.bias, seed=options.seed)
with Server(judge, delay=options.delay, keep_requests=False) as server, contextlib.suppress(KeyboardInterrupt):
    print(server.url, flush=True)
    threading.Event().wait()
