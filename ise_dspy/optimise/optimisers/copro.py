"""COPRO: coordinate ascent over proposed instructions, one stage at a time."""

import dspy
from pydantic import Field

from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.search import Proposal, Search


class Copro(Optimiser):
    efforts = {
        "medium": {"breadth": 5, "depth": 2, "validation_rows": 60, "finalists": 3},
        "heavy": {"breadth": 8, "depth": 3, "validation_rows": 120, "finalists": 4},
    }

    breadth: int = Field(4, ge=2, le=100)
    depth: int = Field(1, ge=1, le=100)
    init_temperature: float = Field(1.0, ge=0, le=2)
    validation_rows: int = Field(40, ge=2)
    finalists: int = Field(2, ge=1, le=100)

    def propose(self, search: Search) -> Proposal:
        _, valset = search.split_rows(0, self.validation_rows)
        best = dspy.COPRO(
            metric=search.metric,
            prompt_model=search.models.teacher,
            breadth=self.breadth,
            depth=self.depth,
            init_temperature=self.init_temperature,
        ).compile(
            search.student(),
            trainset=search.examples(valset),
            eval_kwargs={"num_threads": search.models.threads},
        )
        ranked = [entry["program"] for entry in best.candidate_programs]
        return Proposal(search.best_of(ranked, self.finalists), best.total_calls, "it had reached its depth")

    def work(self, size: Size) -> Work:
        _, valset = size.split_rows(0, self.validation_rows)
        # With several stages, DSPy judges all the earlier candidates again at each depth.
        passes = self.depth if size.stages == 1 else self.depth * (self.depth + 1) // 2
        most, proposals = passes * self.breadth * size.stages * valset, self.depth * self.breadth * size.stages
        return Work(
            runs=Count(most * (0.75 if size.stages == 1 else 0.45), most),
            proposals=Count(proposals, proposals),
            finalists=Count(self.finalists, self.finalists),
        )
