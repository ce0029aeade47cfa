"""Fit a cascade's readouts to what the model said on the development rows, and apply them to other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.readout import Band, Evidence, Exit, MissingEvidenceError
from ise_dspy.deliberators.variants.gated import UNTUNED_BAND
from ise_dspy.fitting.readouts import Logits, fit_blend, fit_readout
from ise_dspy.fitting.screen import Screening
from ise_dspy.fitting.table import DECIMALS, Labels, Method, Scores, Tier
from ise_dspy.stats.rates import Flags, Floats


@dataclass(frozen=True)
class Replies:
    """What one prompt drew from the model on each row, by exit, and what it had `spent` to get there.

    Evidence is `None` where the row was not `asked`, and after a bad reply, whose cause is in `faults`.
    """

    evidence: Mapping[Exit, Sequence[Evidence | None]]
    spent: Mapping[Exit, Mapping[str, Floats]]
    faults: dict[int, str]
    asked: Flags

    def scored(self, exit_: Exit, scores: Scores) -> Scores:
        spent = dict(self.spent[exit_])
        return scores.but(seconds=spent.pop("seconds"), spent=spent)

    def at_their_word(self) -> Method:
        """With no readout: 1 for the model's own ACT and 0 for its ABSTAIN. An unsure first look gives a half."""

        def own(exit_: Exit, found: Evidence | None) -> float:
            if found is None:
                return np.nan
            return 0.5 if exit_ == "gate" and UNTUNED_BAND[0] <= found.probability <= UNTUNED_BAND[1] else found.acts

        tiers: dict[Tier, Scores] = {
            exit_: self.scored(exit_, Scores(out_of_fold=[own(exit_, found) for found in evidence]))
            for exit_, evidence in self.evidence.items()
        }
        return Method(tiers=tiers, faults=self.faults, left_out=~self.asked)


@dataclass(frozen=True)
class Fitted:
    """A cascade that has no operating point yet, and its scores on the rows that it was fitted on."""

    cascade: Cascade
    method: Method
    replies: Replies
    logits: Mapping[Exit, Logits]

    @classmethod
    def to(cls, labels: Labels, replies: Replies, *, hidden: bool, seed: int) -> Self:
        fits = {
            exit_: fit_readout(labels, found, hidden=hidden, seed=seed) for exit_, found in replies.evidence.items()
        }
        logits = {exit_: found for exit_, (_, found) in fits.items()}
        return cls(
            Cascade(readouts={exit_: readout for exit_, (readout, _) in fits.items()}, threshold=0.5),
            Method(
                tiers={exit_: replies.scored(exit_, found.scores()) for exit_, found in logits.items()},
                faults=replies.faults,
                left_out=~replies.asked,
            ),
            replies,
            logits,
        )

    def behind(self, text: Screening, labels: Labels, reach: Band, *, seed: int) -> Self:
        """With a screen in front. A row that it settles at any band counts, though the model was not asked."""
        tiers: dict[Tier, Scores] = {"screen": text.scores}
        blends = {}
        for exit_, alone in self.logits.items():
            blends[exit_], blended = fit_blend(labels, alone, text.logit, seed=seed)
            tiers[exit_] = self.replies.scored(exit_, alone.where(text.stranger, blended).scores())
        method = self.method.but(tiers=tiers, stranger=text.stranger, reach=reach)
        screen = text.screen.model_copy(update={"blends": blends, "band": reach})
        return replace(
            self,
            cascade=self.cascade.model_copy(update={"screen": screen}),
            method=method.but(left_out=~self.replies.asked & (method.stops({"screen": reach}) > 0)),
        )


def applied(cascade: Cascade, replies: Replies, scenarios: Sequence[str], text: Screening) -> Method:
    """Every tier's scores on new rows, from the very code that decides."""
    tiers: dict[Tier, Scores] = {"screen": text.scores} if cascade.screen else {}
    faults = dict(replies.faults)
    for exit_, evidence in replies.evidence.items():
        probability = np.full(len(scenarios), np.nan)
        for row, found in enumerate(evidence):
            try:
                probability[row] = np.nan if found is None else cascade.probability(exit_, found, scenarios[row])
            except MissingEvidenceError as error:
                faults[row] = f"{error}."
        tiers[exit_] = replies.scored(exit_, Scores(out_of_fold=probability.round(DECIMALS + 3)))
    return Method(tiers=tiers, stranger=text.stranger if cascade.screen else None, faults=faults)
