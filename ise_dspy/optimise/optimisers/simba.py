"""SIMBA: sample each row several times, and learn rules and demos from the rows whose runs disagree."""

import dspy
from pydantic import Field

from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work, bootstrap_runs
from ise_dspy.optimise.search import Proposal, Search


class Simba(Optimiser):
    efforts = {
        "medium": {"bsize": 24, "num_candidates": 4, "max_steps": 6, "training_rows": 80, "finalists": 3},
        "heavy": {"bsize": 32, "num_candidates": 6, "max_steps": 10, "training_rows": 160, "finalists": 4},
    }
    makes_demos = True

    bsize: int = Field(16, ge=2)
    num_candidates: int = Field(3, ge=2, le=100)
    max_steps: int = Field(3, ge=1, le=1000)
    max_demos: int = Field(4, ge=0, le=32)
    training_rows: int = Field(32, ge=2)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        trainset, _ = search.split_rows(2 * self.training_rows, 0)
        hard = search.hardest(trainset, self.training_rows)
        models = search.models
        best = dspy.SIMBA(
            metric=search.metric,
            bsize=min(self.bsize, len(hard)),
            num_candidates=self.num_candidates,
            max_steps=self.max_steps,
            max_demos=self.max_demos,
            prompt_model=models.teacher,
            teacher_settings={"lm": models.teacher.copy()} if "teacher" in models.roles else None,  # SIMBA alters it.
            num_threads=models.threads,
        ).compile(search.student(), trainset=search.examples(hard), seed=search.seed)
        ranked = [entry["program"] for entry in best.candidate_programs]
        tried = self.max_steps * min(self.num_candidates + 1, self.bsize, len(hard))
        return Proposal(search.best_of(ranked, self.finalists), tried, "it had taken every step")

    def work(self, size: Size) -> Work:
        rows = min(size.split_rows(2 * self.training_rows, 0)[0], self.training_rows)
        batch, candidates = min(self.bsize, rows), self.num_candidates + 1
        teacher_runs = self.max_steps * batch  # The teacher gives one of each row's samples.
        most = teacher_runs * (self.num_candidates - 1 + candidates) + candidates * rows
        return Work(
            runs=Count(0.65 * most, most),
            teacher_runs=Count(0.65 * teacher_runs, teacher_runs + bootstrap_runs(1).most),
            proposals=Count(self.max_steps * candidates / 3, self.max_steps * batch),
            finalists=Count(self.finalists / 2, self.finalists),
            demos=self.max_demos // 2,
        )
