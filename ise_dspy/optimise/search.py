"""What an optimiser is handed: a program to improve, rows to learn from, and ways to judge and keep what it makes."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import dspy

from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.deliberation import Deliberation
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stage_state import Demo, StageState
from ise_dspy.deliberators.stages.speech import Label
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band
from ise_dspy.evaluation.replies import through_every_tier
from ise_dspy.optimise.demos import Ledger, Pool
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.result import Finalist
from ise_dspy.optimise.review import Review
from ise_dspy.optimise.rows import balanced, demo_groups, outside, rarer_count, shares, short_first

ATTEMPTS_PER_DEMO = 3
TEACHER_FAILED = "the teacher gave no usable proposal; name a stronger one, or one with more context, with --teacher"
NO_LIMIT = 10**9  # On failed rows: DSPy would abort a search at the tenth bad reply.


@dataclass(frozen=True)
class Proposal:
    """An optimiser's candidates, best first, the groups that it has `seen`, and the mistakes `found` and `shown`.

    A search that has judged its own `finalists` gives only the winner, if there is one, and the `calibration_rows`.
    """

    candidates: Sequence[State]
    tried: int
    ended: str
    seen: set[str] = field(default_factory=set)
    found: int = 0
    shown: int = 0
    rows_read: int = 0
    finalists: Sequence[Finalist] = ()
    calibration_rows: Sequence[Row] = ()
    max_band: Band = EVERY_ROW

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)


class Search:
    """`state` is the prompt to improve, and `review` says how it did. Demos come from `train` alone."""

    def __init__(
        self,
        development: Development,
        state: State,
        review: Review,
        train: Sequence[Row],
        held_out: Sequence[Row],
    ) -> None:
        self.development, self.state, self.review = development, state, review
        self.models, self.seed = development.models, development.options.seed
        self.rng = random.Random(self.seed)
        passed_on = development.passed_on(train)
        self.train = self.rng.sample(usable := passed_on if rarer_count(passed_on) else train, len(usable))
        self.held_out = outside(held_out, demo_groups([state], development.rows))
        self.tuned_groups: set[str] = set()
        self.found, self.shown = (
            review.mistakes & {row.id for row in development.passed_on(development.rows)},
            set[str](),
        )
        self.runs = 0
        """How many rows GEPA has had judged."""
        self._rows: dict[str, Row] = {}
        self._ledger = Ledger()

    def signed(self, proposal: Proposal) -> Proposal:
        return proposal.but(
            max_band=self.development.max_band,
            seen=self.tuned_groups,
            rows_read=len(self.shown),
            found=len(self.found),
            shown=len(self.found & self.shown),
        )

    # Rows

    def divide(self, learn_from: int, judge_on: int) -> tuple[list[Row], list[Row]]:
        """Rows to learn from, and rows of other groups to judge candidates on. Each has both labels equally often.

        They are drawn blindly, so the rows that are left can judge the finalists without favour.
        """
        learn_from, judge_on = shares(rarer_count(self.train), learn_from, judge_on)
        judging = balanced(self.train, judge_on)
        taken = {row.group for row in judging}
        learning = balanced([row for row in self.train if row.group not in taken], learn_from)
        self.tuned_groups |= {row.group for row in learning + judging}
        return learning or judging, judging

    def hardest(self, rows: Sequence[Row], count: int) -> list[Row]:
        """The incoming program's mistakes, then its nearest calls. Rows that it gets right with ease teach nothing."""
        hard = balanced(sorted(rows, key=lambda row: self.review.margins.get(row.id, 0.0)), count) or list(rows)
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
        self._ledger.record(row, result)
        return self.review.reward(row, result) if trace is None else float(result.own_decision == example.decision)

    def metric_in_words(
        self, example: dspy.Example, result: Deliberation, trace: Any = None, stage: str | None = None, _: Any = None
    ) -> dspy.Prediction:
        row, reward = self._rows[example.scenario], self.review.reward
        self.runs += 1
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
        taught = dspy.BootstrapFewShot(
            metric=self.metric,
            metric_threshold=1.0,
            teacher_settings={"lm": self.models.teacher},
            max_bootstrapped_demos=wanted,
            max_labeled_demos=0,
            max_errors=NO_LIMIT,
        ).compile(self.student(), teacher=teacher, trainset=self.examples(rows))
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
