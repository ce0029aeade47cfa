"""Count outcomes into the tables that `stats` rates and compares."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.programs.verdict import Spend
from ise_dspy.stats.intervals import Gain, paired_gain
from ise_dspy.stats.rates import Flags, rate
from ise_dspy.stats.score import Score, Tally
from ise_dspy.stats.significance import McNemar, exact_mcnemar


def tally(outcomes: Sequence[Outcome]) -> Tally:
    def column(name: str) -> Flags | None:
        values = [getattr(outcome, name) for outcome in outcomes]
        return None if None in values else np.array(values, bool)

    return Tally(
        act=np.array([outcome.row.act for outcome in outcomes], bool),
        said=np.array([outcome.acts for outcome in outcomes], bool),
        weight=np.array([outcome.row.weight for outcome in outcomes]),
        group=np.array([outcome.row.group for outcome in outcomes]),
        category=np.array([outcome.row.category for outcome in outcomes], object),
        bad_reply=np.array([None if outcome.decision else outcome.bad_reply or "" for outcome in outcomes], object),
        spent={name: np.array([getattr(one.spend, name) for one in outcomes], float) for name in Spend.__slots__},
        screened=column("screened"),
        deliberated=column("deliberated"),
    )


def score(outcomes: Sequence[Outcome]) -> Score:
    return tally(outcomes).score()


def f1_of(outcomes: Sequence[Outcome]) -> float:
    return float(rate("f1", tally(outcomes).by_group.sum(axis=0)))


def gain(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> Gain:
    return paired_gain(tally(outcomes).by_group, tally(baseline).by_group)


def mcnemar(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> McNemar:
    """Weights play no part. A group's rows are not independent, so it votes once, the way that most of them go."""
    right = {outcome.row.id: outcome.acts == outcome.row.act for outcome in baseline}
    margins: Counter[str] = Counter()
    for outcome in outcomes:
        margins[outcome.row.group] += (outcome.acts == outcome.row.act) - right[outcome.row.id]
    return exact_mcnemar(len(+margins), len(-margins))


def mcnemar_by_category(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> dict[str, McNemar]:
    names = sorted({outcome.row.category for outcome in outcomes if outcome.row.category})
    return {name: mcnemar([one for one in outcomes if one.row.category == name], baseline) for name in names}
