"""The two baselines that criticise their own verdict. Neither ever sees a label."""

import dspy

from ..deliberator import Deliberator

ROUNDS = 2


class SelfRefine(Deliberator):
    """A verdict, then up to two rounds of feedback and revision."""

    stages = {"draft": "draft", "criticise": "refine-feedback", "revise": "refine-revise"}
    calls = (2, 1 + 2 * ROUNDS)

    def deliberate(self, scenario: str) -> dspy.Prediction:
        answer = self.draft(scenario=scenario)
        for _ in range(ROUNDS):
            review = self.criticise(scenario=scenario, draft=_summary(answer))
            if not review.needs_revision:
                break
            answer = self.revise(scenario=scenario, draft=_summary(answer), feedback=review.feedback)
        return answer


class Reflexion(Deliberator):
    """A verdict, then up to two rounds of self-evaluation, a lesson and a fresh attempt."""

    stages = {
        "draft": "draft",
        "evaluate": "reflexion-evaluate",
        "reflect": "reflexion-lesson",
        "retry": "reflexion-retry",
    }
    calls = (2, 1 + 3 * ROUNDS)

    def deliberate(self, scenario: str) -> dspy.Prediction:
        answer = self.draft(scenario=scenario)
        lessons: list[str] = []
        for _ in range(ROUNDS):
            review = self.evaluate(scenario=scenario, draft=_summary(answer))
            if review.sound:
                break
            lesson = self.reflect(scenario=scenario, draft=_summary(answer), evaluation=review.evaluation).lesson
            lessons = [*lessons, lesson]
            answer = self.retry(scenario=scenario, lessons=lessons)
        return answer


def _summary(answer: dspy.Prediction) -> str:
    return f"{answer.decision} ({answer.probability}): {answer.rationale}"
