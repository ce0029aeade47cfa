"""What a compile found. `ise compile --json` prints it, and the program file keeps all but the time and usage."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ise_dspy.deliberators.state import Origin, State
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.score import Score
from ise_dspy.models.meter import Usage
from ise_dspy.programs.file import Goal
from ise_dspy.stats.intervals import Gain


class Finalist(BaseModel):
    """Its out-of-fold F1 on `rows` development rows that no search tuned on, and its mean tokens a decision."""

    name: str
    f1: float
    rows: int
    tokens: float
    meets_goal: bool
    chosen: bool


class SearchSummary(BaseModel):
    tried: int
    ended: str


class StageChange(BaseModel):
    stage: str
    before: str
    after: str
    demos: list[Origin]


class Histogram(BaseModel):
    """The test rows' weight of each label, by the program's probability to two places. Curves are drawn from it."""

    probability: list[float]
    act: list[float]
    abstain: list[float]


class Result(BaseModel):
    variant: str
    optimiser: str
    model: str
    data: str
    goal: Goal
    threshold: float
    band: tuple[float, float] | None
    reads_hidden_state: bool
    test: dict[str, Score]
    gains: dict[str, Gain]
    strongest_baseline: str
    development_f1: dict[str, float]
    search: SearchSummary
    finalists: list[Finalist]
    changes: list[StageChange]
    histogram: Histogram
    notices: list[str]
    warnings: list[str]
    usage: Usage = Usage()
    usage_by_step: dict[str, Usage] = {}

    def stored(self) -> dict[str, Any]:
        """Without what differs between two runs of one command, so that they write the same file."""
        volatile: Any = {"usage": True, "usage_by_step": True, "test": {"__all__": {"latency"}}}
        return self.model_dump(mode="json", exclude=volatile)


def changes_between(before: State, after: State) -> list[StageChange]:
    return [
        StageChange(
            stage=name,
            before=before.stages[name].signature.instructions,
            after=stage.signature.instructions,
            demos=[demo.origin for demo in stage.demos],
        )
        for name, stage in after.stages.items()
    ]


def histogram_of(outcomes: Sequence[Outcome]) -> Histogram:
    weights: defaultdict[float, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for outcome in outcomes:
        if outcome.probability is not None:
            weights[round(outcome.probability, 2)][outcome.row.act] += outcome.row.weight
    bins = sorted(weights)
    abstain, act = ([round(weights[value][side], 6) for value in bins] for side in (0, 1))
    return Histogram(probability=bins, act=act, abstain=abstain)
