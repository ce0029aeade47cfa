"""Cognitive tools (Ebouky, Bartezzaghi and Rigotti, 2025): one think-act loop, for verdicts and for any question."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dspy

from ..deliberator import Deliberator
from ..stages.stage import Staged

DEFAULT_MAX_STEPS = 4
TOOLS = {
    "understand_question": "tool-understand-question",
    "recall_related": "tool-recall-related",
    "examine_answer": "tool-examine-answer",
    "backtracking": "tool-backtracking",
}


def think_with_tools(
    module: Staged, think: Callable[..., dspy.Prediction], problem: str, recall: Callable[[], Sequence[Any]] = list
) -> dspy.Prediction:
    """Let the model pick tools until it finishes. Every step states its best answer, so the cap still leaves one."""
    steps: list[dict[str, str]] = []
    while True:
        step = think(steps=steps, steps_left=module.max_steps - len(steps))
        if step.action == "finish" or len(steps) == module.max_steps:
            return step
        handed = {"related": recall()} if step.action == "recall_related" else {}
        result = getattr(module, step.action)(problem=problem, request=step.request, **handed).result
        steps = [*steps, {"thought": step.thought, "action": step.action, "request": step.request, "result": result}]


class CognitiveTools(Deliberator):
    """The model picks among four tools, each a call in a context of its own."""

    stages = {"think": "tools-think", **TOOLS}
    recalls = True

    def call_range(self) -> tuple[int, int]:
        return 1, 1 + 2 * self.max_steps

    def deliberate(self, scenario: str) -> dspy.Prediction:
        think = partial(self.think, scenario=scenario)
        return think_with_tools(self, think, scenario, recall=partial(self.memory.nearest, scenario))
