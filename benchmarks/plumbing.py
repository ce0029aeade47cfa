"""What this package adds to a run: threads, time per call, growth with the rows, and start-up."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dspy

import ise_dspy as ise
from tests.simulated.world import scenarios

ISE = Path(sys.executable).with_name("ise")
THREADS, DELAY = 32, 0.2


def table() -> Iterator[str]:
    yield "| What | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    for rows in (throughput, overhead, scaling, start_up):
        for row in rows():
            yield f"| {' | '.join(row)} |"


def throughput() -> Iterator[tuple[str, ...]]:
    limit = THREADS / DELAY
    with model_server(DELAY) as options:
        ise.evaluate("direct", scenarios("exception", 20, seed=1), **options)  # Imports are not calls.
        rows = scenarios("exception", 3200)
        rate = len(rows) / _seconds(lambda: ise.evaluate("direct", rows, threads=THREADS, **options))
    what = f"`evaluate`, a server of {DELAY * 1000:.0f} ms, {THREADS} threads"
    yield what, f"{rate:.0f} calls/s", f"the limit, {limit:.0f}", f"{rate / limit:.0%}", "85% or more"


def overhead() -> Iterator[tuple[str, ...]]:
    """Processor time in this process, so the server's is left out. Both write to their disk caches."""
    dspy.configure_cache(disk_cache_dir=Path(os.environ["ISE_HOME"], "dspy"))
    texts = [row["scenario"] for row in scenarios("exception", 300, seed=2)]
    for variant in ("direct", "ise-internalized"):
        with model_server(0) as options:
            program = ise.load(variant, **options)
            bare = dspy.Predict(program.module.decide.signature)
            lm = dspy.LM("hosted_vllm/simulated", api_base=options["api_base"], api_key="none")
            ours, theirs = [], []
            with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
                for text in texts:
                    ours.append(_seconds(program.decide, text, clock=time.process_time))
                    theirs.append(_seconds(bare, scenario=text, clock=time.process_time))
        own, peer = statistics.median(ours), statistics.median(theirs)
        figures = f"{own * 1000:.1f} ms", f"`dspy.Predict`, {peer * 1000:.1f} ms", f"{own / peer:.2f}×"
        yield f"Own time per call, `{variant}`", *figures, "1.5× or less"


def scaling() -> Iterator[tuple[str, ...]]:
    (small_time, small_memory), (time_, memory) = _evaluate(2000), _evaluate(20_000)
    what, peer = "`evaluate` on 20,000 rows", "on 2,000"
    yield f"{what}, time", f"{time_:.1f} s", f"{peer}, {small_time:.1f} s", f"{time_ / small_time:.1f}×", "11× or less"
    ratio = f"{memory / small_memory:.2f}×"
    yield f"{what}, peak memory", f"{memory:.0f} MB", f"{peer}, {small_memory:.0f} MB", ratio, "1.5× or less"


def start_up() -> Iterator[tuple[str, ...]]:
    commands = [ISE, "--help"], [sys.executable, "-c", "import typer, rich"]
    runs = [[_seconds(subprocess.check_output, command) for command in commands] for _ in range(21)]
    own, peer = map(statistics.median, zip(*runs, strict=True))
    figures = f"{own * 1000:.0f} ms", f"`import typer, rich`, {peer * 1000:.0f} ms", f"{own / peer:.2f}×"
    yield "`ise --help`", *figures, "2× or less"


def _evaluate(rows: int) -> tuple[float, float]:
    """Seconds and peak megabytes of the whole command."""
    with tempfile.TemporaryDirectory() as folder, model_server(0) as options:
        data = Path(folder, "rows.jsonl")
        data.write_text("".join(json.dumps(row) + "\n" for row in scenarios("exception", rows, seed=3)))
        command = [ISE, "evaluate", "direct", "--data", data, "--split", "all"]
        command += ["--model", options["model"], "--api-base", options["api_base"]]
        # A child's peak starts at its parent's size, so a small process stands in between.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        began = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", measure, *command]))
        return time.perf_counter() - began, peak / (1e6 if sys.platform == "darwin" else 1e3)


def _seconds(work: Callable[..., object], *args: object, clock=time.perf_counter, **kwargs: object) -> float:
    began = clock()
    work(*args, **kwargs)
    return clock() - began


@contextmanager
def model_server(delay: float) -> Iterator[dict[str, str]]:
    command = [sys.executable, "-m", "tests.simulated", "--delay", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield {"model": "openai/simulated", "api_base": process.stdout.readline().strip()}
        finally:
            process.terminate()
