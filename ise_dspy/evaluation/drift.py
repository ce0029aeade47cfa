"""Whether the events that a program meets still look like the rows that it was compiled on."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.moving import scorebook_of
from ise_dspy.stats.rates import effective_size

WINDOW, FEWEST = 500, 30  # A program's newest decisions are compared, once it has made enough.
MATTERS = 0.05  # A shift in P(ACT), or in the share out of distribution, must exceed chance by this much.
STANDARD_ERRORS = 2.5
GRID = np.linspace(0, 1, 101)


class Expected(BaseModel):
    """The distribution of the compile's rows, out of fold."""

    rows: float
    scores: list[float]  # The weight at each P(ACT), from 0.00 to 1.00.
    strangers: float | None  # The share that the screen finds out of distribution.


class Shift(BaseModel):
    """A mean among the compile's rows, and among the newest decisions."""

    expected: float
    observed: float
    drifted: bool


class Drift(BaseModel):
    decisions: int
    scores: Shift
    strangers: Shift | None


def expected_of(file: ProgramFile) -> Expected | None:
    """None for an untuned program, or one that holds no scores."""
    cascade = file.deliberator.calibration
    if cascade is None or SCORES not in file.results:
        return None
    book = scorebook_of(file)
    method = book.method(book.development, "compiled")
    scores = method.column("out_of_fold", method.exits(cascade.bands))
    weight = method.usable(book.development.labels, unseen=False).weight * ~np.isnan(scores)
    places = np.rint(np.nan_to_num(scores) * (len(GRID) - 1)).astype(int)
    marks = method.tiers[method.screen].out_of_distribution if method.screen else None
    return Expected(
        rows=effective_size(weight),
        scores=(np.bincount(places, weight, len(GRID)) / weight.sum()).round(6).tolist(),
        strangers=None if marks is None else float(np.average(marks, weights=weight)),
    )


def drift_of(expected: Expected, scores: Sequence[float], strangers: Sequence[bool]) -> Drift:
    """Scores are compared by the earth mover's distance, which the small differences between folds do not inflate."""
    from scipy.stats import wasserstein_distance  # It is slow to load, and a service needs only `expected_of`.

    mean = float(np.average(GRID, weights=expected.scores))
    spread = math.sqrt(np.average((GRID - mean) ** 2, weights=expected.scores))

    def beyond_chance(shift: float, spread: float) -> bool:
        return bool(shift > MATTERS + STANDARD_ERRORS * spread * math.sqrt(1 / expected.rows + 1 / len(scores)))

    moved = beyond_chance(wasserstein_distance(GRID, scores, expected.scores), spread)
    unfamiliar = None
    if (before := expected.strangers) is not None:
        now = float(np.mean(strangers))
        risen = beyond_chance(now - before, math.sqrt(before * (1 - before)))
        unfamiliar = Shift(expected=before, observed=now, drifted=risen)
    shift = Shift(expected=mean, observed=float(np.mean(scores)), drifted=moved)
    return Drift(decisions=len(scores), scores=shift, strangers=unfamiliar)
