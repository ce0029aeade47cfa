"""What is known of a set of labels: how far the model agrees with people, and which labels to look at again."""

import math
from collections.abc import Mapping
from itertools import islice

from pydantic import BaseModel
from scipy.optimize import brentq

from ise_dspy.data.rows import Label, LabelSource
from ise_dspy.labelling.table import LabelTable

Z = 1.96
MOST_SUSPECTS = 200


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

    An answer has been thought about already, and a label that is out for a random answer must stay hidden.
    """
    found = (
        Suspect(id=entry.id, label=entry.label, label_source=entry.source, doubt=doubt, scenario=entry.scenario)
        for text, doubt in doubts.items()
        if doubt > 0.5 and len({entry.label for entry in table.texts[text]} - {None}) == 1
        for entry in [max(table.texts[text], key=lambda entry: (entry.asked is not None, entry.by_people))]
        if entry.label and entry.source and entry.asked != "random" and not (entry.asked and entry.by_people)
    )
    return list(islice(found, MOST_SUSPECTS))


def conflicts(table: LabelTable) -> list[Conflict]:
    return [
        Conflict(
            act=[entry.id for entry in copies if entry.label == "ACT"],
            abstain=[entry.id for entry in copies if entry.label == "ABSTAIN"],
            scenario=copies[0].scenario,
        )
        for copies in table.conflicts()
    ]
