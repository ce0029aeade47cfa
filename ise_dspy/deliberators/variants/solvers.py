"""The four ways to answer a hard question that the cognitive tools paper compares. None of them runs code."""

from functools import partial

import dspy

from ..stages.stage import Staged
from .cognitive_tools import TOOLS, think_with_tools


class Flat(Staged):
    stages = {"solve": "solve-flat"}

    def forward(self, question: str) -> dspy.Prediction:
        return self.solve(question=question)


class StepByStep(Flat):
    stages = {"solve": "solve-cot"}


class Prompted(Flat):
    stages = {"solve": "solve-cognitive-prompting"}


class WithTools(Staged):
    stages = {"think": "solve-think", **TOOLS}

    def forward(self, question: str) -> dspy.Prediction:
        return think_with_tools(self, partial(self.think, question=question), question)


SOLVERS: dict[str, type[Staged]] = {
    "flat": Flat,
    "cot": StepByStep,
    "cognitive-prompting": Prompted,
    "cognitive-tools": WithTools,
}
