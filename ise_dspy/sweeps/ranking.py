"""Score a sweep's cells on the same development rows: those that no cell's search saw.

On rows of its own, a cell could win by having been dealt the easy ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.result import Stored
from ise_dspy.stats.rates import Flags, cells_of, rate
from ise_dspy.sweeps.folder import Entry, Folder
from ise_dspy.upgrade.sweep import recorded_merits

BASELINES = ("always-act", "tfidf")


@dataclass(frozen=True)
class Merit:
    """What the goal makes of a method on the development rows: over all the folds, and in each."""

    f1: float
    merit: float
    by_fold: Sequence[float]


Merits = dict[str, dict[str, Merit]]  # By cell, and then by method: `compiled` and the baselines.


class _Verdicts(NamedTuple):
    said: Flags
    unseen: Flags

    @classmethod
    def of(cls, fold: Stored, name: str) -> Self:
        assert fold.scores is not None
        labels, method = fold.development(name)
        threshold = fold.scores.point(name, fold.goal).threshold if name in BASELINES else fold.threshold
        said = labels.said(method.probabilities(fold.bands), threshold)
        return cls(said, method.usable(labels, unseen=True).weight > 0)


def merits_of(folder: Folder, entries: Sequence[Entry], goal: Goal) -> Merits:
    verdicts = {}
    for entry in entries:
        folds = folder.results(entry)
        if not all(fold.scores for fold in folds):
            return {one.name: _as_recorded(folder, one) for one in entries}
        labels = [fold.development()[0] for fold in folds]  # Every cell has the same.
        verdicts[entry.name] = {name: [_Verdicts.of(fold, name) for fold in folds] for name in ("compiled", *BASELINES)}
    by_fold = zip(*(methods["compiled"] for methods in verdicts.values()), strict=True)
    common = [np.all([one.unseen for one in fold], axis=0) for fold in by_fold]
    return {
        cell: {name: _merit(labels, common, folds, goal) for name, folds in methods.items()}
        for cell, methods in verdicts.items()
    }


def _merit(labels: Sequence[Labels], common: Sequence[Flags], verdicts: Sequence[_Verdicts], goal: Goal) -> Merit:
    """Each sequence has an entry for each fold."""
    counts = []
    for rows, shared, (said, unseen) in zip(labels, common, verdicts, strict=True):
        judges = rows.only(shared if len(set(rows.act[shared])) == 2 else unseen)
        counts.append(cells_of(rows.act, said, judges.weight).sum(axis=0))
    total = np.sum(counts, axis=0)
    return Merit(float(rate("f1", total)), float(goal.merit(total)), goal.merit(np.array(counts)).tolist())


def _as_recorded(folder: Folder, entry: Entry) -> dict[str, Merit]:
    chosen = [one.f1 for fold in folder.results(entry) for one in fold.finalists if one.chosen]
    recorded = recorded_merits(folder.summary(entry).model_extra, chosen, folder.path / entry.folder)
    return {name: Merit(**figures) for name, figures in recorded.items()}
