"""DSPy's own optimisers as they come, with an accuracy metric, on the same module and rows as ours."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import dspy
from dspy.clients.lm15_boundary import request_kwargs
from dspy.experimental import Noul, ReAnchor
from dspy.lm15 import Message, Request, Response, Usage
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.optimise.silence import silenced
from tests.simulated.engine import Simulated
from tests.simulated.judge import Judge

Peer = Callable[[dspy.LM, int, int], object]  # From the model, a seed and a budget of calls to an optimiser.


@dataclass(frozen=True)
class PeerRun:
    """Held-out F1 by its own decisions, and with `ReAnchor` after it."""

    calls: int
    f1: float
    anchored_f1: float


def accuracy(example, prediction, trace=None, pred_name=None, pred_trace=None) -> float:
    return float(prediction.decision == example.decision)


class _Mipro(dspy.MIPROv2):
    """Trials on all 100 validation rows, as many as the budget pays for after its proposals and first pass."""

    def __init__(self, seed: int, budget: int) -> None:
        super().__init__(accuracy, auto=None, num_candidates=6, seed=seed, num_threads=1)
        self.trials = round(budget / 100) - 1

    def compile(self, student, **rows):
        return super().compile(student, **rows, num_trials=self.trials, minibatch=False)


PEERS: dict[str, Peer] = {
    "GEPA, light": lambda lm, seed, _: dspy.GEPA(accuracy, auto="light", reflection_lm=lm, seed=seed, num_threads=1),
    "GEPA, our budget": lambda lm, seed, budget: dspy.GEPA(
        accuracy, max_metric_calls=budget, reflection_lm=lm, seed=seed, num_threads=1
    ),
    "MIPROv2, our budget": lambda lm, seed, budget: _Mipro(seed, budget),
}


def run_peer(peer: Peer, variant: str, judge: Judge, rows: Mapping[str, Sequence[Row]], budget: int) -> PeerRun:
    engine = Simulated(judge)
    lm = ise.connect(dspy.LM("simulated", engine=engine), cache=False)
    with silenced(), dspy.context(lm=lm, adapter=dspy.JSONAdapter(), trace=[], disable_history=True):
        tuned = peer(lm, judge.seed, budget).compile(
            ise.load(variant).module, trainset=examples(rows["train"]), valset=examples(rows["validation"])
        )
        stated = {row.id: tuned(scenario=row.scenario) for row in rows["validation"]}
        calls = engine.calls
        stated |= {row.id: tuned(scenario=row.scenario) for row in rows["test"]}
        anchored = _reanchored({name: said.probability for name, said in stated.items()}, rows)
    truth, own = [row.act for row in rows["test"]], [stated[row.id].decision == "ACT" for row in rows["test"]]
    return PeerRun(calls, f1_score(truth, own), f1_score(truth, anchored))


class _Acts(dspy.Signature):
    row: str = dspy.InputField()
    act: Noul = dspy.OutputField(desc="Should the assistant act?")


@dataclass
class _Stating:
    """`ReAnchor` fits only a `Noul` field. This engine fills one with the probability that the tuned program stated."""

    probabilities: Mapping[str, float]

    def complete(self, request: Request) -> Response:
        name = re.search(r"@(.+)@", request_kwargs(request, "chat")["messages"][-1]["content"])[1]
        reply = Message.assistant(json.dumps({"act": {"noul": self.probabilities[name]}}))
        return Response(None, request.model, reply, "stop", Usage())


def _reanchored(probabilities: Mapping[str, float], rows: Mapping[str, Sequence[Row]]) -> list[bool]:
    """Fitted on the validation rows, whose replies the optimiser has already paid for."""
    trainset = [dspy.Example(row=f"@{row.id}@", act=row.act).with_inputs("row") for row in rows["validation"]]
    with dspy.context(lm=dspy.LM("stated", engine=_Stating(probabilities), cache=False)):
        anchor = ReAnchor(lambda gold, said: float(said.act.value == gold.act), num_threads=1, require_cache=False)
        predict = anchor.compile(dspy.Predict(_Acts), trainset=trainset)
    threshold = predict.fields.get("act", {}).get("threshold", 0.5)
    return [probabilities[row.id] >= threshold for row in rows["test"]]


def examples(rows: Sequence[Row]) -> list[dspy.Example]:
    return [dspy.Example(scenario=row.scenario, decision=row.label).with_inputs("scenario") for row in rows]
