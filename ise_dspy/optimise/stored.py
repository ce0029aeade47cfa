"""A compile's results as its program file keeps them, and what they say of the development rows."""

from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Bands, Labels, Method
from ise_dspy.optimise.result import Result


class Stored(Result):
    """A program file need not hold `scores`."""

    scores: Scorebook | None = None

    @property
    def bands(self) -> Bands:
        screen = self.development()[1].screen if self.scores else None
        return {tier: band for tier, band in ((screen, self.screen_band), ("gate", self.band)) if tier and band}

    @property
    def calls_model(self) -> bool:
        return not (self.scores and self.scores.budget.forbids_calls)

    @property
    def programs(self) -> list[str]:
        """The methods that are not baselines. `calibrated` is left out where it is `compiled` over again."""
        kept = not self.screen and self.calls_model and all(one.chosen for one in self.finalists[:1])
        return [name for name in ("compiled", *(() if kept else ["calibrated"]), "untuned") if name in self.test]

    def development(self, name: str = "compiled") -> tuple[Labels, Method]:
        assert self.scores is not None
        return self.scores.development.labels, self.scores.method(self.scores.development, name)
