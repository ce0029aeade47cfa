"""Try prompts on the development rows: run the model, then fit readouts to what it said."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress
from typing import Generic, TypeVar

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade, ExportFormat
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.evaluation.replies import replies_of, through_every_tier
from ise_dspy.fitting.cascade import Fit, Replies, fit_readouts, score_rows
from ise_dspy.fitting.table import Labels, Method
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import demo_groups, outside
from ise_dspy.programs.roles import Models

PROBE_ROWS = 40  # If this many replies are all bad, the rest are not worth paying for.

Outcomes = Mapping[str, Outcome]  # By the row's id.
K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """A dictionary for each prompt. A `State` cannot be hashed, so it is looked up by equality."""

    def __init__(self) -> None:
        self.entries: list[tuple[State, dict[K, V]]] = []

    def of(self, state: State) -> dict[K, V]:
        if (found := next((known for other, known in self.entries if other == state), None)) is None:
            self.entries.append((state, found := {}))
        return found


@dataclass(frozen=True)
class Candidate:
    """A prompt and its outcomes. `alone` is its readouts with no screen, and `fit` is the whole cascade to ship."""

    state: State
    outcomes: Outcomes
    alone: Fit
    fit: Fit


@dataclass(frozen=True)
class Development:
    """No prompt runs twice on a row, and no readout is fitted twice."""

    rows: Sequence[Row]
    words: Fit  # The screen without its encoder.
    screen: Fit
    models: Models
    options: Options
    progress: Progress
    warn: Callable[[str], None]
    max_band: Band = EVERY_ROW  # Behind a screen, the model is asked only about the rows within it.
    _outcomes: Memo[str, Outcome] = field(default_factory=Memo)
    _fits: Memo[tuple[frozenset[str], bool], Fit] = field(default_factory=Memo)

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.rows).but(category=[])

    @property
    def runs(self) -> int:
        return sum(len(outcomes) for _, outcomes in self._outcomes.entries)

    def passed_on(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the rows that the model may have to decide."""
        ids = {row.id for row in compress(self.rows, self.screen.passes_on(self.max_band))}
        return [row for row in rows if row.id in ids]

    def affordable(self, state: State, rows: Sequence[Row], runs: int) -> list[Row]:
        """The first of the rows, as far as a prompt can be scored on them with only this many more runs."""
        unknown = {row.id for row in self.passed_on(rows)} - self._outcomes.of(state).keys()
        costs = accumulate(row.id in unknown for row in rows)
        return [row for row, cost in zip(rows, costs, strict=True) if cost <= max(runs, 0)]

    def run(self, state: State, rows: Sequence[Row], title: str) -> dict[str, Outcome]:
        """Every tier's evidence on the rows that the screen passes on, except in the groups of the prompt's demos."""
        known, rows = self._outcomes.of(state), outside(self.passed_on(rows), demo_groups([state], self.rows))
        if new := [row for row in rows if row.id not in known]:
            module, patience = through_every_tier(state), None if known else PROBE_ROWS
            outcomes = run_rows(
                module, new, self.models, title=title, progress=self.progress, evidence=True, give_up_after=patience
            )
            if not known and not any(outcome.decision for outcome in outcomes):
                raise BadReplyError(
                    f"Every reply was a bad reply, so there is nothing to calibrate: {outcomes[0].bad_reply}"
                )
            known |= {outcome.row.id: outcome for outcome in outcomes}
        return {row.id: known[row.id] for row in rows}

    def replies(self, state: State, outcomes: Outcomes) -> Replies:
        return replies_of(state, [outcomes.get(row.id) for row in self.rows])

    def fit(self, state: State, outcomes: Outcomes, *, hidden: bool = True) -> Fit:
        """Readouts for a prompt's outcomes. With `hidden`, they may use the model's hidden state, if it gave one."""
        evidence = (found for outcome in outcomes.values() for found in (outcome.evidence or {}).values())
        hidden = hidden and self.options.hidden_states and any(len(found.hidden) for found in evidence)
        fits, key = self._fits.of(state), (frozenset(outcomes), hidden)
        if key not in fits:
            fits[key] = fit_readouts(self.labels, self.replies(state, outcomes), hidden=hidden, seed=self.options.seed)
        return fits[key]

    def candidate(self, state: State, rows: Sequence[Row], title: str, searched: Collection[str] = ()) -> Candidate:
        """Run a prompt on some rows, and fit it to those. `searched` are the groups that it may have been tuned on."""
        outcomes, ids = self.run(state, rows, title), {row.id for row in rows}
        if not outcomes and self.max_band == EVERY_ROW:
            raise BadReplyError("There is nothing to calibrate: no row is left beside the demos. Add rows.")
        seen = np.array([row.group in searched for row in self.rows]) if searched else None
        fit = alone = self.fit(state, outcomes).marked(searched=seen)
        if self.options.screen:
            fit = alone.behind(self.screen, self.labels, self.max_band, seed=self.options.seed)
            # Of the other rows a screen would count only those that it settles, and so understate the calls.
            fit = fit.marked(left_out=~fit.asked | [row.id not in ids for row in self.rows])
        return Candidate(state, outcomes, alone, fit)

    def for_export(self, candidate: Candidate) -> dict[ExportFormat, Fit]:
        """For each export format that cannot carry every tier, a fit of the tiers that it can. It takes no call."""
        whole, alone = candidate.fit, candidate.alone
        if hidden := alone.cascade.reads_hidden_state:
            alone = self.fit(candidate.state, candidate.outcomes, hidden=False).marked(searched=alone.method.searched)

        def behind(screen: Fit) -> Fit:
            if not candidate.outcomes:
                return screen
            fit = alone
            if self.options.screen:
                fit = alone.behind(screen, self.labels, whole.method.max_band, seed=self.options.seed)
            return fit.marked(left_out=~(fit.asked & whole.asked))

        fits: dict[ExportFormat, Fit] = {"dspy": behind(self.screen)} if hidden else {}
        return fits | {"prompts": behind(self.words)} if hidden or self.words is not self.screen else fits

    def scored_by(self, cascade: Cascade, candidate: Candidate) -> Method:
        """The scores that a cascade from an earlier compile gives to a candidate's replies."""
        if not cascade.readouts:
            return score_rows(cascade, self.rows)
        replies = self.replies(candidate.state, candidate.outcomes)
        return score_rows(cascade, self.rows, replies).but(left_out=~replies.asked)
