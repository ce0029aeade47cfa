"""Everything that is reported about one method's verdicts on one set of rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from ise_dspy.stats.intervals import Interval, rate_intervals
from ise_dspy.stats.rates import Flags, Floats, cells_of, denominators, per_group, rate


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

    @classmethod
    def of(cls, seconds: ArrayLike) -> Self:
        median, p95 = np.quantile(np.asarray(seconds), [0.5, 0.95])
        return cls(median=median, p95=p95)


class Score(Counts):
    """`screened` and `deliberated` are the shares of the rows that a screen settled, and that went past a gate."""

    f1: float
    precision: float
    intervals: dict[str, Interval | None]
    by_category: dict[str, Counts]
    bad_reply_causes: dict[str, int]
    screened: float | None = None
    deliberated: float | None
    per_decision: PerDecision
    latency: Latency | None = None


@dataclass(frozen=True)
class Tally:
    """One method's verdicts, as columns with an entry for each row."""

    act: Flags
    said: Flags  # After a bad reply, the wrong answer.
    weight: Floats
    group: NDArray[Any]
    category: NDArray[Any]
    bad_reply: NDArray[Any]  # Its cause, or None.
    spent: Mapping[str, Floats]  # The fields of `PerDecision`, and `seconds`. An unknown cost is NaN.
    screened: Flags | None = None
    deliberated: Flags | None = None

    @property
    def by_group(self) -> Floats:
        return per_group(cells_of(self.act, self.said, self.weight), self.group)

    def only(self, rows: Flags) -> Self:
        columns = {name: column[rows] for name, column in vars(self).items() if isinstance(column, np.ndarray)}
        return replace(self, **columns, spent={name: column[rows] for name, column in self.spent.items()})

    def score(self) -> Score:
        groups, categories = self.by_group, sorted({*filter(None, self.category)})
        spent = {name: self._mean(self.spent[name]) for name in PerDecision.model_fields}
        return Score(
            **dict(self._counts()),
            f1=float(rate("f1", groups.sum(axis=0))),
            precision=float(rate("precision", groups.sum(axis=0))),
            intervals=rate_intervals(groups),
            by_category={name: self.only(self.category == name)._counts() for name in categories},
            bad_reply_causes=dict(self._causes().most_common(5)),
            screened=self._mean(self.screened),
            deliberated=self._mean(self.deliberated),
            per_decision=PerDecision.model_validate(spent),
            latency=Latency.of(self.spent["seconds"]) if spent["calls"] else None,
        )

    def _counts(self) -> Counts:
        totals = cells_of(self.act, self.said, self.weight).sum(axis=0)
        tp, fp, fn, tn = map(int, cells_of(self.act, self.said, 1.0).sum(axis=0))
        return Counts(
            rows=len(self.act),
            tp=tp,
            fp=fp,
            fn=fn,
            tn=tn,
            bad_replies=self._causes().total(),
            recall=float(rate("recall", totals)) if denominators("recall", totals) else None,
            fpr=float(rate("fpr", totals)) if denominators("fpr", totals) else None,
            accuracy=float(rate("accuracy", totals)),
        )

    def _causes(self) -> Counter[str]:
        return Counter(cause for cause in self.bad_reply if cause is not None)

    def _mean(self, values: Any) -> float | None:
        return None if values is None or np.isnan(values).any() else float(np.average(values, weights=self.weight))
