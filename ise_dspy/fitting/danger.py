"""Fit the check for danger: on the bundled examples, and then on what a team's labels show to be routine."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from ise_dspy.deliberators.tiers.clauses import clauses
from ise_dspy.deliberators.tiers.danger import Danger
from ise_dspy.deliberators.tiers.danger_meaning import (
    BIAS,
    DOUBTFUL,
    URGENT,
    ClauseClassifier,
    clauses_to_classify,
    doubtful,
)
from ise_dspy.deliberators.tiers.danger_words import mentions
from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.fitting.crossfit import CrossFit
from ise_dspy.fitting.table import Labels
from ise_dspy.stats.rates import Flags, Floats

EXAMPLES = Path(__file__).with_name("examples")
RIDGE = 0.3
PLAIN = 0.3  # A clause that scores this much is plainly danger, and one quiet label does not make it routine.
LEAST_GROUPS = 3  # Danger is routine if it is in this many groups of quiet rows...
MOST_ACTS = 0.2  # ...and at most this share of its rows are ACT.
ALIKE = 0.6  # The cosine from which two clauses tell of the same kind of event.
FULL_LOG, MOST_WEIGHT = 600, 4  # With fewer quiet rows each counts for more, or ordinary text would often be told.
MOST_CLAUSES = 4000
DECIMALS = 4


class FlaggedClauses(NamedTuple):
    """The clauses of some rows that may be danger: each one's row, vector, offset and general score."""

    row: np.ndarray
    vector: np.ndarray
    offset: Floats
    score: Floats

    @staticmethod
    def among(texts: Sequence[str], first_row: int, general: ClauseClassifier) -> "FlaggedClauses":
        found = [(row, part) for row, text in enumerate(texts, first_row) for part in clauses_to_classify(text) or [""]]
        rows, parts = zip(*found, strict=True)
        vectors, offsets = general.encoder.encode(parts), np.array([general.offset(part) for part in parts])
        scores = general.kernel(vectors) @ general.general + offsets
        return FlaggedClauses(np.array(rows), vectors, offsets, scores).at((scores >= DOUBTFUL) & [*map(bool, parts)])

    def at(self, places: np.ndarray) -> "FlaggedClauses":
        return FlaggedClauses(*(column[places] for column in self))


def fit_danger(
    texts: Sequence[str], folds: CrossFit, encoded: tuple[Encoder, FlaggedClauses] | None
) -> tuple[Danger, tuple[Flags, Flags]]:
    """The check, with the rows that it finds doubtful and those that it finds urgent, out of fold."""
    danger, (suspect, urgent), stated = _in_words(texts, folds)
    if not encoded:
        return danger, (suspect, urgent)
    general, flagged = general_classifier(encoded[0]), encoded[1]
    classified = np.array([bool(clauses_to_classify(text)) for text in texts])
    suspect[classified], urgent[classified] = stated[classified], False
    for seen, held_out in folds.folds():
        new = flagged.at(held_out[flagged.row])
        weights = general.adapted(flagged.at(seen[flagged.row]), folds.labels)
        team = general.classifier.kernel(new.vector) @ weights + new.offset
        suspect[new.row[doubtful(new.score, team)]] = True
        urgent[new.row[team >= URGENT]] = True
    classifier = general.classifier.model_copy(update={"team": tuple(general.adapted(flagged, folds.labels).tolist())})
    return Danger(routine=danger.routine, classifier=classifier), (suspect, urgent)


def _in_words(texts: Sequence[str], folds: CrossFit) -> tuple[Danger, tuple[Flags, Flags], Flags]:
    """The check by wordings alone, its marks out of fold, and the rows that hold an urgent wording, routine or not."""
    strong = [{found.context for found in mentions("urgent", text)} for text in texts]
    weak = [
        {found.context for found in mentions("doubtful", text)} - own for text, own in zip(texts, strong, strict=True)
    ]

    def routine(seen: Flags) -> set[str]:
        # A doubtful word in a sentence that most rows share is routine, whatever share of them is ACT.
        return _routine(strong, seen, folds.labels) | _routine(weak, seen & ~folds.labels.act, folds.labels)

    stated, (suspect, urgent) = np.array([*map(bool, strong)]), np.zeros((2, len(texts)), bool)
    for seen, held_out in folds.folds():
        known = routine(seen)
        for row in np.flatnonzero(held_out):
            suspect[row], urgent[row] = stated[row] or bool(weak[row] - known), bool(strong[row] - known)
    return Danger(routine=tuple(sorted(routine(folds.counted)))), (suspect, urgent), stated


def _routine(contexts: Sequence[set[str]], seen: Flags, labels: Labels) -> set[str]:
    rows = defaultdict(list)
    for row in np.flatnonzero(seen).tolist():
        for context in contexts[row]:
            rows[context].append(row)
    return {context for context in rows if _are_routine(np.array(rows[context]), labels)}


class GeneralClassifier(NamedTuple):
    """The classifier of the bundled examples, and the normal equations to which a team's clauses are added."""

    classifier: ClauseClassifier
    gram: Floats
    moment: Floats

    def adapted(self, seen: FlaggedClauses, labels: Labels) -> Floats:
        """The weights, refitted with the clauses of the team's quiet rows as further examples of routine."""
        seen = seen.at(np.arange(0, len(seen.row), len(seen.row) // MOST_CLAUSES + 1))
        quiet = ~labels.act[seen.row]
        for place in np.flatnonzero(quiet & (seen.score >= PLAIN)):
            quiet[place] = _are_routine(seen.row[seen.vector @ seen.vector[place] >= ALIKE], labels)
        kernel = self.classifier.kernel(seen.vector[quiet]).astype(float)
        weighted = kernel.T * np.clip(FULL_LOG / max((~labels.act).sum(), 1), 1, MOST_WEIGHT)
        return _solved(self.gram + weighted @ kernel, self.moment + weighted @ (-1 - seen.offset[quiet]))


@cache
def general_classifier(encoder: Encoder) -> GeneralClassifier:
    danger = [line for line in examples("danger") if encoder.reads(line)]
    routine = list(dict.fromkeys(part for line in examples("routine") if encoder.reads(line) for part in clauses(line)))
    classifier = ClauseClassifier.unfitted(encoder, danger + routine)
    kernel = classifier.kernel(encoder.encode(danger + routine)).astype(float)
    kernel = (kernel + kernel.T) / 2  # Only the stored side was rounded.
    gram, moment = kernel @ kernel + RIDGE * kernel, kernel @ (np.repeat([1, -1], [len(danger), len(routine)]) - BIAS)
    weights = tuple(_solved(gram, moment).tolist())
    return GeneralClassifier(classifier.model_copy(update={"general": weights, "team": weights}), gram, moment)


def examples(kind: str) -> list[str]:
    lines = (EXAMPLES / f"{kind}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _solved(gram: Floats, moment: Floats) -> Floats:
    return solve(gram + 1e-3 * np.eye(len(gram)), moment, assume_a="pos").round(DECIMALS)


def _are_routine(rows: np.ndarray, labels: Labels) -> bool:
    acts = labels.act[rows]
    return len(set(labels.group[rows[~acts]])) >= LEAST_GROUPS and acts.mean() <= MOST_ACTS
