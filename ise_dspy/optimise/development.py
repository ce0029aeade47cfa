"""The development rows, on which prompts are tried. Rows flow one way: run the model, then fit what it said."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade, ExportFormat
from ise_dspy.deliberators.tiers.tier import EVERY_ROW, Band
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.evaluation.replies import replies_of, through_every_tier
from ise_dspy.fitting.cascade import Fit, Replies, applied, fit_readouts
from ise_dspy.fitting.table import Labels, Method
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import demo_groups
from ise_dspy.programs.roles import Models
from ise_dspy.stats.rates import Flags

PROBE_ROWS = 40  # If this many replies are all bad, the rest are not worth paying for.

Outcomes = Mapping[str, Outcome]  # By the row's id.


@dataclass(frozen=True)
class Candidate:
    """A prompt, and the readouts fitted to its outcomes: `alone`, and behind any screen, as the `fit` to ship."""

    state: State
    outcomes: Outcomes
    alone: Fit
    fit: Fit


@dataclass(frozen=True)
class Development:
    """With `--screen`, a search narrows `max_band`, and the model is asked only about the rows within it.

    `words` is the screen without its encoder, or the screen itself if it has none.
    """

    rows: Sequence[Row]
    words: Fit
    screen: Fit
    models: Models
    options: Options
    progress: Progress
    max_band: Band = EVERY_ROW
    _known: list[tuple[State, dict[str, Outcome]]] = field(default_factory=list)

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.rows).but(category=[])

    def passed_on(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the rows that the model may have to decide."""
        ids = {row.id for row in compress(self.rows, self.screen.passes_on(self.max_band))}
        return [row for row in rows if row.id in ids]

    def run(self, state: State, rows: Sequence[Row], title: str) -> dict[str, Outcome]:
        """Every tier's evidence on the rows that are passed on, except in the demos' groups. No row runs twice."""
        known = next((outcomes for other, outcomes in self._known if other == state), None)
        if known is None:
            self._known.append((state, known := {}))
        shown = demo_groups([state], self.rows)
        rows = [row for row in self.passed_on(rows) if row.group not in shown]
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
        hidden = hidden and self.options.hidden_states
        return fit_readouts(self.labels, self.replies(state, outcomes), hidden=hidden, seed=self.options.seed)

    def screened(self, fit: Fit) -> Fit:
        return fit.behind(self.screen, self.labels, self.max_band, seed=self.options.seed)

    def candidate(self, state: State, rows: Sequence[Row], title: str, searched: Collection[str] = ()) -> Candidate:
        """Run a prompt on some rows, and fit it to those. `searched` are the groups that it may have been tuned on."""
        outcomes, ids = self.run(state, rows, title), {row.id for row in rows}
        if not outcomes and self.max_band == EVERY_ROW:
            raise BadReplyError("There is nothing to calibrate: no row is left beside the demos. Add rows.")
        alone = self.fit(state, outcomes).marked(searched=self.marks(searched) if searched else None)
        if not self.options.screen:
            return Candidate(state, outcomes, alone, alone)
        # Of the other rows a screen would count only those that it settles, and so understate the calls.
        fit = self.screened(alone)
        return Candidate(
            state, outcomes, alone, fit.marked(left_out=~fit.asked | [row.id not in ids for row in self.rows])
        )

    @property
    def runs(self) -> int:
        return sum(len(outcomes) for _, outcomes in self._known)

    def affordable(self, state: State, rows: Sequence[Row], runs: int) -> list[Row]:
        """The first of the rows that a prompt can be scored on in so many more runs."""
        known = next((outcomes for other, outcomes in self._known if other == state), {})
        unknown = {row.id for row in self.passed_on(rows)} - known.keys()
        costs = accumulate(row.id in unknown for row in rows)
        return [row for row, cost in zip(rows, costs, strict=True) if cost <= max(runs, 0)]

    def for_export(self, candidate: Candidate) -> dict[ExportFormat, Fit]:
        """A fit of the tiers that it can carry, for each format that cannot carry them all. It takes no call."""
        whole, alone = candidate.fit, candidate.alone
        if hidden := alone.cascade.reads_hidden_state:
            alone = self.fit(candidate.state, candidate.outcomes, hidden=False).marked(searched=alone.method.searched)

        def behind(screen: Fit) -> Fit:
            if not candidate.outcomes:
                return screen
            fit = (
                alone.behind(screen, self.labels, whole.method.max_band, seed=self.options.seed)
                if self.options.screen
                else alone
            )
            return fit.marked(left_out=~(fit.asked & whole.asked))

        fits: dict[ExportFormat, Fit] = {"dspy": behind(self.screen)} if hidden else {}
        return fits | {"prompts": behind(self.words)} if hidden or self.words is not self.screen else fits

    def applied(self, cascade: Cascade, candidate: Candidate) -> Method:
        """The scores of a cascade that was fitted elsewhere, to a candidate's prompt."""
        if not cascade.readouts:
            return applied(cascade, self.rows)
        replies = self.replies(candidate.state, candidate.outcomes)
        return applied(cascade, self.rows, replies).but(left_out=~replies.asked)

    def marks(self, groups: Collection[str]) -> Flags:
        return np.array([row.group in groups for row in self.rows])
