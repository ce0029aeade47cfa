"""What a service costs, with its log on, and what exploration is worth. The model is simulated."""

import asyncio
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path

import psutil

import ise_dspy as ise
from benchmarks.plumbing import model_server
from ise_dspy.data.log import DAY, DECISIONS, Database
from tests.serving.feedback_loop import recompiled
from tests.simulated.world import RULES, scenarios

CLIENTS, DELAY, ROUNDS, EXPLORE = 64, 0.2, 5, 0.1
ECHO = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/decide")
async def echo(body: dict) -> dict:
    return body
uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning")
"""


def table(decisions: int = 100_000) -> Iterator[str]:
    home = Path(os.environ["ISE_HOME"])
    ise.compile("direct", scenarios("exception", 600), screen=True, max_mean_calls=0).save(home / "screen.json")
    texts = [row["scenario"] for row in scenarios("exception", 2000, seed=1)]
    yield "| What | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    for rows in (screened, slow_model, large_log):
        for row in rows(home, texts, decisions):
            yield f"| {' | '.join(row)} |"


def screened(home: Path, texts: list[str], decisions: int) -> Iterator[tuple[str, ...]]:
    """The two servers take turns, so that both meet the same load from the rest of the machine."""
    with _serving(home / "screen.json", "--log", home / "screened.db") as ours, _started("-c", ECHO) as echo:
        for _, port in (ours, echo):
            _rate(port, texts, decisions // 20)
        before = ours[0].memory_info().rss / 1e6
        rates = [[_rate(port, texts, decisions // ROUNDS) for _, port in (ours, echo)] for _ in range(ROUNDS)]
        after = ours[0].memory_info().rss / 1e6
    own, peer = map(statistics.median, zip(*rates, strict=True))
    figures = f"{own:,.0f} a second", f"a bare FastAPI echo, {peer:,.0f}", f"{own / peer:.0%}"
    yield f"Screened decisions over HTTP, {CLIENTS} clients", *figures, "50% or more"
    figures = f"{after:.0f} MB", f"before them, {before:.0f} MB", f"{after / before:.2f}×"
    yield f"Memory after {decisions:,} decisions", *figures, "flat"


def slow_model(home: Path, texts: list[str], decisions: int) -> Iterator[tuple[str, ...]]:
    with model_server(DELAY) as model:
        flags = "--model", model["model"], "--api-base", model["api_base"], "--no-cache", "--log", home / "slow.db"
        with _serving("direct", *flags) as (_, port):
            _rate(port, texts, 2 * CLIENTS)
            rate, limit = _rate(port, texts, CLIENTS * max(decisions // 2000, 2)), CLIENTS / DELAY
    what = f"A model of {DELAY * 1000:.0f} ms, {CLIENTS} clients"
    yield what, f"{rate:.0f} a second", f"the limit, {limit:.0f}", f"{rate / limit:.0%}", "85% or more"


def large_log(home: Path, texts: list[str], decisions: int) -> Iterator[tuple[str, ...]]:
    """With both limits on, for users whom the large log has met a hundred times each over the past 90 days."""
    rows, database = 10 * decisions, Database(home / "large.db", create=True)
    began, alike = time.time() - 90 * DAY, {"program": "p", "chance": 1, "calls": 0, "latency": 0}
    for start in range(0, rows, 10_000):
        with database.transaction() as connection:
            some = [
                {"id": f"{n:032x}", "time": began + n * 89 * DAY / rows, "user": f"u{n % 9973}", **alike}
                | {"scenario": texts[n % len(texts)], "decision": "ABSTAIN" if n % 3 else "ACT", "decided_by": "screen"}
                for n in range(start, start + 10_000)
            ]
            connection.execute(DECISIONS.insert(), some)
    database.close()

    def seconds(service: ise.Service, n: int) -> float:
        began = time.perf_counter()
        service.decide(texts[n], user=f"u{n}")
        return time.perf_counter() - began

    limits = {"cooldown": "10m", "max_per_day": 20}
    large, empty = (ise.Service(home / "screen.json", log=home / name, **limits) for name in ("large.db", "empty.db"))
    with large, empty:
        times = [[seconds(service, n) for service in (large, empty)] for n in range(len(texts))]
    own, peer = map(statistics.median, zip(*times, strict=True))
    figures = f"{own * 1000:.2f} ms", f"in a new log, {peer * 1000:.2f} ms", f"{own / peer:.2f}×"
    yield f"A decision with {rows:,} rows in the log", *figures, "no slower"


def exploration(seeds: int, events: int = 3000) -> Iterator[str]:
    """Recall on fresh rows, before and after a recompile on users' ratings of what they were shown."""
    yield f"| Seed | Before | Recompiled, no exploration | Recompiled, `--explore {EXPLORE}` |"
    yield "|---|---|---|---|"
    home, knowing = Path(os.environ["ISE_HOME"]), {"optimiser": "none", "policy": RULES["exception"].statement}
    with model_server(0) as model:
        for seed in range(seeds):
            first, served, fresh = (
                scenarios("exception", size, seed=3 * seed + part, act_share=0.3)
                for part, size in enumerate((600, events, 1000))
            )
            programs = [ise.compile("direct", first, **model, **knowing)]
            for share in (0, EXPLORE):
                log = home / f"{seed}-{share}.db"
                programs.append(recompiled(programs[0], served, log, explore=share, seed=seed, optimiser="none"))
            scores = (ise.evaluate(program, fresh) for program in programs)
            yield f"| {seed} | {' | '.join(f'{one.recall:.3f} (F1 {one.f1:.3f})' for one in scores)} |"


def _rate(port: int, texts: list[str], requests: int) -> float:
    """Requests a second, from clients that are too light to be what is measured."""
    head = "POST /decide HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}"
    bodies = [json.dumps({"scenario": text, "user": f"u{n}"}) for n, text in enumerate(texts)]
    messages, numbers, statuses = cycle([head.format(len(body), body).encode() for body in bodies]), count(), Counter()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while next(numbers) < requests:
            writer.write(next(messages))
            answer = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", answer)[1]))
            statuses[answer[9:12]] += 1
        writer.close()

    async def clients() -> float:
        began = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        return requests / (time.perf_counter() - began)

    rate = asyncio.run(clients())
    assert statuses == {b"200": requests}, statuses
    return rate


def _serving(*arguments: object):
    return _started("-m", "ise_dspy", "serve", *arguments, "--port")


@contextmanager
def _started(*arguments: object) -> Iterator[tuple[psutil.Process, int]]:
    """A Python process that is given a free port as its last argument, once it listens there."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, *map(str, arguments), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield psutil.Process(process.pid), port
        finally:
            process.terminate()
