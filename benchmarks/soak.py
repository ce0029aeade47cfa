"""Many decisions on two workers, with `kill -9` and a restart halfway. Clients send again what got no answer."""

import asyncio
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from time import sleep

import psutil

from benchmarks.load import free_port, send, serving, started
from benchmarks.month import month
from ise_dspy.data.log import opened
from ise_dspy.data.log_tables import DECISIONS
from tests.serving.postgresql import INITDB, running_postgresql

USERS, CLIENTS, COOLDOWN, MAX_PER_DAY = 2000, 64, 30, 3


def table(decisions: int = 100_000) -> Iterator[str]:
    yield "| Log | Answered | Lost or changed | Logged twice | Limits broken | Memory, early and late in each half |"
    yield "|---|---|---|---|---|---|"
    yield _soak("SQLite", Path(os.environ["ISE_HOME"], "soak.db"), decisions)
    if INITDB:
        with running_postgresql() as (url, _):
            yield _soak("PostgreSQL", url, decisions)


def _soak(name: str, log: object, decisions: int) -> str:
    texts, port, sent, memory = [row["scenario"] for row in month()], free_port(), [0], []

    def events() -> Iterator[dict]:
        for sent[0] in range(decisions):
            yield {"scenario": texts[sent[0] % len(texts)], "user": f"u{sent[0] // 2 % USERS}", "event_id": sent[0]}

    def note_memory_at(share: float, server: psutil.Process) -> None:
        while sent[0] < share * decisions and not sending.done():
            sleep(0.05)
        memory.append(max(worker.memory_info().rss for worker in server.children()) / 1e6)

    with started("-m", "benchmarks.load", "model", 0) as (_, model), ThreadPoolExecutor(1) as pool:
        flags = [
            "--model",
            "openai/simulated",
            "--api-base",
            f"http://127.0.0.1:{model}/v1",
            "--no-cache",
            "--log",
            log,
        ]
        flags += ["--workers", 2, "--cooldown", COOLDOWN, "--max-per-day", MAX_PER_DAY]
        with serving("direct", *flags, port=port) as (server, _):
            sending = pool.submit(asyncio.run, send(port, events(), CLIENTS))
            note_memory_at(0.15, server)
            note_memory_at(0.5, server)
            for process in (server, *server.children()):
                process.kill()
        with serving("direct", *flags, port=port) as (server, _):
            note_memory_at(0.65, server)
            note_memory_at(0.999, server)
            answers = [json.loads(answer.body) for answer in sending.result() if answer.status == 200]

    with opened(log) as connection:
        rows = connection.execute(DECISIONS.select().where(DECISIONS.c.fault.is_(None))).all()
    logged, told = {(row.id, row.decision, row.held) for row in rows}, defaultdict(list)
    for row in rows:
        if row.told:
            told[row.user].append(row.told)
    lost = sum((answer["id"], answer["decision"], answer["held"]) not in logged for answer in answers)
    twice = sum(copies > 1 for copies in Counter(row.event_id for row in rows).values())
    broken = sum(len(times) > MAX_PER_DAY for times in told.values())
    broken += sum(later - earlier < COOLDOWN for times in told.values() for earlier, later in pairwise(sorted(times)))
    halves = "{:.0f}, {:.0f} MB; {:.0f}, {:.0f} MB".format(*memory)
    return f"| {name} | {len(answers):,} of {decisions:,} | {lost} | {twice} | {broken} | {halves} |"
