"""Where prompts are tried on the development rows. Rows flow one way: run the model, then fit what it said."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.readout import Band
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.evaluation.replies import replies_of, through_every_exit
from ise_dspy.fitting.cascade import Fitted
from ise_dspy.fitting.screen import Screening
from ise_dspy.fitting.table import EVERY_ROW, Labels
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import demo_groups
from ise_dspy.programs.roles import Models

PROBE_ROWS = 40  # If this many replies are all bad, the rest are not worth paying for.

Heard = Mapping[str, Outcome]  # By the row's id.


@dataclass
class Bench:
    """`text` is the screen's view of the rows. With `--screen`, a search narrows `reach` to those that it passes on."""

    rows: Sequence[Row]
    text: Screening
    models: Models
    options: Options
    progress: Progress
    reach: Band = EVERY_ROW
    _heard: list[tuple[State, dict[str, Outcome]]] = field(default_factory=list)

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.rows).but(category=[])

    def reaching(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the rows that the model may have to decide."""
        probability, (low, high) = self.text.scores.out_of_fold, self.reach
        passed = self.text.stranger | ((low <= probability) & (probability <= high))
        ids = {row.id for row, passes in zip(self.rows, passed, strict=True) if passes}
        return [row for row in rows if row.id in ids]

    def run(self, state: State, rows: Sequence[Row], title: str) -> dict[str, Outcome]:
        """Every exit's evidence on the rows in reach, but for the groups that the demos came from. None runs twice."""
        heard = next((heard for known, heard in self._heard if known == state), None)
        if heard is None:
            self._heard.append((state, heard := {}))
        shown = demo_groups([state], self.rows)
        rows = [row for row in self.reaching(rows) if row.group not in shown]
        if new := [row for row in rows if row.id not in heard]:
            module, patience = through_every_exit(state.build()), None if heard else PROBE_ROWS
            outcomes = run_rows(
                module, new, self.models, title=title, progress=self.progress, evidence=True, give_up_after=patience
            )
            if not heard and not any(outcome.decision for outcome in outcomes):
                raise BadReplyError(
                    f"Every reply was a bad reply, so there is nothing to calibrate: {outcomes[0].bad_reply}"
                )
            heard |= {outcome.row.id: outcome for outcome in outcomes}
        return {row.id: heard[row.id] for row in rows}

    def fit(self, state: State, heard: Heard, *, hidden: bool = True) -> Fitted:
        replies = replies_of(state, [heard.get(row.id) for row in self.rows])
        return Fitted.to(self.labels, replies, hidden=hidden and self.options.hidden_states, seed=self.options.seed)

    def screened(self, fitted: Fitted) -> Fitted:
        return fitted.behind(self.text, self.labels, self.reach, seed=self.options.seed)

    def marks(self, groups: Collection[str]) -> np.ndarray:
        return np.array([row.group in groups for row in self.rows])
