"""The variants that say it all in one reply. They differ only in their signatures."""

import dspy

from ..deliberator import Deliberator


class OneCall(Deliberator):
    def deliberate(self, scenario: str) -> dspy.Prediction:
        return self.decide(scenario=scenario)


class Internalized(OneCall):
    """All four stages in one reply, so the scenario is in view at the decision."""

    stages = {"decide": "ise-internalized"}


class Minimal(OneCall):
    """Internalized without β: question, challenge, decide."""

    stages = {"decide": "ise-minimal"}


class Direct(OneCall):
    """The verdict alone."""

    stages = {"decide": "direct"}


class ChainOfThought(OneCall):
    """Free reasoning, then the verdict."""

    stages = {"decide": "cot"}


class CognitivePrompting(OneCall):
    """The four cognitive operations as one structured reply."""

    stages = {"decide": "cognitive-prompting"}
