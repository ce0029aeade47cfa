"""A program's figures at an operating point. A compile and a move both end here."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel

from ise_dspy.deliberators.tiers.tier import Band
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels
from ise_dspy.fitting.thresholds import Point
from ise_dspy.stats.intervals import Gain, paired_gain
from ise_dspy.stats.rates import Floats
from ise_dspy.stats.score import Score

NOTICEABLE = 0.01  # A difference in merit that is worth a sentence.
NEVER_ABSTAINS = (
    "This program never abstains: it acts on every test row, which takes no model and no program. "
    "Give it a goal such as --max-fpr, more labels or a stronger model."
)
NEVER_ACTS = "This program never acts on the test rows. Loosen its goal, or use more labels or a stronger model."
BEHIND_TFIDF = (
    "This program is behind the text alone, the tfidf row. To ship a program with no model, compile with "
    "--screen --max-mean-calls 0."
)


class Histogram(BaseModel):
    """The test rows' weight of each label, by the program's probability to two places. Curves are drawn from it."""

    probability: list[float]
    act: list[float]
    abstain: list[float]

    @classmethod
    def of(cls, labels: Labels, probability: Floats) -> Self:
        answered = ~np.isnan(probability)
        bins, place = np.unique(probability[answered].round(2), return_inverse=True)
        act, abstain = (np.bincount(place, (labels.weight * side)[answered]) for side in (labels.act, ~labels.act))
        return cls(probability=bins.tolist(), act=act.round(6).tolist(), abstain=abstain.round(6).tolist())


class Figures(BaseModel):
    """All of a compile's results that depend on its operating point."""

    # What differs between two runs of one command is not stored, so that they write the same file.
    unstored: ClassVar[dict[str, Any]] = {"test": {"__all__": {"latency"}}, "test_unshared": {"latency"}}

    goal: Goal
    threshold: float
    band: Band | None
    screen_band: Band | None = None
    test: dict[str, Score]
    test_unshared: Score | None = None  # Without the test rows that share a group with a development row.
    gains: dict[str, Gain]
    strongest_baseline: str
    development_f1: dict[str, float]
    histogram: Histogram
    cautions: list[str] = []  # The warnings that follow from these figures.

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=self.unstored)


def figures_of(book: Scorebook, goal: Goal, points: Mapping[str, Point]) -> Figures:
    labels, ours, compiled = book.test.labels, points["compiled"], book.method(book.test, "compiled")
    tallies = {name: book.tally(name, point) for name, point in points.items()}
    rivals = [name for name in points if name != "compiled"]
    unshared = None if labels.shared is None or labels.shared.all() else tallies["compiled"].only(~labels.shared)
    figures = Figures(
        goal=goal,
        threshold=ours.threshold,
        band=ours.bands.get("gate"),
        screen_band=ours.bands.get(compiled.screen or ""),
        test={name: tally.score() for name, tally in tallies.items()},
        test_unshared=unshared and unshared.score(),
        gains={name: paired_gain(tallies["compiled"].by_group, tallies[name].by_group) for name in rivals},
        # A baseline that breaks the user's goal is no rival to one that keeps it.
        strongest_baseline=max(rivals, key=lambda name: (points[name].meets_goal, points[name].merit)),
        development_f1={name: point.rate("f1") for name, point in points.items()},
        histogram=Histogram.of(labels, compiled.probabilities(ours.bands)),
    )
    figures.cautions = list(_cautions(book, figures, points))
    return figures


def _cautions(book: Scorebook, figures: Figures, points: Mapping[str, Point]) -> Iterator[str]:
    ours, text, test = points["compiled"], points["tfidf"], figures.test["compiled"]
    if not test.fn + test.tn:
        yield NEVER_ABSTAINS
    if not test.tp + test.fp:
        yield NEVER_ACTS
    gain = figures.gains["tfidf"]
    behind = text.merit - ours.merit > NOTICEABLE or (gain.significant and gain.delta_f1 < 0)
    if behind and text.meets_goal and not book.budget.forbids_calls:
        yield BEHIND_TFIDF
    labels, method = book.calibration()
    if figures.goal.capped and not book.by_sample and method.saw_all(labels):
        yield (
            f"{figures.goal} may not hold on new rows: the threshold was set on rows that these prompts were tuned "
            "on, since too few others are left. Compile this program again on more rows, with --optimiser none."
        )
    if (most := book.budget.max_mean_calls) and ours.calls > most:
        why = " What may be danger goes to the model under any cap." if figures.screen_band else ""
        yield f"It takes {ours.calls:.2f} calls a decision at the least, which is over --max-mean-calls {most:g}.{why}"
    if rest := figures.test_unshared:
        named = {"recall": rest.recall, "FPR": rest.fpr}
        rates = ", ".join(f"{name} {value:.3f}" for name, value in named.items() if value is not None)
        yield (
            f"Without the {test.rows - rest.rows:,} test rows that share a group with development rows, it scores "
            f"F1 {rest.f1:.3f}, {rates}, on {rest.rows:,} rows."
        )
