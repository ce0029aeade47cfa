"""DSPy programs as a user might already have them."""

from typing import Literal

import dspy
from pydantic import BaseModel


class Speak(dspy.Signature):
    """Say whether Pip should speak."""

    scenario: str = dspy.InputField()
    decision: Literal["ACT", "ABSTAIN"] = dspy.OutputField()
    probability: float = dspy.OutputField(desc="That speaking is right.")


class Urgent(dspy.Signature):
    """Say whether it is urgent."""

    event: str = dspy.InputField()
    decision: bool = dspy.OutputField()


class Note(BaseModel):
    topic: str


class Notes(dspy.Signature):
    scenario: str = dspy.InputField()
    note: Note | None = dspy.OutputField()
    questions: list[str] = dspy.OutputField(max_length=3)


class Pip(dspy.Module):
    """Take notes, then judge."""

    def __init__(self):
        self.notes = [dspy.Predict(Notes)]
        self.judge = dspy.ChainOfThought(Speak)

    def forward(self, event, mood="calm"):
        if "FIRE" in event:
            return dspy.Prediction(decision=True)
        self.notes[0](scenario=event)
        said = self.judge(scenario=event)
        return dspy.Prediction(decision=said.decision == "ACT", probability=said.probability, reasoning=said.reasoning)
