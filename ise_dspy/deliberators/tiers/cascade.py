"""The tiers in order, and the router that takes a scenario through them."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Annotated, Any, Self, get_args

from pydantic import Field

from ..stages.evidence import Evidence
from ..stages.signature import Frozen
from .readout import Readout
from .tier import Band, Score, TextTier, Tier
from .words import Words

AnyTier = Words | Readout  # In the order in which they run.
TEXT_TIERS = [kind for kind in get_args(AnyTier) if issubclass(kind, TextTier)]


class Cascade(Frozen):
    """The screen's tiers, then any first look, then the deciding call.

    Wherever a scenario stops, the verdict is ACT when P(ACT) is at least `threshold`. `fallback_threshold` is for a
    screen that must decide alone, because the model is down.
    """

    threshold: float = 0.5
    fallback_threshold: float = 0.5
    tiers: tuple[Annotated[AnyTier, Field(discriminator="name")], ...] = Field(min_length=1)

    @property
    def screen(self) -> list[TextTier]:
        return [tier for tier in self.tiers if isinstance(tier, TextTier)]

    @property
    def readouts(self) -> dict[str, Readout]:
        return {tier.name: tier for tier in self.tiers if isinstance(tier, Readout)}

    @property
    def bands(self) -> dict[str, Band]:
        return {tier.name: tier.band for tier in self.tiers if tier.band}

    @property
    def needs_model(self) -> bool:
        return all(tier.band for tier in self.screen)

    @property
    def reads_hidden_state(self) -> bool:
        return self.needs_model and any(readout.hidden_weights for readout in self.readouts.values())

    def at(self, bands: Mapping[str, Band], **thresholds: float) -> Self:
        """The same weights at another operating point."""
        tiers = tuple(tier.model_copy(update={"band": bands.get(tier.name)}) for tier in self.tiers)
        return self.model_copy(update={"tiers": tiers, **thresholds})

    def reachable(self) -> Self:
        """Without the readouts, if the screen settles everything."""
        return self if self.needs_model else self.model_copy(update={"tiers": tuple(self.screen)})

    def without_screen(self) -> Self:
        return self.model_copy(update={"tiers": tuple(self.readouts.values())})


@dataclass(slots=True)
class Route:
    """One scenario's way through some tiers. Those that need no call have scored it as soon as it is made.

    While there is a `next` tier, the caller gets that tier's evidence from the model and gives it to `advance`. With
    `every_tier`, no tier but the last settles it, which is what fitting needs.
    """

    text: str
    tiers: Sequence[Tier] = field(repr=False)
    every_tier: bool = False
    scores: dict[str, Score] = field(default_factory=dict, repr=False)
    evidence: dict[str, Evidence] = field(default_factory=dict, repr=False)
    screen: Score | None = field(default=None, repr=False)
    next: Tier | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.next = self.tiers[0]
        while isinstance(self.next, TextTier):
            self.screen = self._score(self.next, self.text)

    def copy(self) -> Self:
        """To go on with, so that the screen's scores are still there to fall back on."""
        route = copy(self)
        route.scores, route.evidence = dict(self.scores), dict(self.evidence)
        return route

    def advance(self, evidence: Evidence) -> None:
        assert self.next is not None
        self.evidence[self.next.name] = evidence
        self._score(self.next, evidence)

    @property
    def probability(self) -> float:
        """By the last tier that has scored it."""
        return next(reversed(self.scores.values())).probability

    def _score(self, tier: Tier, given: Any) -> Score:
        self.scores[tier.name] = score = tier.stacked(tier.score(given), self.screen)
        ends = len(self.scores) == len(self.tiers) or (tier.settles(score) and not self.every_tier)
        self.next = None if ends else self.tiers[len(self.scores)]
        return score
