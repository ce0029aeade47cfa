"""Fit a cascade's tiers to the development rows, and apply them to other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.stages.evidence import Evidence
from ise_dspy.deliberators.tiers.cascade import Cascade, Route
from ise_dspy.deliberators.tiers.readout import UNTUNED_BAND, MissingEvidenceError, ModelTier
from ise_dspy.deliberators.tiers.tier import Band, passes_on
from ise_dspy.fitting.table import DECIMALS, Labels, Method, Scores
from ise_dspy.fitting.tiers import FittedTier, fit_readout
from ise_dspy.stats.rates import Flags, Floats


@dataclass(frozen=True)
class Replies:
    """The model's replies to one prompt, with an entry for each row."""

    evidence: Mapping[ModelTier, Sequence[Evidence | None]]  # None if the row was not asked, or its reply was bad.
    spent: Mapping[str, dict[str, Floats]]  # By tier.
    faults: dict[int, str]  # The cause of each bad reply.
    asked: Flags

    def uncalibrated(self) -> Method:
        """With no readout: 1 for the model's own ACT and 0 for its ABSTAIN. An unsure first look gives a half."""

        def own(tier: str, found: Evidence | None) -> float:
            if found is None:
                return np.nan
            return 0.5 if tier == "gate" and passes_on(found.probability, UNTUNED_BAND) else found.acts

        tiers: dict[str, Scores] = {
            tier: Scores(out_of_fold=np.array([own(tier, found) for found in evidence]), spent=self.spent[tier])
            for tier, evidence in self.evidence.items()
        }
        return Method(tiers=tiers, faults=self.faults, left_out=~self.asked)


@dataclass(frozen=True)
class Fit:
    """Tiers that have no operating point yet, and their scores on the rows that they were fitted on."""

    tiers: Sequence[FittedTier]
    method: Method

    @classmethod
    def of(cls, tiers: Sequence[FittedTier], **marks: Any) -> Self:
        return cls(tiers, Method(tiers={one.tier.name: one.scores for one in tiers}, **marks))

    @property
    def cascade(self) -> Cascade:
        return Cascade.model_validate({"tiers": [one.tier for one in self.tiers]})

    @property
    def asked(self) -> Flags:
        assert self.method.left_out is not None
        return ~self.method.left_out

    def marked(self, **marks: Any) -> Self:
        return replace(self, method=self.method.but(**marks))

    def behind(self, screen: Self, labels: Labels, max_band: Band, *, seed: int) -> Self:
        """With a screen in front. A row that it settles at any band counts, though the model was not asked."""
        tiers = [*screen.tiers, *(one.stacked_on(screen.tiers[-1], labels, seed) for one in self.tiers)]
        fit = self.of(tiers, faults=self.method.faults, searched=self.method.searched, max_band=max_band)
        return fit.marked(left_out=screen.passes_on(max_band) & ~self.asked)

    def passes_on(self, band: Band) -> Flags:
        """The rows that its last tier may pass on, at this band or a narrower one."""
        scores = self.method.tiers[self.method.order[-1]]
        return scores.passes_on(band) | scores.marks("danger")


def fit_readouts(labels: Labels, replies: Replies, *, hidden: bool, seed: int) -> Fit:
    tiers = [
        replace(fit_readout(labels, evidence, tier, hidden=hidden, seed=seed), spent=replies.spent[tier])
        for tier, evidence in replies.evidence.items()
    ]
    return Fit.of(tiers, faults=replies.faults, left_out=~replies.asked)


def score_rows(cascade: Cascade, rows: Sequence[Row], replies: Replies | None = None) -> Method:
    """Every tier's scores on new rows. They come from the same router that a decision uses."""
    routes = [Route(row.scenario, cascade.tiers, every_tier=True) for row in rows]
    faults, spent = (dict(replies.faults), replies.spent) if replies else ({}, {})
    for place, route in enumerate(routes):
        for evidence in replies.evidence.values() if replies else ():
            try:
                if (found := evidence[place]) is None:
                    break
                route.advance(found)
            except MissingEvidenceError as error:
                faults[place] = f"{error}."
                break

    def scores(tier: str) -> Scores:
        found = [route.scores.get(tier) for route in routes]
        probability = np.array([score.probability if score else np.nan for score in found]).round(DECIMALS + 3)
        if tier in cascade.readouts:
            return Scores(out_of_fold=probability, spent=spent.get(tier, {}))
        marks = [(one.out_of_distribution, one.alarm, one.alarm and one.alarm.urgent) for one in found if one]
        outside, danger, urgent = np.array([[*map(bool, row)] for row in marks]).T
        return Scores(out_of_fold=probability, out_of_distribution=outside, danger=danger, urgent=urgent)

    return Method(tiers={tier.name: scores(tier.name) for tier in cascade.tiers}, faults=faults)
