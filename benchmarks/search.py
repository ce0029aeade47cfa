"""What a whole compile spends, and the held-out F1 that it buys, against DSPy's optimisers as they come.

Every figure here is from a simulated model. It compares ways of searching, and says nothing about real models.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import mean, stdev
from typing import Any

import ise_dspy as ise
from benchmarks.peers import PEERS, run_peer
from ise_dspy.data.load import load_splits
from ise_dspy.optimise.compile import run_compile
from ise_dspy.optimise.estimate import estimate
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.result import Result
from ise_dspy.optimise.steps.split import split
from tests.simulated.engine import in_process
from tests.simulated.habits import KINDS, Memorising, nearly_perfect, with_noisy_labels, with_rare_kinds
from tests.simulated.judge import Judge
from tests.simulated.world import RULES, scenarios

VARIANT = "ise-internalized"
SPLITS = ["train"] * 200 + ["validation"] * 100 + ["test"] * 200
DEVELOPMENT = SPLITS.index("test")


@dataclass(frozen=True)
class Run:
    """`calls` are the whole compile's, less the test pass. `foreseen` is the dry run's figure over all that it made."""

    result: Result
    foreseen: float

    @property
    def f1(self) -> float:
        return self.result.test["compiled"].f1

    @property
    def calls(self) -> int:
        return self.result.usage.calls - self.result.usage_by_step["test"].calls


def ours(variant: str, model: Callable[..., Any], rows: Sequence[dict], seed: int, **options: Any) -> Run:
    job = split(variant, _split(rows), Options.of(in_process(model) | options | {"seed": seed}))
    result = run_compile(job).result
    return Run(result, estimate(job).expected_calls / result.usage.calls)


def against_raw_dspy(seeds: int) -> Iterator[str]:
    yield f"| Method | Calls | {' | '.join(RULES)} | Mean F1 |"
    yield "|---" * (len(RULES) + 3) + "|"
    worlds = [(Judge(rule, seed=seed), scenarios(rule, len(SPLITS), seed)) for rule in RULES for seed in range(seeds)]
    plain = [ours(VARIANT, judge, rows, judge.seed) for judge, rows in worlds]
    yield _line("**ours**", [run.calls for run in plain], [run.f1 for run in plain])
    screened = [ours(VARIANT, judge, rows, judge.seed, screen=True) for judge, rows in worlds]
    yield _line("**ours, `--screen`**", [run.calls for run in screened], [run.f1 for run in screened])
    told = [
        ours(VARIANT, judge, rows, judge.seed, optimiser="none", policy=RULES[judge.rule].statement)
        for judge, rows in worlds
    ]
    yield _line("No search, but told the hidden rule", [run.calls for run in told], [run.f1 for run in told])
    budget = round(mean(run.calls for run in plain))
    for name, peer in PEERS.items():
        splits = (load_splits(_split(rows)).by_name() for _, rows in worlds)
        runs = [run_peer(peer, VARIANT, judge, rows, budget) for (judge, _), rows in zip(worlds, splits, strict=True)]
        yield _line(name, [run.calls for run in runs], [run.f1 for run in runs])
        yield _line("then `ReAnchor`", [run.calls for run in runs], [run.anchored_f1 for run in runs])
    yield ""
    yield _foresight(plain + screened)


def habits(seeds: int) -> Iterator[str]:
    worlds = list(product(RULES, range(seeds)))
    rare = [
        ours("direct", nearly_perfect, with_rare_kinds(DEVELOPMENT, seed) + with_rare_kinds(20, -1 - seed, 0), seed)
        for seed in range(len(worlds))
    ]
    mended = mean(kind in run.result.changes[0].after for run in rare for kind in KINDS)
    yield f"- Five rare kinds of mistake, three rows each: {mended:.0%} of the kinds mended, in {len(rare)} compiles."

    noisy, gains = [], []
    for rule, seed in worlds:
        rows = scenarios(rule, len(SPLITS), seed)
        rows[:DEVELOPMENT] = with_noisy_labels(rows[:DEVELOPMENT], 0.2, seed)
        noisy.append(ours("direct", Judge(rule, seed=seed), rows, seed))
        gains.append(noisy[-1].result.gains["calibrated"].delta_f1)
    yield f"- A fifth of the labels flipped: F1 {_mean(gains, '+')} over no search, and {min(gains):+.3f} at worst."

    def capped(rule: str, seed: int) -> Run:
        model, rows = Memorising(Judge(rule, seed=seed)), scenarios(rule, DEVELOPMENT + 600, seed)
        return ours("direct", model, rows, seed, max_fpr=0.05)

    runs = [capped(*world) for world in worlds]
    rates = [run.result.test["compiled"].fpr for run in runs]
    yield f"- A teacher that memorises, under `--max-fpr 0.05`: FPR {_mean(rates)} on 600 new rows."
    yield f"- {_foresight(rare + noisy)}"


def among_ours(seeds: int) -> Iterator[str]:
    yield "| Optimiser | Calls | Held-out F1 |"
    yield "|---|---|---|"
    for name in OPTIMISERS:  # On `direct`, since `labeled` can give the other variants no demos from these rows.
        runs = [
            ours("direct", Judge(rule, seed=seed), scenarios(rule, len(SPLITS), seed), seed, optimiser=name)
            for rule, seed in product(RULES, range(seeds))
        ]
        yield f"| `{name}` | {mean(run.calls for run in runs):,.0f} | {_mean([run.f1 for run in runs])} |"


def _line(name: str, calls: Sequence[int], scores: Sequence[float]) -> str:
    each = len(scores) // len(RULES)
    by_rule = [f"{mean(scores[start : start + each]):.3f}" for start in range(0, len(scores), each)]
    return f"| {name} | {mean(calls):,.0f} | {' | '.join(by_rule)} | {_mean(scores)} |"


def _mean(values: Sequence[float], sign: str = "") -> str:
    """With its standard error."""
    return f"{mean(values):{sign}.3f} ± {stdev(values) / len(values) ** 0.5:.3f}"


def _foresight(runs: Sequence[Run]) -> str:
    ratios = [run.foreseen for run in runs]
    return f"The dry run's estimates were {min(ratios):.2f} to {max(ratios):.2f} times the calls made."


def _split(rows: Sequence[dict]) -> Any:
    """The first 300 are the development rows, and all the rest are the test."""
    splits = SPLITS[:DEVELOPMENT] + ["test"] * (len(rows) - DEVELOPMENT)
    return ise.load_dataset([row | {"split": split} for row, split in zip(rows, splits, strict=True)])
