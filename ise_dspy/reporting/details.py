"""What a report shows of one program: its scores, its instructions, and the errors that a page has room for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.figures import Histogram
from ise_dspy.optimise.result import StageChange, Stored
from ise_dspy.stats.score import Score

# These bound a page's size, and the page says when they have left something out.
MAX_DETAILS = 16
MAX_ERRORS = 200
ERROR_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Errors:
    """The program made `count` errors. Those `shown` are the most confident that fit on the page."""

    shown: Sequence[Outcome]
    count: int

    @classmethod
    def among(cls, outcomes: Sequence[Outcome], lists: int = 1) -> "Errors":
        """`lists` is how many programs share the page. A row is shown whole or not at all."""
        wrong = [outcome for outcome in outcomes if outcome.acts != outcome.row.act]
        wrong.sort(key=lambda one: -1 if one.probability is None else -abs(one.probability - one.row.act))
        shown, room = [], ERROR_CHARACTERS // lists
        for outcome in wrong[:MAX_ERRORS]:
            if (size := len(outcome.row.scenario) + len(str(outcome.trace))) <= room:
                shown.append(outcome)
                room -= size
        return cls(shown, len(wrong))


@dataclass(frozen=True)
class Detail:
    """With cross-validation, each fold has a threshold, `stored` is the first fold's result, and `path` is None."""

    name: str
    score: Score
    histogram: Histogram
    thresholds: Sequence[float]
    changes: Sequence[StageChange]
    stored: Stored
    path: Path | None
    errors: Errors | None
