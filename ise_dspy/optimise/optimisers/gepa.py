"""The default search: a teacher writes a guide from labelled rows, and GEPA revises it while that pays.

Two thirds of the development rows teach. Every guide must win on the last third, which the teacher never sees.
"""

from collections.abc import Iterator, Sequence

import dspy
from pydantic import Field

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.optimise.error_analysis import ErrorAnalysis
from ise_dspy.optimise.guide import guide_of, with_guide
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.race import Challenge
from ise_dspy.optimise.rows import THIRDS, demo_groups, outside, rarer_count
from ise_dspy.optimise.search import TEACHER_FAILED, Proposal, Search
from ise_dspy.optimise.teacher import MOST_PARTS, Teacher, record_of

REVIEWED_SHARE = 0.25  # Of the development rows, those on which each round looks for mistakes.
SAMPLE_SHARE = 0.11
RUNS_PER_ROW = 1.48  # Unless revisions pay, a light compile stays within 1.5 calls a row, the teacher's included.
GUIDE_FILL = 0.9  # How much of its limit a large model's guide takes.
ADOPTED = 0.7  # For a dry run: how often a guide wins.


class Gepa(Optimiser):
    """`patience` is the number of guides that may lose before the search stops."""

    efforts = {
        "medium": {"max_metric_calls": 800, "training_rows": 80, "validation_rows": 60, "finalists": 2, "patience": 2},
        "heavy": {
            "max_metric_calls": 2400,
            "training_rows": 160,
            "validation_rows": 120,
            "finalists": 3,
            "patience": 5,
        },
    }
    starts_on_held_out = True

    max_metric_calls: int = Field(200, ge=1)
    reflection_minibatch_size: int = Field(16, ge=1, le=100)
    max_instruction_characters: int = Field(1500, ge=100)
    training_rows: int = Field(32, ge=2)
    validation_rows: int = Field(0, ge=0)
    finalists: int = Field(1, ge=1, le=100)
    patience: int = Field(0, ge=0, le=100)

    def propose(self, search: Search) -> Proposal:
        development, start = search.development, search.state
        if not rarer_count(search.held_out):
            return Proposal([], 0, "there are too few rows to hold out some of each label")
        if not search.mistakes and not self.patience:
            return Proposal([], 0, "the starting prompt made no mistake on the held-out rows")
        barred = {row.group for row in search.held_out} | demo_groups([start], development.rows)
        teaching = outside(development.rows, barred)
        teaching = search.rng.sample(teaching, len(teaching))
        search.seen_groups |= {row.group for row in teaching}
        teacher = Teacher(start, teaching, self.max_instruction_characters, embedded=search.models.teacher.embedded)
        challenge = Challenge(development, start, search.held_out)

        with dspy.context(lm=search.models.teacher):
            guide = teacher.write(guide_of(start), [record_of(row) for row in teaching])
        losses = int(not challenge.enter(with_guide(start, guide), "guide"))
        for reviewed in self._rows_to_review(teaching, round(REVIEWED_SHARE * len(development.rows))):
            if losses > self.patience:
                break
            revisions = self._revise(search, teacher, challenge.best, reviewed)
            losses += not sum(challenge.enter(state, "revision") for state in revisions)
        if not teacher.answered:
            ended = TEACHER_FAILED
        elif losses > self.patience:
            ended = f"no {'guide' if challenge.best == start else 'revision'} did better on rows that it had not seen"
        else:
            ended = f"its budget of {self.max_metric_calls:,} judged rows was spent"

        search.mistakes -= {row.id for row in search.held_out}
        search.shown |= {row.id for row in teaching if row.scenario in teacher.read}
        # The winner is also calibrated on teaching rows, as far as the budget of runs goes.
        spare = int(RUNS_PER_ROW * len(development.rows)) - development.runs - search.metric_calls
        if self.patience or challenge.wins > 1:
            spare = len(teaching)
        rows = search.held_out + development.affordable(challenge.best, teaching, spare)
        winners = [] if challenge.best == start else [challenge.best]
        return Proposal(winners, teacher.answered, ended, finalists=challenge.finalists, calibration_rows=rows)

    def _rows_to_review(self, teaching: Sequence[Row], count: int) -> Iterator[list[Row]]:
        count = min(max(count, self.training_rows if self.patience else 1), len(teaching))
        for start in range(0, self._rounds * count, count):
            yield [teaching[place % len(teaching)] for place in range(start, start + count)]

    def _revise(self, search: Search, teacher: Teacher, parent: State, rows: list[Row]) -> list[State]:
        """GEPA's revisions that beat their parent on a sample of its mistakes and of typical rows, best first."""
        development = search.development
        outcomes = development.run(parent, [*search.held_out, *rows], "Looking for mistakes")
        search.state, search.errors = parent, ErrorAnalysis.of(development, parent, outcomes)
        search.mistakes |= search.errors.mistakes
        size = self._sample_size(len(development.rows))
        sample, further = search.errors.sample(development.passed_on(rows), size, search.rng)
        if not sample:
            return []
        teacher.further = [record_of(row, mistaken=row.id in search.errors.mistakes) for row in further]
        valset = sample + [row for row in rows if row not in sample][: self.validation_rows]
        batch, until = min(self.reflection_minibatch_size, size // 2, len(sample)), teacher.asked + self._proposals
        optimiser = dspy.GEPA(
            metric=search.metric_with_feedback,
            max_metric_calls=len(valset) + self._proposals * (2 * batch + len(valset)),
            reflection_minibatch_size=batch,
            reflection_lm=search.models.teacher,
            instruction_proposer=teacher,
            component_selector="all",
            candidate_selection_strategy="current_best",
            use_merge=False,
            num_threads=search.models.threads,
            track_stats=True,
            seed=search.seed,
            gepa_kwargs={"stop_callbacks": [lambda _: teacher.asked >= until]},
        )
        sets = {"trainset": search.examples(sample), "valset": search.examples(valset)}
        results = optimiser.compile(search.student(), **sets).detailed_results
        scores = results.val_aggregate_scores
        # On a tie the later one goes first: it has also passed more minibatches.
        better = [index for index, score in enumerate(scores) if score > scores[0]]
        order = sorted(better, key=lambda index: (-scores[index], -index))
        return search.best_of((results.candidates[index] for index in order), self.finalists)

    def _sample_size(self, rows: float) -> int:
        """On little data, a light search tries its revisions on fewer rows, to keep its cost in proportion."""
        return self.training_rows if self.patience else min(self.training_rows, max(4, int(SAMPLE_SHARE * rows)))

    @property
    def _rounds(self) -> int:
        return self.max_metric_calls // (3 * self.training_rows)

    @property
    def _proposals(self) -> int:
        """How many the teacher makes in each round."""
        each = 2 * self.reflection_minibatch_size + self.validation_rows / 2
        return max(1, int((self.max_metric_calls / max(self._rounds, 1) - self.training_rows) / each))

    def work(self, size: Size) -> Work:
        rows, third = size.development, size.development / THIRDS
        valset = min(self._sample_size(rows) + self.validation_rows, rows)
        further = min(self._rounds, self.patience)  # The rounds that it takes whether they pay or not.
        proposals, most = (min(self._rounds, ADOPTED) + further) * self._proposals, self._rounds * self._proposals
        return Work(
            runs=Count(
                (1 - ADOPTED) * third + further * (REVIEWED_SHARE * rows + third + valset),
                rows + self._rounds * (self.finalists + 1) * rows + 3 * most * valset,
            ),
            proposals=Count(1 + proposals, (1 + most) * 4 * (MOST_PARTS + int(rows).bit_length())),
            rows_read=Count((2 * third + proposals * min(valset, third)) / (1 + proposals), rows),
            finalists=Count(ADOPTED * 1.1, 1),
            skipped_rows=ADOPTED * 2 * third,
            added_characters=GUIDE_FILL * self.max_instruction_characters,
        )
