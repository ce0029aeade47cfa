"""Count outcomes into the tables that `stats` rates and compares."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.stats.intervals import Gain, paired_gain
from ise_dspy.stats.rates import Floats, rate
from ise_dspy.stats.significance import McNemar, exact_mcnemar


def cells(outcomes: Sequence[Outcome], *, weighted: bool = True) -> Floats:
    """A table with a line for each outcome, which holds its weight in its one cell."""
    table = np.zeros((len(outcomes), 4))
    for line, outcome in zip(table, outcomes, strict=True):
        line[2 * (not outcome.acts) + (not outcome.row.act)] = outcome.row.weight if weighted else 1
    return table


def by_group(outcomes: Sequence[Outcome]) -> Floats:
    """A table with a line for each group, in the order of their names. Groups are what a bootstrap draws."""
    lines = {group: line for line, group in enumerate(sorted({outcome.row.group for outcome in outcomes}))}
    table = np.zeros((len(lines), 4))
    np.add.at(table, [lines[outcome.row.group] for outcome in outcomes], cells(outcomes))
    return table


def f1_of(outcomes: Sequence[Outcome]) -> float:
    return float(rate("f1", cells(outcomes).sum(axis=0)))


def gain(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> Gain:
    return paired_gain(by_group(outcomes), by_group(baseline))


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
