"""What a service costs, with its log, cache and holds on, and what exploration is worth. The model is simulated."""

import asyncio
import json
import os
import statistics
import time
from collections.abc import Iterator
from itertools import count, islice, takewhile
from pathlib import Path

import psutil

import ise_dspy as ise
from benchmarks.load import ACT_SHARE, send, serving, started
from benchmarks.month import month
from benchmarks.plumbing import model_server
from tests.serving.feedback_loop import recompiled
from tests.simulated.replies import scripted
from tests.simulated.server import Server
from tests.simulated.world import RULES, scenarios

CLIENTS, DELAY, ROUNDS, EXPLORE = 64, 0.2, 3, 0.1
HOLDS = "--cooldown", "10m", "--max-per-day", 20


def table() -> Iterator[str]:
    home = Path(os.environ["ISE_HOME"])
    with Server(scripted()) as server:
        ise.load("direct", model="openai/simulated", api_base=server.url).decide("A scenario.")
    (home / "request.json").write_text(json.dumps(server.requests[-1]))
    yield "| What | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    for rows in (slow_model, screened):
        for row in rows(home):
            yield f"| {' | '.join(row)} |"


def slow_model(home: Path) -> Iterator[tuple[str, ...]]:
    texts, numbers = [row["scenario"] for row in month()], count()

    def events(user) -> Iterator[dict]:
        return ({"scenario": f"{texts[n % len(texts)]} #{n}", "user": user(n)} for n in numbers)

    with started("-m", "benchmarks.load", "model", DELAY) as (_, model):
        flags = "--model", "openai/simulated", "--api-base", f"http://127.0.0.1:{model}/v1", *HOLDS
        with (
            serving("direct", *flags, "--log", home / "slow.db") as ours,
            started("-m", "benchmarks.load", "peer", home / "request.json", model) as peer,
        ):
            everyone, limit = events(lambda n: f"u{n}"), CLIENTS / DELAY
            (rate, cpu), (_, peer_cpu) = _in_turns([ours, peer], everyone, 50 * CLIENTS)
            what = f"A model of {DELAY * 1000:.0f} ms, {CLIENTS} clients, {ACT_SHARE:.0%} ACTs that meet no hold"
            yield what, f"{rate:.0f} a second", f"the limit, {limit:.0f}", f"{rate / limit:.0%}", "85% or more"
            figures = f"{cpu:.2f} ms", f"a FastAPI route that forwards, {peer_cpu:.2f} ms", f"{cpu / peer_cpu:.1f}×"
            yield "CPU for such a decision", *figures, "2× at most"

            # Each user soon has a cooldown, so nearly every ACT is encoded and takes a second call.
            [(rate, cpu)] = _in_turns([ours], events(lambda n: f"busy{n % 100}"), 10 * CLIENTS)
            limit /= 1 + ACT_SHARE
            figures = f"{rate:.0f} a second, {cpu:.2f} ms of CPU", f"the limit, {limit:.0f}", f"{rate / limit:.0%}"
            yield "The same, where nearly every ACT meets a hold", *figures, "-"

            usual, flooded = (asyncio.run(_p95(ours[1], everyone, events(lambda _: "flood"), n)) for n in (0, 140))
            figures = f"{flooded * 1000:.0f} ms", f"with no flood, {usual * 1000:.0f} ms", f"{flooded / usual:.2f}×"
            yield "Others' p95 while one user keeps 140 events in flight", *figures, "1.5× at most"


def screened(home: Path) -> Iterator[tuple[str, ...]]:
    ise.compile("direct", scenarios("exception", 600), screen=True, max_mean_calls=0).save(home / "screen.json")
    texts = [row["scenario"] for row in scenarios("exception", 2000, seed=1, act_share=ACT_SHARE)]
    events = ({"scenario": texts[n % len(texts)], "user": f"u{n}"} for n in count())
    with (
        serving(home / "screen.json", *HOLDS, "--log", home / "screened.db") as ours,
        started("-m", "benchmarks.load", "peer", home / "request.json", 0) as echo,
    ):
        (own, _), (peer, _) = _in_turns([ours, echo], events, 4000)
    figures = f"{own:,.0f} a second", f"a bare FastAPI echo, {peer:,.0f}", f"{own / peer:.0%}"
    yield f"Screened decisions over HTTP, {CLIENTS} clients", *figures, "-"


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


def _in_turns(servers: list[tuple[psutil.Process, int]], events: Iterator[dict], size: int) -> list[tuple[float, ...]]:
    """Each server's median rate, and CPU milliseconds a request. They take turns, so that all meet the same load."""

    def measured(process: psutil.Process, port: int, requests: int) -> tuple[float, float]:
        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        answers = asyncio.run(send(port, islice(events, requests), CLIENTS))
        assert {answer.status for answer in answers} == {200}, answers[-1]
        return requests / (time.perf_counter() - began), (sum(process.cpu_times()[:2]) - cpu) / requests * 1000

    for server in servers:
        measured(*server, size // 2)
    rounds = [[measured(*server, size) for server in servers] for _ in range(ROUNDS)]
    return [tuple(map(statistics.median, zip(*one, strict=True))) for one in zip(*rounds, strict=True)]


async def _p95(port: int, others: Iterator[dict], flood: Iterator[dict], flooders: int) -> float:
    flooding = asyncio.create_task(send(port, takewhile(lambda _: not measuring.done(), flood), flooders))
    measuring = asyncio.create_task(send(port, islice(others, 400), 20))
    answers = await measuring
    flooding.cancel()
    assert {answer.status for answer in answers} == {200}
    return statistics.quantiles([answer.seconds for answer in answers], n=20)[-1]
