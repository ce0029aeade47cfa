"""Everything that is reported about one method on one set of rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from ise_dspy.evaluation.metrics import by_group, cells
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.stats.intervals import Interval, rate_intervals
from ise_dspy.stats.rates import Floats, Rate, rate


class Counts(BaseModel):
    """The counts are of rows. The rates use the rows' weights, and are `None` where no row defines them."""

    rows: int
    tp: int
    fp: int
    fn: int
    tn: int
    bad_replies: int
    recall: float | None
    fpr: float | None
    accuracy: float


class PerDecision(BaseModel):
    """Means, as they would be without the cache."""

    calls: float
    input_tokens: float
    output_tokens: float
    cost: float | None


class Latency(BaseModel):
    """Seconds a decision, as measured when its requests were really sent."""

    median: float
    p95: float


class Score(Counts):
    f1: float
    precision: float
    intervals: dict[str, Interval | None]
    by_category: dict[str, Counts]
    bad_reply_causes: dict[str, int]
    deliberated: float | None
    per_decision: PerDecision
    latency: Latency | None = None


def score(outcomes: Sequence[Outcome]) -> Score:
    categories = defaultdict(list)
    for outcome in outcomes:
        if outcome.row.category:
            categories[outcome.row.category].append(outcome)
    weights = [outcome.row.weight for outcome in outcomes]

    def mean(values: list[Any]) -> float | None:
        return None if None in values else float(np.average(values, weights=weights))

    totals = cells(outcomes).sum(axis=0)
    spent = {name: mean([getattr(outcome.spend, name) for outcome in outcomes]) for name in PerDecision.model_fields}
    median, p95 = np.quantile([outcome.spend.seconds for outcome in outcomes], [0.5, 0.95])
    causes = Counter(outcome.bad_reply for outcome in outcomes if outcome.bad_reply)
    return Score(
        **dict(_counts(outcomes)),
        f1=float(rate("f1", totals)),
        precision=float(rate("precision", totals)),
        intervals=rate_intervals(by_group(outcomes), cells(outcomes, weighted=False).sum(axis=0)),
        by_category={name: _counts(categories[name]) for name in sorted(categories)},
        bad_reply_causes=dict(causes.most_common(5)),
        deliberated=mean([outcome.deliberated for outcome in outcomes]),
        per_decision=PerDecision.model_validate(spent),
        latency=Latency(median=median, p95=p95) if spent["calls"] else None,
    )


def _counts(outcomes: Sequence[Outcome]) -> Counts:
    tp, fp, fn, tn = map(int, cells(outcomes, weighted=False).sum(axis=0))
    totals = cells(outcomes).sum(axis=0)
    return Counts(
        rows=len(outcomes),
        tp=tp,
        fp=fp,
        fn=fn,
        tn=tn,
        bad_replies=sum(outcome.decision is None for outcome in outcomes),
        recall=_defined("recall", totals),
        fpr=_defined("fpr", totals),
        accuracy=float(rate("accuracy", totals)),
    )


def _defined(name: Rate, totals: Floats) -> float | None:
    value = float(rate(name, totals, undefined=math.nan))
    return None if math.isnan(value) else value
