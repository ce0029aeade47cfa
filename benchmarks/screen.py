"""What a screen saves, and what it costs in F1, time and memory."""

import random
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import count, product
from multiprocessing import get_context
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ise_dspy as ise
from benchmarks.recorded import recorded_data, replaying
from ise_dspy.data.load import load_splits
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.clauses import clauses
from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.fitting.encoding import encode_rows
from ise_dspy.fitting.screen import fit_screen

SPLITS, FEW_LABELS = 5, 300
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


def without_a_model(huixiangdou: str, email: str) -> Iterator[str]:
    """Each seed draws the split, where the set has none of its own, and the 300 labels."""
    yield f"| Test F1, mean (range) of {SPLITS} seeds | Labels | Words alone | The screen |"
    yield "|---|---|---|---|"
    gains = []
    for source, size in product((huixiangdou, email), (FEW_LABELS, None)):
        runs = [_test_scores(source, size, seed) for seed in range(SPLITS)]
        words, screen = ([run[method]["f1"] for run in runs] for method in ("tfidf", "compiled"))
        gains += [statistics.mean(screen) - statistics.mean(words)] if size else []
        yield f"| `{source.partition(':')[0]}` | {size or 'All'} | {_spread(words)} | {_spread(screen)} |"
    yield f"\nWith {FEW_LABELS} labels the screen gains {statistics.mean(gains):.3f}. The target is 0.05."


def _test_scores(source: str, size: int | None, seed: int) -> dict[str, Any]:
    data = load_splits(source, DataOptions(split_seed=seed))
    labelled = random.Random(seed).sample(data.development, size or len(data.development))
    cut = len(labelled) // 5
    splits = {"train": labelled[cut:], "validation": labelled[:cut], "test": data.test}
    records = {name: [{"scenario": row.scenario, "label": row.label} for row in rows] for name, rows in splits.items()}
    return ise.compile("direct", records, screen=True, max_mean_calls=0, seed=seed).results["test"]


def speed() -> Iterator[str]:
    """On `everyday`. A number at the start of each clause makes a text, and all of its parts, new."""
    data, numbers = load_splits("everyday"), count()
    texts, encoder = [row.scenario for row in data.test[:100]], Encoder().pinned()
    whole, words = (
        ise.compile("direct", "everyday", screen=True, max_mean_calls=0, encoder=name) for name in (None, "none")
    )
    vectoriser = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    peer = make_pipeline(vectoriser, LogisticRegression(C=10, max_iter=1000))
    peer.fit([row.scenario for row in data.development], [row.act for row in data.development])

    def new() -> list[str]:
        return [
            re.sub(r"^|(?<=[,.;:] )|(?<= and )", lambda _: f"{next(numbers) % 9000 + 1000} ", text) for text in texts
        ]

    def turn() -> tuple[float, ...]:
        seen = new()
        return (
            _each(whole.decide, seen),
            _each(whole.decide, seen),
            _each(lambda text: encoder.encode([text, *clauses(text)]), new()),
            _each(words.decide, new()),
            _each(lambda text: peer.predict_proba([text]), new()),
        )

    ours, again, encoding, in_words, theirs = map(min, zip(*(turn() for _ in range(3)), strict=True))
    yield "| A decision | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    for what, time_taken, name, other, target in (
        ("New text", ours, "The encoder on it and its parts", encoding, "1.3× or less"),
        ("A text seen before", again, "scikit-learn", theirs, "0.2× or less"),
        ("New text, words alone", in_words, "scikit-learn", theirs, ""),
    ):
        yield f"| {what} | {time_taken:,.0f} µs | {name}, {other:,.0f} µs | {time_taken / other:.2f}× | {target} |"


def fitting() -> Iterator[str]:
    """Processor time, encoding included, each in a process of its own."""

    def measured(rows: int) -> tuple[float, float]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(_fit, rows).result()

    (small, _), (large, memory) = measured(4_000), measured(40_000)
    yield "| What | Ours | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|"
    yield f"| Fitting on 40,000 rows | {large:.0f} s | on 4,000, {small:.0f} s | {large / small:.1f}× | 12× or less |"
    yield f"| Its peak memory | {memory:.2f} GB | | | Under 1.5 GB |"


def _each(decide: Callable[[str], object], texts: Sequence[str]) -> float:
    start = time.process_time()
    for text in texts:
        decide(text)
    return (time.process_time() - start) / len(texts) * 1e6


def _fit(size: int) -> tuple[float, float]:
    """Each row is half of one real row and half of another, with a name of its own, so the vocabulary keeps growing."""
    rng, rows, models = random.Random(0), [], load_splits("everyday").development
    for number in range(size):
        model, other = rng.sample(models, 2)
        first, second = model.scenario.split(), other.scenario.split()
        words = [*first[: rng.randrange(len(first))], f"name{number}", *second[rng.randrange(len(second)) :]]
        rows.append(Row(str(number), " ".join(words), model.label))
    start = time.process_time()
    fit_screen(rows, encoded=encode_rows(Encoder().pinned(), [row.scenario for row in rows]))
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _spread(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    return f"{statistics.mean(values):.3f}" + (f" ({low:.3f} to {high:.3f})" if high > low else "")
