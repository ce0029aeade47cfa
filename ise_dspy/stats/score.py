"""Everything that is reported about one method's verdicts on one set of rows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from ise_dspy.stats.intervals import Interval, rate_intervals
from ise_dspy.stats.rates import Flags, Floats, Rate, cells_of, per_group, rate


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
    """Verdicts by column. `faults` has the cause of each bad reply, by row, and `said` is then the wrong answer.

    `spent` has the fields of `PerDecision`, and `seconds`. An unknown cost is NaN.
    """

    act: Flags
    said: Flags
    weight: Floats
    group: Any
    category: Sequence[str | None]
    faults: Mapping[int, str]
    spent: Mapping[str, Floats]
    screened: Flags | None = None
    deliberated: Flags | None = None

    @property
    def by_group(self) -> Floats:
        return per_group(cells_of(self.act, self.said, self.weight), self.group)

    def only(self, rows: Flags) -> Self:
        def kept(column: Any) -> Any:
            return None if column is None else np.asarray(column)[rows]

        places = rows.cumsum() - 1
        return replace(
            self,
            **{
                name: kept(getattr(self, name))
                for name in ("act", "said", "weight", "group", "screened", "deliberated")
            },
            category=list(compress(self.category, rows)),
            faults={int(places[row]): cause for row, cause in self.faults.items() if rows[row]},
            spent={name: column[rows] for name, column in self.spent.items()},
        )

    def score(self) -> Score:
        everywhere, categories = np.ones(len(self.act), bool), np.array(self.category, dtype=object)
        groups, whole = self.by_group, self._counts(everywhere)
        spent = {name: self._mean(self.spent[name]) for name in PerDecision.model_fields}
        median, p95 = np.quantile(self.spent["seconds"], [0.5, 0.95])
        return Score(
            **dict(whole),
            f1=float(rate("f1", groups.sum(axis=0))),
            precision=float(rate("precision", groups.sum(axis=0))),
            intervals=rate_intervals(groups),
            by_category={name: self._counts(categories == name) for name in sorted({*filter(None, self.category)})},
            bad_reply_causes=dict(Counter(self.faults.values()).most_common(5)),
            screened=self._mean(self.screened),
            deliberated=self._mean(self.deliberated),
            per_decision=PerDecision.model_validate(spent),
            latency=Latency(median=median, p95=p95) if spent["calls"] else None,
        )

    def _counts(self, where: Flags) -> Counts:
        cells = cells_of(self.act[where], self.said[where], self.weight[where])
        tp, fp, fn, tn = map(int, cells_of(self.act[where], self.said[where], 1.0).sum(axis=0))
        return Counts(
            rows=len(cells),
            tp=tp,
            fp=fp,
            fn=fn,
            tn=tn,
            bad_replies=int(where[list(self.faults)].sum()),
            recall=_defined("recall", cells.sum(axis=0)),
            fpr=_defined("fpr", cells.sum(axis=0)),
            accuracy=float(rate("accuracy", cells.sum(axis=0))),
        )

    def _mean(self, values: Any) -> float | None:
        return None if values is None or np.isnan(values).any() else float(np.average(values, weights=self.weight))


def _defined(name: Rate, totals: Floats) -> float | None:
    value = float(rate(name, totals, undefined=math.nan))
    return None if math.isnan(value) else value
