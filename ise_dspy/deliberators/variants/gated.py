"""ISE behind a gate: only the uncertain cases pay for a deliberation."""

import dspy

from ..stages.speech import one_sided
from .ise import Full


class Gated(Full):
    """A first look stands if it is sure. Otherwise the full stages follow."""

    stages = {"glance": "glance", **Full.stages}
    calls = (1, 5)
    gate = "glance"

    def deliberate(self, scenario: str) -> dspy.Prediction:
        debate = self.debate(scenario)
        objections = [] if one_sided(debate["answers"]) else self.challenge(scenario=scenario, **debate).objections
        return self.weigh(debate, tally=self.tally(debate["answers"]), objections=objections)
