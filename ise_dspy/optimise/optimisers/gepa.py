"""GEPA: a teacher reads mistakes, with feedback in words, and rewrites the instructions."""

from functools import partial

import dspy
from pydantic import Field

from ise_dspy.deliberators.state import State
from ise_dspy.optimise.lessons import in_lessons
from ise_dspy.optimise.mistakes import Lesson
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.optimisers.proposer import Proposer
from ise_dspy.optimise.rows import THIRDS
from ise_dspy.optimise.search import TEACHER_FAILED, Proposal, Search

WORDINESS = 2 / 3  # How much of the limit on instructions a large model fills.


class Gepa(Optimiser):
    """Every stage is rewritten at once, in a lesson on each third of the development rows.

    With no `validation_rows`, a lesson's candidates are judged on its exercises. A parent's replies are then cached,
    and a child pays for a minibatch, and for the other rows only if it wins there.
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
        if self.max_metric_calls <= min(self.reflection_minibatch_size, self.training_rows):
            return Proposal([], 0, f"its budget of {self.max_metric_calls:,} judged rows was spent")
        longest = max(len(stage.signature.instructions) for stage in search.state.stages.values())
        proposer = Proposer(max(self.max_instruction_characters, 2 * longest))
        proposal = in_lessons(search, partial(self._learn, search, proposer), self.training_rows)
        search.shown |= {row.id for row in search.development.rows if row.scenario in proposer.read}
        failed = proposer.asked and not proposer.answered
        return proposal.but(tried=proposer.answered, ended=TEACHER_FAILED if failed else proposal.ended)

    def _learn(self, search: Search, proposer: Proposer, lesson: Lesson) -> list[State]:
        proposer.set_reading(lesson.reading, search.review.mistakes)
        exercises = lesson.exercises
        batch = min(self.reflection_minibatch_size, len(exercises))
        judging = exercises + lesson.others[: self.validation_rows]
        until = proposer.asked + self._rounds
        optimiser = dspy.GEPA(
            metric=search.metric_in_words,
            max_metric_calls=len(judging) + self._rounds * (2 * batch + len(judging)),
            reflection_minibatch_size=batch,
            reflection_lm=search.models.teacher,
            instruction_proposer=proposer,
            component_selector="all",
            candidate_selection_strategy="current_best",
            use_merge=False,
            num_threads=search.models.threads,
            track_stats=True,
            seed=search.seed,
            gepa_kwargs={"stop_callbacks": [lambda _: proposer.asked >= until]},
        )
        rows = {"trainset": search.examples(exercises), "valset": search.examples(judging)}
        results = optimiser.compile(search.student(), **rows).detailed_results
        candidates, scores = results.candidates, results.val_aggregate_scores
        # On a tie the later one goes first: it has also passed more minibatches.
        better = [index for index in range(len(candidates)) if scores[index] > scores[0]]
        order = sorted(better, key=lambda index: (-scores[index], -index))
        return search.best_of((candidates[index] for index in order), self.finalists)

    @property
    def _rounds(self) -> int:
        """The proposals in a lesson that a third of the budget pays for."""
        each = 2 * self.reflection_minibatch_size + self.validation_rows / 2
        return max(1, round(self.max_metric_calls / THIRDS / each))

    def work(self, size: Size) -> Work:
        """A search that finds nothing stops early, so the expected figures lie between that and a whole one."""
        third, rounds = size.development / THIRDS, THIRDS * self._rounds
        judging = min(self.training_rows + self.validation_rows, third + 1)
        batch = min(self.reflection_minibatch_size, judging)
        halvings = int(batch).bit_length() + int(third).bit_length() / rounds
        return Work(
            runs=Count(1.2 * third + 0.6 * rounds * batch, size.development * 3 + (rounds + THIRDS) * 3 * judging),
            proposals=Count(0.7 * rounds * size.stages, 2 * (2 + halvings) * rounds * size.stages),
            reading=Count(max(0, 0.4 * third - self.training_rows), third),
            finalists=Count(0.4, 1),
            written=WORDINESS * self.max_instruction_characters,
        )
