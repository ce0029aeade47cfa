"""An optimiser object of the user's own, such as `dspy.BootstrapFewShot(metric=...)`."""

import inspect
from typing import Any

import dspy
from pydantic import Field

from ise_dspy.errors import InputError
from ise_dspy.optimise.optimisers.base import Count, Optimiser, Size, Work
from ise_dspy.optimise.optimisers.own_lms import metered_lms
from ise_dspy.optimise.search import Proposal, Search
from ise_dspy.programs.modules import state_after

PASSES = Count(4, 100)  # Over its rows. What it will do cannot be known, so only a cap bounds it.


class Own(Optimiser):
    """It brings its own metric and teacher. What it returns is one finalist, judged on rows that it was not given."""

    efforts = {
        "medium": {"training_rows": 120, "validation_rows": 80},
        "heavy": {"training_rows": 300, "validation_rows": 160},
    }
    makes_demos = True
    asks_a_teacher = False

    optimiser: Any = Field(None, exclude=True)
    training_rows: int = Field(40, ge=2)
    validation_rows: int = Field(40, ge=2)

    def propose(self, search: Search) -> Proposal:
        validates = "valset" in inspect.signature(self.optimiser.compile).parameters
        trainset, valset = search.split_rows(self.training_rows, self.validation_rows * validates)
        search.shown |= {row.id for row in trainset}
        given = {"trainset": trainset} | ({"valset": valset} if validates else {})
        sets = {
            name: [one.copy(label=one.decision).with_inputs("scenario") for one in search.examples(rows)]
            for name, rows in given.items()
        }
        with metered_lms(self.optimiser, search.models.meter, search.development.options):
            tuned = self.optimiser.compile(search.student(), **sets)
        if not isinstance(tuned, dspy.Module) or dict(tuned.named_predictors()).keys() != search.state.stages.keys():
            raise InputError("The optimiser's `compile` must return the module that it was given, or a tuned copy.")
        state = state_after(tuned, search.state)
        if state == search.state:
            return Proposal([], 0, "your optimiser changed nothing")
        return Proposal([state], 1, "your optimiser had finished")

    def work(self, size: Size) -> Work:
        rows = sum(size.split_rows(self.training_rows, self.validation_rows))
        return Work(runs=Count(PASSES.expected * rows, PASSES.most * rows), finalists=Count(1, 1), demos=4)
