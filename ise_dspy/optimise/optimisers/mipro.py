"""MIPROv2: a Bayesian search over proposed instructions and sets of demos."""

from typing import Any

import dspy
from pydantic import Field

from ise_dspy.optimise.demos import Demos
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work, bootstrap_runs
from ise_dspy.optimise.search import NO_LIMIT, Proposal, Search

SUMMARY_CALLS = 11  # The most that DSPy spends on describing the data.


class Mipro(Optimiser):
    efforts = {
        "medium": {"num_candidates": 8, "num_trials": 18, "validation_rows": 80, "finalists": 3},
        "heavy": {"num_candidates": 14, "num_trials": 36, "validation_rows": 160, "finalists": 4, "training_rows": 100},
    }
    makes_demos = True

    num_candidates: int = Field(4, ge=2, le=100)
    num_trials: int = Field(8, ge=1, le=10_000)
    init_temperature: float = Field(1.0, ge=0, le=2)
    demos_per_label: int = Field(2, ge=1, le=32)
    training_rows: int = Field(40, ge=2)
    validation_rows: int = Field(40, ge=2)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        trainset, valset = search.split_rows(2 * self.training_rows, self.validation_rows)
        hard = search.hardest(trainset, self.training_rows)
        pool = search.bootstrap(hard, self._demos_per_label_in_all)
        optimiser = _WithOurDemos(
            metric=search.metric,
            prompt_model=search.models.teacher,
            task_model=search.models.target,
            auto=None,
            num_candidates=self.num_candidates,
            init_temperature=self.init_temperature,
            num_threads=search.models.threads,
            max_errors=NO_LIMIT,
            seed=search.seed,
        )
        incoming = {name: stage.demos for name, stage in search.state.stages.items()}
        optimiser.sets = [incoming] + [pool.balanced(n, self.demos_per_label) for n in range(self.num_candidates - 1)]
        best = optimiser.compile(
            search.student(),
            trainset=search.examples(hard),
            valset=search.examples(valset),
            num_trials=self.num_trials,
            minibatch=False,
            program_aware_proposer=False,  # The source says nothing that the instructions do not, at triple the calls.
        )
        ranked = [entry["program"] for entry in best.candidate_programs]
        return Proposal(search.best_of(ranked, self.finalists), self.num_trials, "it had run every trial")

    def work(self, size: Size) -> Work:
        trainset, valset = size.split_rows(2 * self.training_rows, self.validation_rows)
        proposals, teacher_runs = self.num_candidates * size.stages, bootstrap_runs(self._demos_per_label_in_all)
        return Work(
            runs=Count(0.8 * self.num_trials * valset, (self.num_trials + 1) * valset),
            teacher_runs=Count(teacher_runs.expected, teacher_runs.most + bootstrap_runs(1).most),
            proposals=Count(proposals + min(trainset, self.training_rows) / 10 + 1, proposals + SUMMARY_CALLS),
            finalists=Count(self.finalists, self.finalists),
            demos=2 * self.demos_per_label,
        )

    @property
    def _demos_per_label_in_all(self) -> int:
        return (self.num_candidates - 1) * self.demos_per_label


class _WithOurDemos(dspy.MIPROv2):
    """DSPy's own sets take the first traces that pass, which may all have one label. The hook is private."""

    sets: list[Demos]

    def _bootstrap_fewshot_examples(self, program: dspy.Module, *args: Any, **kwargs: Any) -> dict[int, list[Any]]:
        return {
            index: [[demo.example() for demo in demos.get(name, ())] for demos in self.sets]
            for index, (name, _) in enumerate(program.named_predictors())
        }
