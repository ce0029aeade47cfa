"""Fit the check for danger: on the bundled examples, and then on what a team's labels show to be routine."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from ise_dspy.deliberators.tiers.clauses import clauses
from ise_dspy.deliberators.tiers.danger import Danger
from ise_dspy.deliberators.tiers.danger_meaning import BIAS, DOUBTFUL, URGENT, ClauseClassifier
from ise_dspy.deliberators.tiers.danger_words import mentions
from ise_dspy.deliberators.tiers.encoder import Encoder
from ise_dspy.stats.rates import Flags, Floats

EXAMPLES = Path(__file__).with_name("examples")
RIDGE = 0.3
FOLDS = 5
PLAIN = 0.3  # A clause that scores this much is plainly danger, and one quiet label does not make it routine.
LEAST_GROUPS = 3  # It takes this many, with at most...
MOST_ACTS = 0.2  # ...this share of ACT among them.
ALIKE = 0.6  # The cosine from which two clauses tell of the same kind of event.
MOST_CLAUSES = 4000
DECIMALS = 4


class Alarms(NamedTuple):
    """For each row, whether it may be danger, and whether it would be told with no model."""

    doubtful: Flags
    urgent: Flags

    @staticmethod
    def of(danger: Danger, texts: Iterable[str]) -> "Alarms":
        found = [danger.check(text) for text in texts]
        return Alarms(np.array([bool(one) for one in found]), np.array([bool(one and one.urgent) for one in found]))


def fit_words(texts: Sequence[str], acts: Flags, groups: Floats) -> tuple[Danger, Alarms]:
    """The check in words alone, and its alarms out of fold."""
    contexts = [{found.context for found in mentions("urgent", text)} for text in texts]

    def routine(rows: Iterable[int]) -> set[str]:
        places = defaultdict(list)
        for row in rows:
            for context in contexts[row]:
                places[context].append(row)
        return {context for context, found in places.items() if _is_routine(acts[found], groups[found])}

    folds = groups.astype(int) % FOLDS
    known = [routine(np.flatnonzero(folds != fold)) for fold in range(FOLDS)]
    urgent = [bool(found - known[fold]) for found, fold in zip(contexts, folds, strict=True)]
    doubtful = [bool(found or mentions("doubtful", text)) for found, text in zip(contexts, texts, strict=True)]
    return Danger(routine=tuple(sorted(routine(range(len(texts)))))), Alarms(np.array(doubtful), np.array(urgent))


class Suspects(NamedTuple):
    """The clauses of some rows that may be danger: each one's row, vector, offset and general score."""

    row: np.ndarray
    vector: np.ndarray
    offset: Floats
    score: Floats

    @staticmethod
    def among(texts: Sequence[str], first_row: int, encoder: Encoder) -> "Suspects":
        classifier = _general(encoder).classifier
        rows, parts = zip(
            *((row, part) for row, text in enumerate(texts) for part in clauses(text) or [text]), strict=True
        )
        vectors, offsets = encoder.encode(parts), np.array([classifier.offset(part) for part in parts])
        scores = classifier.kernel(vectors) @ classifier.general + offsets
        return Suspects(np.array(rows) + first_row, vectors, offsets, scores).at(scores >= DOUBTFUL)

    def at(self, places: np.ndarray) -> "Suspects":
        return Suspects(*(column[places] for column in self))


def fit_classifier(encoder: Encoder, found: Suspects, acts: Flags, groups: Floats) -> tuple[ClauseClassifier, Alarms]:
    """The classifier with a team's weights, and its alarms out of fold."""
    general, folds = _general(encoder), groups.astype(int)[found.row] % FOLDS

    def weights(seen: Suspects) -> Floats:
        seen = seen.at(np.arange(0, len(seen.row), len(seen.row) // MOST_CLAUSES + 1))
        quiet = ~acts[seen.row]
        for place in np.flatnonzero(quiet & (seen.score >= PLAIN)):
            alike = seen.row[seen.vector @ seen.vector[place] >= ALIKE]
            quiet[place] = _is_routine(acts[alike], groups[alike])
        kernel = general.classifier.kernel(seen.vector[quiet]).astype(float)
        return _solved(general.gram + kernel.T @ kernel, general.moment + kernel.T @ (-1 - seen.offset[quiet]))

    doubtful, urgent = np.zeros((2, len(acts)), bool)
    doubtful[found.row] = True
    for fold in np.unique(folds):
        held_out = found.at(folds == fold)
        scores = general.classifier.kernel(held_out.vector) @ weights(found.at(folds != fold)) + held_out.offset
        urgent[held_out.row[scores >= URGENT]] = True
    return general.classifier.model_copy(update={"team": tuple(weights(found).tolist())}), Alarms(doubtful, urgent)


class _General(NamedTuple):
    """The classifier of the bundled examples, and the normal equations to which a team's clauses are added."""

    classifier: ClauseClassifier
    gram: Floats
    moment: Floats


@cache
def _general(encoder: Encoder) -> _General:
    danger = [line for line in examples("danger") if encoder.reads(line)]
    routine = list(dict.fromkeys(part for line in examples("routine") if encoder.reads(line) for part in clauses(line)))
    classifier = ClauseClassifier.unfitted(encoder, danger + routine)
    kernel = classifier.kernel(encoder.encode(danger + routine)).astype(float)
    kernel = (kernel + kernel.T) / 2  # Only the stored side was rounded.
    gram, moment = kernel @ kernel + RIDGE * kernel, kernel @ (np.repeat([1, -1], [len(danger), len(routine)]) - BIAS)
    weights = tuple(_solved(gram, moment).tolist())
    return _General(classifier.model_copy(update={"general": weights, "team": weights}), gram, moment)


def examples(kind: str) -> list[str]:
    lines = (EXAMPLES / f"{kind}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _solved(gram: Floats, moment: Floats) -> Floats:
    return solve(gram + 1e-3 * np.eye(len(gram)), moment, assume_a="pos").round(DECIMALS)


def _is_routine(acts: Flags, groups: Floats) -> bool:
    return len(set(groups[~acts])) >= LEAST_GROUPS and acts.mean() <= MOST_ACTS
