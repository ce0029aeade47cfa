"""What an optimiser is handed: a program to improve, rows to learn from, and ways to judge and keep what it makes."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import dspy

from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.deliberation import Deliberation
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stage_state import Demo, StageState
from ise_dspy.deliberators.stages.speech import Label
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band
from ise_dspy.evaluation.replies import through_every_tier
from ise_dspy.optimise.demos import Pool, TraceLog
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.error_analysis import ErrorAnalysis
from ise_dspy.optimise.result import Finalist
from ise_dspy.optimise.rows import balanced, demo_groups, outside, rarer_count, short_first, split_sizes

ATTEMPTS_PER_DEMO = 3
TEACHER_FAILED = "the teacher gave no usable proposal; name a stronger one, or one with more context, with --teacher"
NO_LIMIT = 10**9  # On failed rows: DSPy would abort a search at the tenth bad reply.


@dataclass(frozen=True)
class Proposal:
    """An optimiser's candidates, best first, with how many it `tried` and why it `ended`."""

    candidates: Sequence[State]
    tried: int
    ended: str
    # A search that has judged its own finalists gives only the winner, and the rows to calibrate that on.
    finalists: Sequence[Finalist] = ()
    calibration_rows: Sequence[Row] = ()
    # The search step adds these.
    seen: set[str] = field(default_factory=set)  # Groups.
    max_band: Band = EVERY_ROW
    mistakes_found: int = 0
    mistakes_shown: int = 0
    rows_read: int = 0


class Search:
    """`state` is the prompt to improve, and `errors` says how it did. Demos come from `train` alone."""

    def __init__(
        self, development: Development, state: State, errors: ErrorAnalysis, train: list[Row], held_out: list[Row]
    ) -> None:
        self.development, self.state, self.errors = development, state, errors
        self.models, self.seed = development.models, development.options.seed
        self.rng = random.Random(self.seed)
        passed_on = development.passed_on(train)
        self.train = self.rng.sample(usable := passed_on if rarer_count(passed_on) else train, len(usable))
        self.held_out = outside(held_out, demo_groups([state], development.rows))
        self.mistakes = errors.mistakes & {row.id for row in development.passed_on(development.rows)}
        self.shown: set[str] = set()  # The ids of the rows that the optimiser was given to learn from.
        self.seen_groups: set[str] = set()
        self.metric_calls = 0  # By GEPA.
        self._rows: dict[str, Row] = {}
        self._traces = TraceLog()

    # Rows

    def split_rows(self, training: int, validation: int) -> tuple[list[Row], list[Row]]:
        """A training set, and a validation set from other groups. Each has both labels equally often.

        They are drawn at random, so the rows that are left can judge the finalists without bias.
        """
        training, validation = split_sizes(rarer_count(self.train), training, validation)
        valset = balanced(self.train, validation)
        trainset = balanced(outside(self.train, {row.group for row in valset}), training)
        self.seen_groups |= {row.group for row in trainset + valset}
        return trainset or valset, valset

    def hardest(self, rows: Sequence[Row], count: int) -> list[Row]:
        """The starting prompt's mistakes, then its closest calls. Rows that it gets right with ease teach nothing."""
        hard = balanced(sorted(rows, key=lambda row: self.errors.margins.get(row.id, 0.0)), count) or list(rows)
        self.shown |= {row.id for row in hard}
        return self.rng.sample(hard, len(hard))

    def examples(self, rows: Iterable[Row]) -> list[dspy.Example]:
        """Optimisers show these to their teacher, so they hold the scenario and label alone."""
        rows = list(rows)
        self._rows |= {row.scenario: row for row in rows}
        return [dspy.Example(scenario=row.scenario, decision=row.label).with_inputs("scenario") for row in rows]

    # Judging

    def student(self) -> Deliberator:
        """The program as DSPy's optimisers take it."""
        return through_every_tier(self.state)

    def metric(self, example: dspy.Example, result: Deliberation | None, trace: Any = None) -> float:
        """The reward. A bootstrap passes a trace, and then only an exactly right decision counts."""
        if not isinstance(result, Deliberation):
            return 0.0
        row = self._rows[example.scenario]
        self._traces.record(row, result)
        return self.errors.reward(row, result) if trace is None else float(result.own_decision == example.decision)

    def metric_with_feedback(
        self, example: dspy.Example, result: Deliberation, trace: Any = None, stage: str | None = None, _: Any = None
    ) -> dspy.Prediction:
        row, reward = self._rows[example.scenario], self.errors.reward
        self.metric_calls += 1
        return dspy.Prediction(score=reward(row, result), feedback=reward.feedback(row, result, stage))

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

    def _bootstrap(self, pool: Pool, label: Label, rows: Sequence[Row], wanted: int, hint: Label | None = None) -> None:
        if not rows:
            return
        teacher = self.student()
        teacher.change_calls(hint=hint)
        student = dspy.BootstrapFewShot(
            metric=self.metric,
            metric_threshold=1.0,
            teacher_settings={"lm": self.models.teacher},
            max_bootstrapped_demos=wanted,
            max_labeled_demos=0,
            max_errors=NO_LIMIT,
        ).compile(self.student(), teacher=teacher, trainset=self.examples(rows))
        for stage, predictor in student.named_predictors():
            for example in predictor.demos:
                if demo := self._traces.find(self.state, stage, example, label):
                    pool.add(stage, demo)

    @cached_property
    def _spare(self) -> Pool:
        return self.bootstrap(self.train, 1)

    def state_of(self, module: dspy.Module) -> State:
        """What an optimiser made, as a state. Its demos are exactly right, complete, and of both labels."""
        stages = {}
        for name, predictor in module.named_predictors():
            found = (self._traces.find(self.state, name, example) for example in predictor.demos)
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
        """The first `count` that differ from the starting prompt and from each other."""
        states: list[State] = []
        for module in modules:
            if len(states) == count:
                break
            if (state := self.state_of(module)) not in (self.state, *states):
                states.append(state)
        return states
