"""A closer look at one program: its scores, its instructions and the errors that a page has room for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.figures import Histogram
from ise_dspy.optimise.result import StageChange
from ise_dspy.optimise.stored import Stored
from ise_dspy.stats.score import Score

# These bound a page's size, and the page says when they have left something out.
MOST_DETAILS = 16
MOST_ERRORS = 200
ERROR_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Errors:
    """The `surest` mistakes, of `count` in all."""

    surest: Sequence[Outcome]
    count: int

    @classmethod
    def among(cls, outcomes: Sequence[Outcome], lists: int = 1) -> "Errors":
        """`lists` of them share the page."""
        wrong = [outcome for outcome in outcomes if outcome.acts != outcome.row.act]
        wrong.sort(key=lambda one: -1 if one.probability is None else -abs(one.probability - one.row.act))
        return cls(list(_fitting(wrong[:MOST_ERRORS], ERROR_CHARACTERS // lists)), len(wrong))


@dataclass(frozen=True)
class Detail:
    """Under folds there is a threshold a fold, `stored` is the first's, and there is no one program's `path`."""

    name: str
    score: Score
    histogram: Histogram
    thresholds: Sequence[float]
    changes: Sequence[StageChange]
    stored: Stored
    path: Path | None
    errors: Errors | None


def _fitting(outcomes: Sequence[Outcome], characters: int) -> Iterator[Outcome]:
    """Whole rows or none, so that no inner speech is ever cut short."""
    for outcome in outcomes:
        if (size := len(outcome.row.scenario) + len(str(outcome.trace))) <= characters:
            characters -= size
            yield outcome
