"""What a screen saves, and what it costs in F1, time and memory."""

import random
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ise_dspy as ise
from benchmarks.recorded import recorded_data, recorded_rows, replaying
from ise_dspy.data.rows import Row
from ise_dspy.fitting.screen import fit_screen

SMALL_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"


def recorded(source: str, seeds: int) -> Iterator[str]:
    """Bands and thresholds are chosen on the development rows. A seed changes the folds."""
    data = recorded_data(source)
    with replaying(source) as model:
        runs = [ise.compile("direct", data, optimiser="none", screen=True, seed=seed, **model) for seed in range(seeds)]
    capped = [program.at(max_mean_calls=0.5) for program in runs]
    yield f"| {len(data['test'])} test rows, mean (range) of {seeds} seeds | Calls a row | F1 | FPR |"
    yield "|---|---|---|---|"
    for name, programs, method in (
        ("The text alone", runs, "tfidf"),
        ("The model's own decision", runs, "untuned"),
        ("Calibrated", runs, "calibrated"),
        ("`--screen`", runs, "compiled"),
        ("`--screen --max-mean-calls 0.5`", capped, "compiled"),
    ):
        scores = [program.results["test"][method] for program in programs]
        columns = zip(*((one["per_decision"]["calls"], one["f1"], one["fpr"]) for one in scores), strict=True)
        yield f"| {name} | {' | '.join(map(_spread, columns))} |"


def embedded(source: str) -> Iterator[str]:
    """Both programs have the same prompt, and decide the test rows with no cache."""
    yield "| SmolLM2-135M | Calls a row | F1 | Rows a second |"
    yield "|---|---|---|---|"
    speeds = []
    for screen in (False, True):
        program = ise.compile("direct", source, model=SMALL_MODEL, optimiser="none", screen=screen)
        ise.evaluate(program, source, split="train", limit=4, cache=False)  # Loads the weights.
        start = time.perf_counter()
        score = ise.evaluate(program, source, cache=False)
        speeds.append(score.rows / (time.perf_counter() - start))
        name = "`--screen`" if screen else "No screen"
        yield f"| {name} | {score.per_decision.calls:.2f} | {score.f1:.3f} | {speeds[-1]:.2f} |"
    yield f"\nThe screened program is {speeds[1] / speeds[0]:.1f} times as fast. The target is 2."


def speed(source: str) -> Iterator[str]:
    rows = recorded_rows(source)
    development, texts = rows["train"] + rows["validation"], [row.scenario for row in rows["test"]]
    program = ise.compile("direct", recorded_data(source), screen=True, max_mean_calls=0)
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    peer = make_pipeline(vectoriser, LogisticRegression(C=10, max_iter=1000))
    peer.fit([row.scenario for row in development], [row.act for row in development])
    turns = [(_each(program.decide, texts), _each(lambda text: peer.predict_proba([text]), texts)) for _ in range(9)]
    ours, theirs = map(min, zip(*turns, strict=True))

    def fitting(count: int) -> tuple[float, float]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(_fit, development, count).result()

    (small, _), (large, memory) = fitting(4_000), fitting(40_000)
    yield "| What | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    yield f"| One decision | {ours:.0f} µs | scikit-learn, {theirs:.0f} µs | {ours / theirs:.2f}× | 0.2× or less |"
    yield f"| Fitting on 40,000 rows | {large:.1f} s | on 4,000, {small:.1f} s | {large / small:.1f}× | 12× or less |"
    yield f"| Its peak memory | {memory:.2f} GB | | | Under 1 GB |"


def _each(decide: Callable[[str], object], texts: Sequence[str]) -> float:
    start = time.process_time()
    for text in texts:
        decide(text)
    return (time.process_time() - start) / len(texts) * 1e6


def _fit(models: Sequence[Row], count: int) -> tuple[float, float]:
    """Each row is half of one real row and half of another, with a name of its own, so the vocabulary keeps growing."""
    rng, rows = random.Random(0), []
    for number in range(count):
        model, other = rng.sample(models, 2)
        first, second = model.scenario.split(), other.scenario.split()
        words = [*first[: rng.randrange(len(first))], f"name{number}", *second[rng.randrange(len(second)) :]]
        rows.append(Row(str(number), " ".join(words), model.label))
    start = time.process_time()
    fit_screen(rows)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _spread(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    return f"{statistics.mean(values):.3f}" + (f" ({low:.3f} to {high:.3f})" if high > low else "")
