"""From the tables of scores and a goal to an operating point and its figures. A compile and a move both end here."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, model_validator

from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.readout import UNTUNED_BAND
from ise_dspy.deliberators.tiers.tier import Band
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.goal import CallBudget, Goal
from ise_dspy.fitting.table import Labels, Method, Scores, Table
from ise_dspy.fitting.thresholds import Point, point_at, unreachable
from ise_dspy.stats.intervals import Gain, paired_gain
from ise_dspy.stats.rates import Floats
from ise_dspy.stats.score import Score

METHODS = ("always-act", "tfidf", "untuned", "calibrated", "compiled")
NOTICEABLE = 0.01  # A difference in merit that is worth a sentence.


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
    """All of a compile's results that depend on its operating point. `cautions` are the warnings among them."""

    goal: Goal
    threshold: float
    band: Band | None
    screen_band: Band | None = None
    test: dict[str, Score]
    gains: dict[str, Gain]
    strongest_baseline: str
    development_f1: dict[str, float]
    histogram: Histogram
    cautions: list[str] = []

    def stored(self) -> dict[str, Any]:
        """Without what differs between two runs of one command, so that they write the same file."""
        volatile: Any = {"usage": True, "usage_by_step": True, "test": {"__all__": {"latency"}}}
        return self.model_dump(mode="json", exclude=volatile)


class Scorebook(BaseModel):
    """What a program file keeps so that its operating point can move. Test scores only ever report on a point.

    `compiled` is left out where it is another method over again. `taught` has the fingerprints of the rows that any
    search for these prompts has seen.
    """

    development: Table
    test: Table
    budget: CallBudget = CallBudget()
    taught: list[str] = []

    @model_validator(mode="after")
    def _has_its_methods(self) -> Self:
        ours, theirs = ({name: one.order for name, one in t.methods.items()} for t in (self.development, self.test))
        if ours != theirs or not ours.keys() >= {"tfidf", "tfidf" if self.budget.forbids_calls else "calibrated"}:
            raise ValueError("a method is missing from one of its tables")
        return self

    def method(self, table: Table, name: str) -> Method:
        if name == "always-act":
            return Method(tiers={"final": Scores(out_of_fold=np.ones(len(table.labels.act)))})
        if name == "compiled" and self.budget.forbids_calls:
            return table.methods["tfidf"]
        return table.methods.get(name) or table.methods["calibrated"]

    def points(self, goal: Goal) -> dict[str, Point]:
        """Each method at its best under the goal, by the development rows alone."""
        labels, points = self.development.labels, {}
        for name in [name for name in METHODS if name in {*self.development.methods, "always-act", "compiled"}]:
            method = self.method(self.development, name)
            if name in ("always-act", "untuned"):
                points[name] = point_at(method.usable(labels, unseen=False), method, {"gate": UNTUNED_BAND}, 0.5, goal)
            else:
                screened = name == "calibrated" and self.method(self.development, "compiled").screen
                budget = CallBudget(gate_tolerance=self.budget.gate_tolerance) if screened else self.budget
                points[name] = best_point(labels, method, goal, budget)
        return points

    def chosen(self, goal: Goal) -> dict[str, Point]:
        """`points`, or an error that says why the program cannot meet the goal."""
        method = self.method(self.development, "compiled")
        judges = method.usable(self.development.labels, unseen=goal.capped)
        goal.check_enough(judges.groups, float(np.mean(judges.weight > 0)))
        points = self.points(goal)
        if not points["compiled"].meets_goal:
            raise unreachable(points["compiled"], goal, method)
        return points

    def figures(self, goal: Goal, points: Mapping[str, Point]) -> Figures:
        labels, ours = self.test.labels, points["compiled"]
        methods = {name: self.method(self.test, name) for name in points}
        tallies = {name: methods[name].tally(labels, one.bands, one.threshold) for name, one in points.items()}
        rivals, compiled = [name for name in points if name != "compiled"], methods["compiled"]
        figures = Figures(
            goal=goal,
            threshold=ours.threshold,
            band=ours.bands.get("gate"),
            screen_band=ours.bands.get(compiled.screen or ""),
            test={name: tally.score() for name, tally in tallies.items()},
            gains={name: paired_gain(tallies["compiled"].by_group, tallies[name].by_group) for name in rivals},
            # A baseline that breaks the user's goal is no rival to one that keeps it.
            strongest_baseline=max(rivals, key=lambda name: (points[name].meets_goal, points[name].merit)),
            development_f1={name: point.rate("f1") for name, point in points.items()},
            histogram=Histogram.of(labels, compiled.probabilities(ours.bands)),
        )
        figures.cautions = list(self._cautions(figures, points))
        return figures

    def _cautions(self, figures: Figures, points: Mapping[str, Point]) -> Iterator[str]:
        ours, text, test = points["compiled"], points["tfidf"], figures.test["compiled"]
        if not (test.fn + test.tn and ours.counts[2:].any()):
            yield (
                "This program never abstains: it acts on every row, which takes no model and no program. "
                "Give it a goal such as --max-fpr, more labels or a stronger model."
            )
        if not test.tp + test.fp:
            yield "This program never acts on the test rows. Loosen its goal, or use more labels or a stronger model."
        gain = figures.gains["tfidf"]
        behind = text.merit - ours.merit > NOTICEABLE or (gain.significant and gain.delta_f1 < 0)
        if behind and text.meets_goal and not self.budget.forbids_calls:
            yield (
                f"This program is behind the text alone, the tfidf row: F1 {ours.rate('f1'):.3f} against "
                f"{text.rate('f1'):.3f} on the development rows, and {test.f1:.3f} against "
                f"{figures.test['tfidf'].f1:.3f} on the test rows. To ship that, with no model, compile with "
                "--screen --max-mean-calls 0."
            )
        if figures.goal.capped and self.method(self.development, "compiled").saw_all(self.development.labels):
            yield (
                f"{figures.goal} may not hold on new rows: the threshold was set on rows that these prompts were tuned "
                "on, since too few others are left. Compile this program again on more rows, with --optimiser none."
            )
        if (most := self.budget.max_mean_calls) and ours.calls > most:
            yield f"It takes {ours.calls:.2f} calls a decision at the least, which is over --max-mean-calls {most:g}."


def placed(cascade: Cascade, points: Mapping[str, Point]) -> Cascade:
    """The cascade at the program's point. For when it must decide alone, its screen gets the text's own threshold."""
    point = points["compiled"]
    return cascade.at(point.bands, threshold=point.threshold, fallback_threshold=points["tfidf"].threshold)
