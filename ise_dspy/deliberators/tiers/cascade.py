"""The tiers that a scenario may pass through, and the one threshold that they share."""

from ..stages.signature import Extended
from .readout import Band, Evidence, Exit, Readout, sigmoid
from .screen import Screen


class Cascade(Extended):
    """In order: a screen, a variant's first look, and its deciding call. Only the screen or the last must be there.

    A tier passes a scenario on if its probability lies in its band, and `band` is the first look's. Wherever a scenario
    stops, the verdict is ACT when P(ACT) is at least `threshold`.
    """

    added_later = frozenset({"screen"})

    readouts: dict[Exit, Readout]
    threshold: float
    band: Band | None = None
    screen: Screen | None = None

    @property
    def needs_model(self) -> bool:
        return self.screen is None or self.screen.band is not None

    @property
    def reads_hidden_state(self) -> bool:
        return self.needs_model and any(readout.hidden_weights for readout in self.readouts.values())

    def probability(self, exit_: Exit, evidence: Evidence, scenario: str) -> float:
        """The screen has no say on a stranger, where its bias alone would outvote the model."""
        logit = self.readouts[exit_].logit(evidence)
        if self.screen and not (reading := self.screen.read(scenario)).stranger:
            logit = self.screen.blends[exit_](logit, reading.logit)
        return sigmoid(logit)
