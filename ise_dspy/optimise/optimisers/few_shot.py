"""The optimisers that leave the instructions alone and choose demos."""

from collections.abc import Sequence

import dspy
from pydantic import Field

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.optimise.demos import Pool, with_demos, worked_pool
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work, bootstrap_runs
from ise_dspy.optimise.rows import short_first
from ise_dspy.optimise.search import NO_LIMIT, Proposal, Search


class CalibrateOnly(Optimiser):
    asks_a_teacher = False
    trusts_the_model = False

    def check(self, state: State, train: Sequence[Row]) -> None:
        """It needs no training rows of its own."""

    def work(self, size: Size) -> Work:
        return Work()


class _DemoSets(Optimiser):
    """A few balanced sets of demos, each of which goes on as a finalist."""

    efforts = {"medium": {"sets": 3, "demos_per_label": 2}, "heavy": {"sets": 6, "demos_per_label": 3}}
    makes_demos = True

    sets: int = Field(2, ge=1, le=100)
    demos_per_label: int = Field(1, ge=1, le=32)

    def _proposal(self, search: Search, pool: Pool) -> Proposal:
        states: list[State] = []
        for index in range(self.sets):
            demos = pool.balanced(index, self.demos_per_label)
            if any(demos.values()) and (state := with_demos(search.state, demos)) not in states:
                states.append(state)
        ended = "it had tried every set of demos" if states else "no trace gave demos of both labels"
        return Proposal(states, len(states), ended)


class Labeled(_DemoSets):
    asks_a_teacher = False
    trusts_the_model = False

    def check(self, state: State, train: Sequence[Row]) -> None:
        super().check(state, train)
        worked_pool(state, train, self.sets * self.demos_per_label)

    def propose(self, search: Search) -> Proposal:
        pool = worked_pool(search.state, short_first(search.train), self.sets * self.demos_per_label)
        return self._proposal(search, pool)

    def work(self, size: Size) -> Work:
        return Work(finalists=Count(self.sets, self.sets), demos=2 * self.demos_per_label)


class Bootstrap(_DemoSets):
    def propose(self, search: Search) -> Proposal:
        return self._proposal(search, search.bootstrap(search.train, self.sets * self.demos_per_label))

    def work(self, size: Size) -> Work:
        teacher_runs = bootstrap_runs(self.sets * self.demos_per_label)
        return Work(teacher_runs=teacher_runs, finalists=Count(self.sets, self.sets), demos=2 * self.demos_per_label)


class RandomSearch(Optimiser):
    efforts = {
        "medium": {"num_candidate_programs": 10, "validation_rows": 80, "finalists": 3},
        "heavy": {"num_candidate_programs": 20, "validation_rows": 160, "finalists": 4, "training_rows": 120},
    }
    makes_demos = True

    num_candidate_programs: int = Field(4, ge=1, le=1000)
    max_bootstrapped_demos: int = Field(8, ge=2, le=32)
    training_rows: int = Field(40, ge=2)
    validation_rows: int = Field(40, ge=2)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        trainset, valset = search.split_rows(2 * self.training_rows, self.validation_rows)
        best = dspy.BootstrapFewShotWithRandomSearch(
            metric=search.metric,
            metric_threshold=1.0,
            teacher_settings={"lm": search.models.teacher},
            max_bootstrapped_demos=self.max_bootstrapped_demos,
            max_labeled_demos=0,
            num_candidate_programs=self.num_candidate_programs,
            num_threads=search.models.threads,
            max_errors=NO_LIMIT,
        ).compile(
            search.student(),
            trainset=search.examples(search.hardest(trainset, self.training_rows)),
            valset=search.examples(valset),
            restrict=range(-1, self.num_candidate_programs),  # Below these are DSPy's baselines, which have no demos.
        )
        ranked = [entry["program"] for entry in best.candidate_programs]
        return Proposal(search.best_of(ranked, self.finalists), len(ranked), "it had tried every candidate")

    def work(self, size: Size) -> Work:
        trainset, valset = size.split_rows(2 * self.training_rows, self.validation_rows)
        tried, trainset = self.num_candidate_programs + 1, min(trainset, self.training_rows)
        return Work(
            runs=Count(tried * valset, tried * valset),
            teacher_runs=Count(
                min(trainset, tried * self.max_bootstrapped_demos), tried * trainset + bootstrap_runs(1).most
            ),
            finalists=Count(self.finalists, self.finalists),
            demos=self.max_bootstrapped_demos * 2 // 3,
        )
