"""What an optimiser is handed: a program to improve, training rows, and ways to judge and to keep what it makes."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import dspy

from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.deliberator import Deliberation, Deliberator
from ise_dspy.deliberators.speech import Label
from ise_dspy.deliberators.state import Demo, StageState, State
from ise_dspy.optimise.calibrate import Fit, demo_groups, through_every_exit
from ise_dspy.optimise.demos import Ledger, Pool
from ise_dspy.optimise.reward import Reward
from ise_dspy.programs.roles import Models

POOL_SHARE = 0.7  # Of the training rows. The others join the validation rows in judging the finalists.
ATTEMPTS_PER_DEMO = 3
TEACHER_FAILED = "the teacher gave no usable proposal; name a stronger one, or one with more context, with --teacher"
NO_LIMIT = 10**9  # On failed rows: DSPy would abort a search at the tenth bad reply.


@dataclass(frozen=True)
class Proposal:
    """An optimiser's candidates, best first."""

    candidates: Sequence[State]
    tried: int
    ended: str


class Search:
    def __init__(self, incoming: Fit, train: Sequence[Row], reward: Reward, models: Models, seed: int) -> None:
        self.incoming, self.reward, self.models, self.seed = incoming, reward, models, seed
        self.state = incoming.state.but(calibration=None)
        self.rng = random.Random(seed)
        self.train = self.rng.sample(usable := searchable(self.state, train), len(usable))
        self.tuned_groups: set[str] = set()
        self._rows = {row.scenario: row for row in self.train}
        self._ledger = Ledger()

    # Rows

    def divide(self, learn_from: int, judge_on: int) -> tuple[list[Row], list[Row]]:
        """Rows to learn from, and rows of other groups to judge candidates on. Each has both labels equally often.

        They are drawn blindly, so the rows that are left can judge the finalists without favour.
        """
        learn_from, judge_on = shares(rarer_count(self.train), learn_from, judge_on)
        judging = _balanced(self.train, judge_on)
        taken = {row.group for row in judging}
        learning = _balanced([row for row in self.train if row.group not in taken], learn_from)
        self.tuned_groups |= {row.group for row in learning + judging}
        return learning or judging, judging

    def hardest(self, rows: Sequence[Row], count: int) -> list[Row]:
        """The incoming program's mistakes, then its nearest calls. Rows that it gets right with ease teach nothing."""
        threshold = self.incoming.cut.threshold
        margins = {
            outcome.row.id: (outcome.probability - threshold) * (1 if outcome.row.act else -1)
            for outcome in self.incoming.outcomes
            if outcome.probability is not None
        }
        hard = _balanced(sorted(rows, key=lambda row: margins.get(row.id, 0.0)), count) or list(rows)
        return self.rng.sample(hard, len(hard))

    def examples(self, rows: Iterable[Row]) -> list[dspy.Example]:
        """Optimisers show these to their teacher, so they hold the scenario and label alone."""
        return [dspy.Example(scenario=row.scenario, decision=row.label).with_inputs("scenario") for row in rows]

    # Judging

    def student(self) -> Deliberator:
        """The incoming program as DSPy's optimisers take it."""
        return through_every_exit(self.state.build())

    def metric(self, example: dspy.Example, result: Deliberation | None, trace: Any = None) -> float:
        """The reward. A bootstrap passes a trace, and then only an exactly right decision counts."""
        if not isinstance(result, Deliberation):
            return 0.0
        row = self._rows[example.scenario]
        self._ledger.record(row, result.calls)
        return self.reward(row, result) if trace is None else float(result.own_decision == example.decision)

    def metric_in_words(
        self, example: dspy.Example, result: Deliberation, trace: Any = None, stage: str | None = None, _: Any = None
    ) -> dspy.Prediction:
        row = self._rows[example.scenario]
        return dspy.Prediction(score=self.reward(row, result), feedback=self.reward.feedback(row, result, stage))

    # Demos

    def bootstrap(self, rows: Sequence[Row], per_label: int) -> Pool:
        """Traces from the teacher, by `BootstrapFewShot`. A label that it cannot reach is given as a hint."""
        pool = Pool()
        for label in LABELS:
            alike = short_first([row for row in rows if row.label == label])
            self._bootstrap(pool, label, alike[: per_label * ATTEMPTS_PER_DEMO], per_label)
            if pool.count(label) < (per_label + 1) // 2:
                self._bootstrap(pool, label, alike[:per_label], per_label, hint=label)
        return pool

    def _bootstrap(self, pool: Pool, label: Label, rows: Sequence[Row], wanted: int, **settings: Any) -> None:
        if not rows:
            return
        taught = dspy.BootstrapFewShot(
            metric=self.metric,
            metric_threshold=1.0,
            teacher_settings={"lm": self.models.teacher, **settings},
            max_bootstrapped_demos=wanted,
            max_labeled_demos=0,
            max_errors=NO_LIMIT,
        ).compile(self.student(), trainset=self.examples(rows))
        for stage, predictor in taught.named_predictors():
            for example in predictor.demos:
                if demo := self._ledger.find(self.state, stage, example, label):
                    pool.add(stage, demo)

    @cached_property
    def _spare(self) -> Pool:
        return self.bootstrap(self.train, 1)

    def state_of(self, module: dspy.Module) -> State:
        """What an optimiser made, as a state. Its demos are exactly right, complete, and of both labels."""
        stages = {}
        for name, predictor in module.named_predictors():
            found = (self._ledger.find(self.state, name, example) for example in predictor.demos)
            demos = list({demo.origin: demo for demo in found if demo}.values())
            signature = self.state.stages[name].signature
            proposed = predictor.signature.instructions
            if proposed.strip() and proposed != signature.build().instructions:
                signature = signature.with_instructions(proposed)
            stages[name] = StageState(signature=signature, demos=self._with_both_labels(name, demos))
        return self.state.but(stages=stages)

    def _with_both_labels(self, stage: str, demos: list[Demo]) -> tuple[Demo, ...]:
        missing = set(LABELS) - {demo.origin.label for demo in demos}
        if len(missing) != 1:
            return tuple(demos)
        spare = self._spare.of(stage, missing.pop())
        return (*demos, spare[0]) if spare else ()

    def best_of(self, modules: Iterable[dspy.Module], count: int) -> list[State]:
        """The first `count` that differ from the incoming program and from each other."""
        states: list[State] = []
        for module in modules:
            if len(states) == count:
                break
            if (state := self.state_of(module)) not in (self.state, *states):
                states.append(state)
        return states


def searchable(state: State, train: Sequence[Row]) -> list[Row]:
    """The training rows whose answers the incoming program's demos do not give away."""
    shown = demo_groups([state], train)
    return [row for row in train if row.group not in shown]


def rarer_count(rows: Sequence[Row]) -> int:
    return min(sum(row.label == label for row in rows) for label in LABELS)


def shares(rarer: int, learn_from: int, judge_on: int) -> tuple[int, int]:
    """The two sizes, scaled down to what the rarer label can fill."""
    scale = min(1.0, 2 * rarer * POOL_SHARE / (learn_from + judge_on))
    learning, judging = (2 * max(1, round(size * scale / 2)) if size else 0 for size in (learn_from, judge_on))
    return learning, judging


def short_first(rows: Sequence[Row]) -> list[Row]:
    """The same order, with the longest quarter last: a demo is paid for on every later call."""
    lengths = sorted(len(row.scenario) for row in rows)
    return sorted(rows, key=lambda row: len(row.scenario) > lengths[len(lengths) * 3 // 4])


def _balanced(rows: Sequence[Row], count: int) -> list[Row]:
    """The first rows of each label, in turn."""
    pairs = zip(*([row for row in rows if row.label == label] for label in LABELS), strict=False)
    return list(chain.from_iterable(pairs))[:count]
