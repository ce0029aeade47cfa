"""How likely each label is to be wrong, by the model's own odds and by a text classifier that did not see the row."""

from collections import Counter

from scipy.special import expit, logit

from ise_dspy.data.provenance import PERSON_WEIGHT
from ise_dspy.data.rows import LABELS, Row
from ise_dspy.fitting.screen import fit_screen
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable

FEWEST = 5  # Texts of each label, for a classifier.
MOST_FITTED = 20_000  # More would cost memory, and change little of the ranking.
SUREST = 0.99  # A model that says 1 is still wrong now and then.


def doubts(table: LabelTable, seed: int) -> dict[str, float]:
    """For each text, roughly the chance that its label is wrong, or that the classifier's would be. Greatest first.

    A text is missing where there is nothing to go by.
    """
    classified = _classified(table, seed)
    found = {}
    for text, copies in table.texts.items():
        entry = _foremost(copies)
        opinions = [p for p in (classified.get(text), entry.model_probability) if p is not None]
        if opinions:
            odds = sum(logit(min(max(p, 1 - SUREST), SUREST)) for p in opinions)
            found[text] = float(expit(-abs(odds) if entry.label is None else -odds if entry.label == "ACT" else odds))
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


def _classified(table: LabelTable, seed: int) -> dict[str, float]:
    """P(ACT) from the text alone. Copies are one row, or each would vouch for the others."""
    entries = {text: _foremost(copies) for text, copies in table.texts.items()}
    rows = [
        Row(
            text, entry.scenario, entry.label, group=entry.group or text, weight=PERSON_WEIGHT if entry.by_people else 1
        )
        for text, entry in sorted(entries.items(), key=lambda item: (not item[1].by_people, item[0]))
        if entry.label
    ][:MOST_FITTED]
    counts = Counter(row.label for row in rows)
    if min(counts[label] for label in LABELS) < FEWEST:
        return {}
    (fitted,) = fit_screen(rows, seed=seed)[0].tiers
    scores = dict(zip((row.id for row in rows), map(float, fitted.scores.out_of_fold), strict=True))
    others = (text for text in entries if text not in scores)
    return scores | {text: fitted.tier.score(entries[text].scenario).probability for text in others}


def _foremost(copies: list[Entry]) -> Entry:
    return max(copies, key=lambda entry: (entry.by_people, entry.label is not None))
