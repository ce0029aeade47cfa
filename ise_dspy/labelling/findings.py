"""What is known of a set of labels: how far the model agrees with people, and which labels to look at again."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from pydantic import BaseModel
from scipy.optimize import brentq
from scipy.special import expit, logit

from ise_dspy.data.provenance import PERSON_WEIGHT
from ise_dspy.data.rows import LABELS, Label, LabelSource, Row
from ise_dspy.fitting.screen import fit_screen
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable

Z = 1.96
MAX_SUSPECTS = 200
MIN_FITTED = 5  # A classifier needs this many texts of each label.
MAX_FITTED = 20_000  # More would cost memory, and change little of the ranking.
MAX_PROBABILITY = 0.99  # A model that says 1 is still wrong now and then.


class Agreement(BaseModel):
    """The share of all rows on which the model gives people's label, as estimated from `rows` random answers."""

    rate: float
    interval: tuple[float, float]
    rows: int
    answers_to_halve: int
    """About how many more random answers would halve the 95% interval."""


class Suspect(BaseModel):
    id: str
    label: Label
    label_source: LabelSource
    doubt: float
    scenario: str


class Conflict(BaseModel):
    """The ids of one text's copies, by their label."""

    act: list[str]
    abstain: list[str]
    scenario: str


def doubts(table: LabelTable, seed: int) -> dict[str, float]:
    """For each text's key, roughly the chance that its label is wrong, greatest first.

    It sums the log odds of the model and of a text classifier that did not see the row. A text that neither scores is
    left out. For a text with no label, it is the chance that the likelier label is wrong.
    """
    # Copies count as one row, or each would leak its label to the others.
    entries = {key: max(same, key=lambda one: (one.by_people, bool(one.label))) for key, same in table.copies.items()}
    classified, found = _classifier_scores(entries, seed), {}
    for key, entry in entries.items():
        if opinions := [p for p in (classified.get(key), entry.model_probability) if p is not None]:
            odds = sum(logit(min(max(p, 1 - MAX_PROBABILITY), MAX_PROBABILITY)) for p in opinions)
            found[key] = float(expit(-abs(odds) if entry.label is None else -odds if entry.label == "ACT" else odds))
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


def _classifier_scores(entries: Mapping[str, Entry], seed: int) -> dict[str, float]:
    """P(ACT) from the text alone, which is out of fold for the rows that the classifier was fitted on."""
    rows = [
        Row(key, entry.scenario, entry.label, group=entry.group or key, weight=PERSON_WEIGHT if entry.by_people else 1)
        for key, entry in sorted(entries.items(), key=lambda item: (not item[1].by_people, item[0]))
        if entry.label
    ][:MAX_FITTED]
    counts = Counter(row.label for row in rows)
    if min(counts[label] for label in LABELS) < MIN_FITTED:
        return {}
    (fitted,) = fit_screen(rows, seed=seed)[0].tiers
    scores = dict(zip((row.id for row in rows), map(float, fitted.scores.out_of_fold), strict=True))
    return scores | {key: fitted.tier.score(entries[key].scenario).probability for key in entries.keys() - scores}


def agreement(table: LabelTable) -> Agreement | None:
    """Wilson's interval, on the effective sample size of the weighted answers."""
    drawn = [(one, 1 / one.chance) for one in table.entries if one.answered and one.chance and one.model_label]
    weights = [weight for _, weight in drawn]
    agreed = sum(weight for entry, weight in drawn if entry.label == entry.model_label)
    if not weights:
        return None
    rate, effective = min(agreed / sum(weights), 1), sum(weights) ** 2 / sum(weight**2 for weight in weights)

    def margin(rows: float) -> float:
        return Z * math.sqrt(rate * (1 - rate) * rows + Z**2 / 4) / (rows + Z**2)

    centre = (rate * effective + Z**2 / 2) / (effective + Z**2)
    needed = brentq(lambda rows: margin(rows) - margin(effective) / 2, effective, 100 * effective)
    return Agreement(
        rate=rate,
        interval=(max(centre - margin(effective), 0), min(centre + margin(effective), 1)),
        rows=len(weights),
        answers_to_halve=math.ceil(len(weights) * (needed / effective - 1)),
    )


def suspects(table: LabelTable, doubts: Mapping[str, float]) -> list[Suspect]:
    """Labels that are more likely wrong than right, worst first.

    A person's answer is left out, since it has been checked. So is a row of the random sample, whose label must stay
    hidden until it is answered.
    """
    found = (
        Suspect(id=entry.id, label=entry.label, label_source=entry.source, doubt=doubt, scenario=entry.scenario)
        for key, doubt in doubts.items()
        if doubt > 0.5 and len({entry.label for entry in table.copies[key]} - {None}) == 1
        for entry in [max(table.copies[key], key=lambda entry: (entry.asked is not None, entry.by_people))]
        if entry.label and entry.source and entry.asked != "random" and not (entry.asked and entry.by_people)
    )
    return list(islice(found, MAX_SUSPECTS))


def conflicts(table: LabelTable) -> list[Conflict]:
    return [
        Conflict(
            act=[entry.id for entry in copies if entry.label == "ACT"],
            abstain=[entry.id for entry in copies if entry.label == "ABSTAIN"],
            scenario=copies[0].scenario,
        )
        for copies in table.conflicts()
    ]
