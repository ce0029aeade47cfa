"""GEPA: a teacher reads mistakes, with feedback in words, and rewrites the instructions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import dspy
from dspy.teleprompt.gepa import InstructionProposer
from pydantic import Field

from ise_dspy.errors import TooLongError
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.search import TEACHER_FAILED, Proposal, Search

GUIDANCE = (
    "State general rules that would have led to the right decisions, and keep the rules that already work. "
    "Do not quote the examples, and do not describe the format of the reply. Keep to the instruction's language."
)
ROWS_PER_LESSON = 8


class Gepa(Optimiser):
    """Every stage is rewritten at once, from the rows nearest the threshold, so a few rounds go a long way.

    With no `validation_rows`, candidates are judged on the rows that they learn from. A parent's replies are then
    cached, and a child pays for a minibatch, and for the other rows only if it wins there.
    """

    efforts = {
        "medium": {"max_metric_calls": 800, "training_rows": 80, "validation_rows": 60, "finalists": 3},
        "heavy": {"max_metric_calls": 2400, "training_rows": 160, "validation_rows": 120, "finalists": 4},
    }

    max_metric_calls: int = Field(200, ge=1)
    reflection_minibatch_size: int = Field(16, ge=1, le=100)
    max_instruction_characters: int = Field(4000, ge=100)
    training_rows: int = Field(32, ge=2)
    validation_rows: int = Field(0, ge=0)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        learning, judging = search.divide(3 * self.training_rows, self.validation_rows)
        hard = search.hardest(learning, self.training_rows)
        longest = max(len(stage.signature.instructions) for stage in search.state.stages.values())
        limit = max(self.max_instruction_characters, 2 * longest)
        proposer = _Proposer(additional_instructions=GUIDANCE, max_chars=limit)
        optimiser = dspy.GEPA(
            metric=search.metric_in_words,
            max_metric_calls=self.max_metric_calls,
            reflection_minibatch_size=min(self.reflection_minibatch_size, len(hard)),
            reflection_lm=search.models.teacher,
            instruction_proposer=proposer,
            component_selector="all",
            candidate_selection_strategy="current_best",
            use_merge=False,
            num_threads=search.models.threads,
            track_stats=True,
            seed=search.seed,
        )
        best = optimiser.compile(
            search.student(), trainset=search.examples(hard), valset=search.examples(judging or hard)
        )
        candidates, scores = best.detailed_results.candidates, best.detailed_results.val_aggregate_scores
        # On a tie the later one goes first: it has also passed more minibatches.
        order = sorted(range(len(candidates)), key=lambda index: (-scores[index], -index))
        ended = f"its budget of {self.max_metric_calls:,} judged rows was spent"
        if not proposer.asked and self.max_metric_calls > len(judging or hard):  # Rounds ran, and none reflected.
            ended = "its training rows showed no wrong verdict to learn from"
        return Proposal(
            search.best_of((candidates[index] for index in order), self.finalists),
            proposer.answered,
            TEACHER_FAILED if proposer.asked and not proposer.answered else ended,
        )

    def work(self, size: Size) -> Work:
        learning, judging = size.divide(3 * self.training_rows, self.validation_rows)
        hard = min(self.training_rows, learning)
        fresh = 0.75 if judging else 0.5  # The share of judged rows that the cache does not have.
        batch, judging = min(self.reflection_minibatch_size, hard), judging or hard
        # The budget is checked between rounds. A round that fails early costs one batch, and a whole one far more.
        most_rounds, per_round = self.max_metric_calls / batch + 1, 2 * batch + judging / 2
        # Few rows may run out of mistakes, after which a round only replays the cache. This lies between the two cases.
        budgeted = self.max_metric_calls / per_round
        rounds = math.sqrt(budgeted * min(budgeted, hard / ROWS_PER_LESSON))
        return Work(
            runs=Count(fresh * rounds * per_round, self.max_metric_calls + 2 * batch + 2 * judging),
            proposals=Count(rounds * size.stages, 2 * (2 + batch.bit_length()) * most_rounds * size.stages),
            finalists=Count(min(0.75 * self.finalists, rounds / 2), self.finalists),
        )


class _Proposer(InstructionProposer):
    """DSPy's, counted, since GEPA swallows its failures. A teacher with a short context is shown fewer rows."""

    asked = answered = 0

    def __call__(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        self.asked += 1
        rewritten: dict[str, str] = {}
        for stage in components_to_update:
            rewritten |= self._rewrite(candidate, stage, reflective_dataset.get(stage, ()))
        self.answered += 1
        return rewritten

    def _rewrite(self, candidate: dict[str, str], stage: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
        try:
            return dict(super().__call__(candidate, {stage: rows} if rows else {}, [stage]))
        except TooLongError:
            if len(rows) == 1:
                raise
            mistakes_first = sorted(rows, key=lambda row: row["Feedback"].startswith("Correct"))
            return self._rewrite(candidate, stage, mistakes_first[: len(rows) // 2])
