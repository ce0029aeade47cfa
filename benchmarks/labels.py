"""What 100 answers buy. ContextAgentBench's training labels are hidden: the recorded model labels, and they answer."""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ise_dspy as ise
from benchmarks.recorded import recorded_rows, replaying
from ise_dspy.data.load import load_splits
from ise_dspy.data.rows import Row
from tests.simulated.world import scenarios

ANSWERS = 100
# A fresh process, so that the peak is this run's. Its imports are not timed.
CHOOSING = """
import resource, sys, time
from ise_dspy import label
began = time.process_time()
label(sys.argv[1], out=sys.argv[1], ask=100, sheet=sys.argv[1] + ".csv")
print(time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def table(source: str, seeds: int) -> Iterator[str]:
    splits = recorded_rows(source)
    hidden, test = splits["train"] + splits["validation"], splits["test"]
    with replaying(source) as model:
        runs = [one_run(hidden, test, model, seed) for seed in range(seeds)]

    def spread(name: str, digits: int = 3) -> str:
        values = [run[name] for run in runs]
        return f"{statistics.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"

    yield f"| {len(hidden)} events, {ANSWERS} answers, {len(test)} test rows | Mean (range) of {seeds} seeds | Target |"
    yield "|---|---|---|"
    yield f"| F1 of a screened program | {spread('screened')} | 0.92 or more |"
    yield f"| Its calls a row | {spread('calls', 2)} | |"
    yield f"| F1 of the text alone | {spread('text')} | |"
    yield f"| The same from the model's labels only | {spread('unanswered')} | |"
    yield f"| The same from all the true labels | {spread('ceiling')} | |"
    yield f"| What the text alone falls short of that | {spread('short')} | 0.015 or less |"
    yield f"| Model's mistakes among doubtful rows, over their share of all | {spread('lift', 1)} | 3 or more |"


def one_run(hidden: list[Row], test: list[Row], model: dict[str, str], seed: int) -> dict[str, float]:
    truth = {row.id: row.label for row in hidden}

    def scored(data: Any, **options: Any) -> Any:
        program = ise.compile("direct", data, optimiser="none", screen=True, seed=seed, **model, **options)
        return ise.evaluate(program, _records(test))

    with tempfile.TemporaryDirectory() as folder:
        out, sheet = Path(folder, "labels.jsonl"), Path(folder, "sheet.csv")
        events = [{"id": row.id, "scenario": row.scenario} for row in hidden]
        ise.label(events, out=out, ask=ANSWERS, sheet=sheet, seed=seed, **model)
        before = [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            asked = [row["id"] for row in csv.DictReader(file)]
        sheet.write_text("id,label\n" + "".join(f"{name},{truth[name]}\n" for name in asked))
        ise.label(out, out=out, answers=sheet, seed=seed)
        screened, text = scored(out), scored(out, max_mean_calls=0).f1

    def wrong(rows: list[dict[str, Any]]) -> float:
        return statistics.mean(row["label"] != truth[row["id"]] for row in rows)

    ceiling = scored({"train": _records(hidden), "test": _records(test)}, max_mean_calls=0).f1
    return {
        "screened": screened.f1,
        "calls": screened.per_decision.calls,
        "text": text,
        "unanswered": scored({"train": before, "test": _records(test)}, max_mean_calls=0).f1,
        "ceiling": ceiling,
        "short": ceiling - text,
        "lift": wrong([row for row in before if row["label_asked"] == "doubtful"]) / wrong(before),
    }


def scaling() -> Iterator[str]:
    """Reading a simulated log that a model has labelled, choosing 100 rows, and writing both files."""
    costs = []
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "labels.jsonl")
            rows = (row | {"label_source": "model"} for row in scenarios("exception", count))
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            costs.append([*map(float, subprocess.check_output([sys.executable, "-c", CHOOSING, path]).split())])
    (few, _), (many, peak) = costs
    gigabytes = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    yield "| Choosing 100 rows | From 10,000 | From 100,000 | Ratio | Peak memory | Target |"
    yield "|---|---|---|---|---|---|"
    yield f"| Processor time | {few:.1f} s | {many:.1f} s | {many / few:.1f}× | {gigabytes:.2f} GB | 12× and 1.5 GB |"


def splitting() -> Iterator[str]:
    """Reading and splitting a simulated log in which each text has three near copies."""
    seconds = []
    for count in (4_000, 40_000):
        rows = [
            {"scenario": f"[2025-03-0{day} 10:00] {row['scenario']}", "label": row["label"]}
            for row in scenarios("exception", count // 4)
            for day in range(1, 5)
        ]
        began = time.process_time()
        splits = load_splits(rows)
        seconds.append(time.process_time() - began)
    few, many = seconds
    grown = load_splits([*rows, *({"scenario": f"New event {n}", "label": n % 2} for n in range(400))])
    moved = {row.id for row in grown.test} & {row.id for row in splits.development}
    yield "| Splitting | 4,000 rows | 40,000 rows | Ratio | Rows that 400 new ones move to the test |"
    yield "|---|---|---|---|---|"
    yield f"| Processor time | {few:.1f} s | {many:.1f} s | {many / few:.1f}× | {len(moved)} |"


def _records(rows: list[Row]) -> list[dict[str, str]]:
    return [{"id": row.id, "scenario": row.scenario, "label": row.label} for row in rows]
