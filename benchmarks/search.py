"""Calls spent searching, and the held-out F1 that they buy, against DSPy's optimisers as they come.

Every figure here is from the simulated model. It compares ways of searching, and says nothing about real models.
"""

import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import dspy
from dspy.clients.lm15_boundary import request_kwargs
from dspy.lm15 import Message, Request, Response, TokenLogprob, TopLogprob, Usage
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.data.rows import Row, rows_of
from ise_dspy.models.logprobs import thinned
from ise_dspy.optimise.compile import run_compile
from ise_dspy.optimise.job import prepare
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import DEFAULT_OPTIMISER, Options
from ise_dspy.optimise.silence import silenced
from tests.simulated.judge import Judge
from tests.simulated.world import RULES, scenarios

VARIANTS = ("ise-internalized", "ise-full")
DEVELOPMENT_ROWS = {"train": 200, "validation": 100}
TEST_ROWS = 200
THREADS = 1  # The simulated model is pure Python, so more would only contend.


@dataclass(frozen=True)
class Run:
    f1: float
    search: int
    calibration: int
    test: int


class Simulated:
    """The simulated model as a DSPy engine. A request that it has answered before is free, as under any cache."""

    supports_response_schema = True
    supported_params = frozenset({"response_format"})

    def __init__(self, rule: str, seed: int) -> None:
        self._judge = Judge(rule, seed=seed)
        self._answered: dict[str, Response] = {}

    @property
    def calls(self) -> int:
        return len(self._answered)

    def complete(self, request: Request) -> Response:
        body = request_kwargs(request, "chat")
        key = json.dumps(body, sort_keys=True)
        if key not in self._answered:
            reply = self._judge(body)
            tokens = [
                TokenLogprob(
                    one["token"], one["logprob"], top=[TopLogprob(**top) for top in one.get("top_logprobs", ())]
                )
                for one in thinned(reply.logprobs or [])
            ]
            usage = Usage(input_tokens=len(key) // 4, output_tokens=len(reply.text) // 4)
            message = Message.assistant(reply.text)
            self._answered[key] = Response(None, request.model, message, "stop", usage, tuple(tokens) or None)
        return self._answered[key]


def ours(optimiser: str, variant: str, rule: str, seed: int) -> Run:
    engine = Simulated(rule, seed)
    options = Options(model=dspy.LM("simulated", engine=engine), optimiser=optimiser, seed=seed, threads=THREADS)
    result = run_compile(prepare(variant, _data(rule, seed), options)).result
    return Run(
        result.test["compiled"].f1, *(result.usage_by_step[step].calls for step in ("search", "calibrate", "test"))
    )


def raw(make: Callable[[dspy.LM, int], object], variant: str, rule: str, seed: int) -> Run:
    """A DSPy optimiser with its defaults and an accuracy metric, on the same module and rows."""
    engine, data = Simulated(rule, seed), _data(rule, seed)
    lm = ise.connect(dspy.LM("simulated", engine=engine), cache=False)
    train, validation, test = (rows_of(data[split]) for split in ("train", "validation", "test"))
    with silenced(), dspy.context(lm=lm, adapter=dspy.JSONAdapter(), trace=[], disable_history=True):
        tuned = make(lm, seed).compile(
            ise.load(variant).module, trainset=_examples(train), valset=_examples(validation)
        )
        searched = engine.calls
        said = [tuned(scenario=row.scenario).decision == "ACT" for row in test]
    return Run(f1_score([row.act for row in test], said), searched, 0, engine.calls - searched)


def accuracy(example, prediction, trace=None, pred_name=None, pred_trace=None) -> float:
    return float(prediction.decision == example.decision)


PEERS: dict[str, Callable[[dspy.LM, int], object]] = {
    "raw MIPROv2": lambda lm, seed: dspy.MIPROv2(accuracy, auto="light", seed=seed, num_threads=THREADS),
    "raw GEPA": lambda lm, seed: dspy.GEPA(accuracy, auto="light", reflection_lm=lm, seed=seed, num_threads=THREADS),
}


def against_raw_dspy(seeds: int) -> Iterator[str]:
    yield "| Variant | Hidden rule | Method | Search calls | Calibration | Test | Held-out F1 |"
    yield "|---|---|---|---|---|---|---|"
    for variant in VARIANTS:
        for rule in RULES:
            runs = {name: [raw(make, variant, rule, seed) for seed in range(seeds)] for name, make in PEERS.items()}
            cheaper = min(statistics.mean(run.search for run in peer) for peer in runs.values())
            for name, peer in runs.items():
                yield f"| `{variant}` | {rule} | {name} | {_means(peer)} |"
            own = [ours(DEFAULT_OPTIMISER, variant, rule, seed) for seed in range(seeds)]
            yield f"| `{variant}` | {rule} | **`{DEFAULT_OPTIMISER}`** | {_means(own, cheaper)} |"


def among_ours(seeds: int) -> Iterator[str]:
    yield "| Optimiser | Search calls | Calibration | Test | Held-out F1 |"
    yield "|---|---|---|---|---|"
    for name in OPTIMISERS:  # On `direct`, since `labeled` can give the other variants no demos from these rows.
        runs = [ours(name, "direct", rule, seed) for rule in RULES for seed in range(seeds)]
        yield f"| `{name}` | {_means(runs)} |"


def _means(runs: Sequence[Run], peer: float | None = None) -> str:
    search, calibration, test = (
        statistics.mean(getattr(run, step) for run in runs) for step in ("search", "calibration", "test")
    )
    share = f" ({search / peer:.2f}×)" if peer else ""
    scores = [run.f1 for run in runs]
    f1 = f"{statistics.mean(scores):.3f} ± {statistics.pstdev(scores):.3f}"
    return f"{search:,.0f}{share} | {calibration:,.0f} | {test:,.0f} | {f1}"


def _data(rule: str, seed: int):
    splits = [name for name, count in {**DEVELOPMENT_ROWS, "test": TEST_ROWS}.items() for _ in range(count)]
    rows = scenarios(rule, len(splits), seed)
    return ise.load_dataset([row | {"split": split} for row, split in zip(rows, splits, strict=True)])


def _examples(rows: Sequence[Row]) -> list[dspy.Example]:
    return [dspy.Example(scenario=row.scenario, decision=row.label).with_inputs("scenario") for row in rows]
