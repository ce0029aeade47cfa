"""The tiers in order, and the router that takes a scenario through them."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self, get_args

from pydantic import Field

from ..stages.evidence import Evidence
from ..stages.signature import Frozen
from .danger import Danger
from .meaning import Meaning
from .readout import Readout
from .recent import RecentTexts
from .tier import Band, Score, TextTier, Tier
from .words import Words

AnyTier = Words | Meaning | Readout  # In the order in which they run.
TEXT_TIERS = [kind for kind in get_args(AnyTier) if issubclass(kind, TextTier)]
ExportFormat = Literal["dspy", "prompts"]

_recent: RecentTexts[tuple[TextTier, dict[str, Score]]] = RecentTexts(10_000)


class Cascade(Frozen):
    """The screen's tiers, then any first look, then the deciding call.

    Wherever a scenario stops, the verdict is ACT when P(ACT) is at least `threshold`. `fallback_threshold` is for a
    screen that must decide alone, because the model is down. An export format that cannot carry every tier has its
    own readouts in `for_export`.
    """

    threshold: float = 0.5
    fallback_threshold: float = 0.5
    tiers: tuple[Annotated[AnyTier, Field(discriminator="name")], ...] = Field(min_length=1)
    for_export: dict[ExportFormat, tuple[Readout, ...]] = {}

    @property
    def screen(self) -> list[TextTier]:
        return [tier for tier in self.tiers if isinstance(tier, TextTier)]

    @property
    def danger(self) -> Danger:
        return self.screen[-1].danger if self.screen else Danger()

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

    def exported(self, format: ExportFormat) -> Self:
        """The tiers that an export can carry. Node runs no encoder, and no export has the model's hidden state."""
        screen = self.screen
        if format == "prompts" and screen:
            screen = [
                screen[0].model_copy(update={"danger": self.danger.without_classifier(), "band": screen[-1].band})
            ]
        readouts = self.for_export.get(format, self.readouts.values())
        return self.model_copy(update={"tiers": (*screen, *readouts), "for_export": {}})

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
        if screen := [tier for tier in self.tiers if isinstance(tier, TextTier)]:
            self.scores = dict(_screened(self.text, screen))
            self.screen = self.scores[screen[-1].name]
            self._move_on(screen[-1])

    def copy(self) -> Self:
        """A copy to advance, so that the original still holds the screen's scores for a fallback."""
        route = copy(self)
        route.scores, route.evidence = dict(self.scores), dict(self.evidence)
        return route

    def advance(self, evidence: Evidence) -> None:
        assert self.next is not None
        self.evidence[self.next.name] = evidence
        self.scores[self.next.name] = self.next.stacked(self.next.score(evidence), self.screen)
        self._move_on(self.next)

    @property
    def probability(self) -> float:
        """P(ACT), from the last tier that has scored it."""
        return next(reversed(self.scores.values())).probability

    def screen_verdict(self, threshold: float) -> tuple[bool, str]:
        """Whether the screen acts, and why. Danger that is urgent, or that it settles, is ACT at any threshold."""
        assert self.screen is not None
        alarm, acts = self.screen.alarm, self.screen.probability >= threshold
        above_band = self.next is None and self.tiers[len(self.scores) - 1].band is not None
        if alarm and (alarm.urgent or (above_band and not acts)):
            return True, f"Part of it looks like danger: “{alarm.part}”."
        terms = ", ".join(f"“{term}”" for term in self.screen.terms[acts])
        because = f", above all in {terms}" if terms else ""
        return acts, f"It is like the events that were labelled {'' if acts else 'not '}worth telling{because}."

    def _move_on(self, tier: Tier) -> None:
        ends = len(self.scores) == len(self.tiers) or (tier.settles(self.scores[tier.name]) and not self.every_tier)
        self.next = None if ends else self.tiers[len(self.scores)]


def was_screened(text: str) -> bool:
    """Whether a screen has scored this text lately, and so would take no time over it."""
    return _recent.get(text) is not None


def _screened(text: str, screen: Sequence[TextTier]) -> dict[str, Score]:
    """Each text tier's score. The last is the screen's, and holds the findings of them all."""
    last = screen[-1]
    if (seen := _recent.get(text)) and seen[0] is last:
        return seen[1]
    scores, score = {}, None
    for tier in screen:
        scores[tier.name] = score = tier.stacked(tier.score(text), score)
    first = scores[screen[0].name]
    outside = first.out_of_distribution or any(tier.leaves_to_policy(text) for tier in screen)
    alarm = last.danger.check(text)
    scores[last.name] = replace(scores[last.name], out_of_distribution=outside, terms=first.terms, alarm=alarm)
    _recent.put(text, (last, scores))
    return scores
