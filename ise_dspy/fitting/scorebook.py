"""The scores that a program keeps, and the operating points that a goal picks from them."""

from functools import partial
from typing import Self

import numpy as np
from pydantic import model_validator

from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.readout import UNTUNED_BAND
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.goal import CallBudget, Goal
from ise_dspy.fitting.sample import cross_fitted, with_sample
from ise_dspy.fitting.table import Columns, Labels, Method, Scores, Table
from ise_dspy.fitting.thresholds import Point, point_at, unreachable
from ise_dspy.stats.score import Tally

METHODS = ("always-act", "tfidf", "untuned", "calibrated", "compiled")


class Scorebook(Columns):
    """What a program file keeps so that its operating point can move.

    `compiled` is left out where it is the same as another method. An export format that cannot carry the program
    has a method under its own name.
    """

    development: Table
    test: Table
    sample: list[str] = []  # The test rows' fingerprints, if they are people's sample and so set the operating point.
    budget: CallBudget = CallBudget()
    taught: list[str] = []  # The fingerprints of the rows that any search for these prompts has seen.

    @model_validator(mode="after")
    def _has_its_methods(self) -> Self:
        ours, theirs = ({name: one.order for name, one in t.methods.items()} for t in (self.development, self.test))
        if ours != theirs or not ours.keys() >= {"tfidf", "tfidf" if self.budget.forbids_calls else "calibrated"}:
            raise ValueError("a method is missing from one of its tables")
        return self

    @property
    def by_sample(self) -> bool:
        return bool(self.sample)

    def method(self, table: Table, name: str) -> Method:
        if name == "always-act":
            return Method(tiers={"final": Scores(out_of_fold=np.ones(len(table.labels.act)))})
        found = table.methods.get(name) or table.methods.get("calibrated")
        if name == "screen" or (name == "compiled" and self.budget.forbids_calls):
            compiled = table.methods.get("compiled")
            return compiled.screen_alone() if compiled and compiled.screen else table.methods["tfidf"]
        return found or table.methods["tfidf"]

    def with_method(self, name: str, development: Method, test: Method) -> Self:
        return self.but(
            development=self.development.but(methods=self.development.methods | {name: development}),
            test=self.test.but(methods=self.test.methods | {name: test}),
        )

    def calibration(self, name: str = "compiled") -> tuple[Labels, Method]:
        """The rows that set a method's operating point, and its scores on them."""
        development = self.development.labels, self.method(self.development, name)
        if self.by_sample:
            return with_sample(*development, self.test.labels, self.method(self.test, name))
        return development

    def point(self, name: str, goal: Goal) -> Point:
        """A method at its best under the goal. The two baselines with no threshold to choose are taken as they are."""
        labels, method = self.calibration(name)
        if name in ("always-act", "untuned"):
            return point_at(method.usable(labels, unseen=False), method, {"gate": UNTUNED_BAND}, 0.5, goal)
        unscreened = name == "calibrated" and self.method(self.development, "compiled").screen
        budget = CallBudget(gate_tolerance=self.budget.gate_tolerance) if unscreened else self.budget
        choose = partial(best_point, method=method, goal=goal, budget=budget)
        return cross_fitted(labels, method, choose) if self.by_sample else choose(labels)

    def points(self, goal: Goal) -> dict[str, Point]:
        names = {*self.development.methods, "always-act", "compiled"}
        return {name: self.point(name, goal) for name in METHODS if name in names}

    def checked_points(self, goal: Goal) -> dict[str, Point]:
        """`points`, or an error that says why the program cannot meet the goal."""
        labels, method = self.calibration()
        usable = method.usable(labels, unseen=goal.capped)
        if self.by_sample:
            goal.check_enough_answers(usable.groups)
        goal.check_enough(usable.groups, float(np.mean(usable.weight > 0)))
        points = self.points(goal)
        if not points["compiled"].meets_goal:
            raise unreachable(points["compiled"], goal, method)
        return points

    def tally(self, name: str, point: Point) -> Tally:
        method = self.method(self.test, name)
        return method.tally(self.test.labels, *point.on_test(method))

    def cascade_at(self, point: Point, cascade: Cascade, goal: Goal) -> Cascade:
        """The cascade at a point. Its screen also gets a threshold of its own, for when it must decide alone."""
        alone = best_point(*self.calibration("screen"), goal, self.budget)
        return cascade.at(point.bands, threshold=point.threshold, fallback_threshold=alone.threshold)
