"""ISE behind a gate: only the uncertain cases pay for a deliberation."""

import dspy

from ..stages.speech import one_sided
from ..stages.stage import logged_calls
from .ise import Full

UNTUNED_BAND = (0.25, 0.75)
ALWAYS_DELIBERATE = (0.0, 1.0)


class Gated(Full):
    """A first look stands if it is sure. Otherwise the full stages follow."""

    stages = {"glance": "glance", **Full.stages}
    calls = (1, 5)
    gate = "glance"

    band: tuple[float, float] = UNTUNED_BAND

    def deliberate(self, scenario: str) -> dspy.Prediction:
        # By role, not by `set_lm`: DSPy's optimisers drop a model that is bound to a predictor.
        with dspy.context(lm=dspy.settings.get("gate_lm") or dspy.settings.lm), logged_calls() as calls:
            first = self.glance(scenario=scenario)
        low, high = self.band
        if not low <= self.probability("gate", calls[0].evidence, scenario) <= high:
            return first
        debate = self.debate(scenario)
        objections = [] if one_sided(debate["answers"]) else self.challenge(scenario=scenario, **debate).objections
        return self.weigh(debate, tally=self.tally(debate["answers"]), objections=objections)
