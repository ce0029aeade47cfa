"""Score a sweep's cells on the same development rows: those that no cell's search saw.

On rows of its own, a cell could win by having been dealt the easy ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.table import Bands, Labels
from ise_dspy.optimise.stored import Stored
from ise_dspy.stats.rates import Flags, cells_of, rate
from ise_dspy.sweeps.folder import Entry, Folder

BASELINES = ("always-act", "tfidf")


@dataclass(frozen=True)
class Merit:
    """What the goal makes of a method on the development rows: over all the folds, and in each."""

    f1: float
    merit: float
    by_fold: Sequence[float] = ()


class _Verdicts(NamedTuple):
    said: Flags
    unseen: Flags

    @classmethod
    def of(cls, fold: Stored, name: str, bands: Bands, threshold: float) -> Self:
        labels, method = fold.development(name)
        said = labels.said(method.probabilities(bands), threshold)
        return cls(said, method.usable(labels, unseen=True).weight > 0)


class Ranking:
    """A cell whose program holds no scores keeps the F1 of its own rows, and is named in `apart`."""

    def __init__(self, folder: Folder, entries: Sequence[Entry]) -> None:
        self.folder, self.goal = folder, folder.summary(entries[0]).goal if entries else Goal()
        self.merits: dict[str, Merit] = {}
        self.labels: list[Labels] = []
        verdicts: dict[str, list[_Verdicts]] = {}
        for entry in entries:
            folds = folder.results(entry)
            if all(fold.scores for fold in folds):
                verdicts[entry.name] = [_Verdicts.of(fold, "compiled", fold.bands, fold.threshold) for fold in folds]
                self.labels = [fold.development()[0] for fold in folds]
            else:
                f1 = folder.summary(entry).development_f1["compiled"]
                self.merits[entry.name] = Merit(f1, f1, [one.f1 for it in folds for one in it.finalists if one.chosen])
        self.apart = list(self.merits)
        self.common = [np.all([one.unseen for one in fold], axis=0) for fold in zip(*verdicts.values(), strict=True)]
        self.merits |= {name: self._merit(folds) for name, folds in verdicts.items()}

    def baselines(self, entry: Entry) -> dict[str, Merit]:
        """The methods that need no model, on the rows that judged this cell."""
        if entry.name in self.apart:
            scores = self.folder.summary(entry).development_f1
            return {name: Merit(scores[name], scores[name]) for name in BASELINES}
        folds = [(fold, fold.scores.points(self.goal)) for fold in self.folder.results(entry) if fold.scores]
        return {
            name: self._merit([_Verdicts.of(fold, name, {}, points[name].threshold) for fold, points in folds])
            for name in BASELINES
        }

    def _merit(self, folds: Sequence[_Verdicts]) -> Merit:
        counts = []
        for labels, common, (said, unseen) in zip(self.labels, self.common, folds, strict=True):
            judges = labels.only(common if len(set(labels.act[common])) == 2 else unseen)
            counts.append(cells_of(labels.act, said, judges.weight).sum(axis=0))
        total = np.sum(counts, axis=0)
        return Merit(
            float(rate("f1", total)), float(self.goal.merit(total)), self.goal.merit(np.array(counts)).tolist()
        )
