"""The Inner Speech Engine, one call a stage: α questions, β argues, γ challenges, δ decides. And its ablations."""

from typing import Any

import dspy

from ..deliberator import Deliberator
from ..stages.phrases import PHRASES
from ..stages.speech import Argument, numbered, weighted_score


class Full(Deliberator):
    """One call a stage. δ weighs the inner speech without seeing the scenario."""

    stages = {"question": "question", "argue": "argue", "challenge": "challenge", "decide": "decide"}
    calls = (4, 4)

    def deliberate(self, scenario: str) -> dspy.Prediction:
        debate = self.debate(scenario)
        objections = self.challenge(scenario=scenario, **debate).objections
        return self.weigh(debate, tally=self.tally(debate["answers"]), objections=objections)

    def debate(self, scenario: str) -> dict[str, Any]:
        """α, then β."""
        questions = numbered(self.question(scenario=scenario).questions)
        return {"questions": questions, "answers": self.argue(scenario=scenario, questions=questions).answers}

    def weigh(self, debate: dict[str, Any], **more: Any) -> dspy.Prediction:
        """δ. The arithmetic is done for it."""
        return self.decide(**debate, weighted_score=weighted_score(**debate), **more)

    def tally(self, answers: dict[str, Argument]) -> str:
        favouring = sum(answer.score > 0.5 for answer in answers.values())
        return PHRASES[self.language].tally.format(count=favouring, total=len(answers))


class FullScalar(Full):
    """Full, but δ gets a severity number from γ in place of the tally."""

    stages = {**Full.stages, "challenge": "challenge-scalar", "decide": "decide-scalar"}

    def deliberate(self, scenario: str) -> dspy.Prediction:
        debate = self.debate(scenario)
        challenge = self.challenge(scenario=scenario, **debate)
        return self.weigh(debate, severity=challenge.severity, objections=challenge.objections)


class FullGrounded(Full):
    """Full, and δ also sees the scenario."""

    stages = {**Full.stages, "decide": "decide-grounded"}

    def deliberate(self, scenario: str) -> dspy.Prediction:
        debate = self.debate(scenario)
        objections = self.challenge(scenario=scenario, **debate).objections
        return self.weigh(debate, tally=self.tally(debate["answers"]), objections=objections, scenario=scenario)


class NoChallenge(Full):
    """Full without γ."""

    stages = {"question": "question", "argue": "argue", "decide": "decide-unchallenged"}
    calls = (3, 3)

    def deliberate(self, scenario: str) -> dspy.Prediction:
        debate = self.debate(scenario)
        return self.weigh(debate, tally=self.tally(debate["answers"]))


class Compressed(Deliberator):
    """α and β in one call; γ and δ in a second, which sees the scenario."""

    stages = {"debate": "question-argue", "decide": "challenge-decide"}
    calls = (2, 2)

    def deliberate(self, scenario: str) -> dspy.Prediction:
        said = self.debate(scenario=scenario)
        debate = {"questions": numbered(said.questions), "answers": numbered(said.arguments)}
        return self.decide(scenario=scenario, **debate, weighted_score=weighted_score(**debate))
