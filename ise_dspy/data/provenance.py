"""What follows from where each label came from. Only a random sample may judge; every other label teaches."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from ise_dspy.data.facts import Facts
from ise_dspy.data.rows import LABELS, BySplit, Row
from ise_dspy.data.split import join_duplicates, make_splits
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError

PERSON_WEIGHT = 3  # In fitting, beside a model's label.


def overruled(rows: Sequence[Row]) -> list[Row]:
    """A model's label gives way to the one that people gave to the same text."""
    if not any(map(_by_model, rows)):
        return list(rows)
    theirs = defaultdict(list)
    for row in rows:
        if not _by_model(row):
            theirs[fingerprint(row.scenario)].append(row)
    agreed = {text: same[0] for text, same in theirs.items() if len({row.label for row in same}) == 1}
    return [
        replace(row, label=twin.label, label_source=twin.label_source)
        if _by_model(row) and (twin := agreed.get(fingerprint(row.scenario)))
        else row
        for row in rows
    ]


def weigh_by_chance(rows: Sequence[Row]) -> list[Row]:
    """Weigh each drawn row by one over its chance, scaled so that the rows of one source average 1."""
    inverses = defaultdict(list)
    for row in rows:
        if row.chance:
            inverses[row.label_source].append(1 / row.chance)
    means = {source: fmean(values) for source, values in inverses.items()}
    return [
        replace(row, weight=row.weight / row.chance / means[row.label_source]) if row.chance else row for row in rows
    ]


def around_sample(rows: Sequence[Row], facts: Facts, seed: int) -> tuple[BySplit, Facts]:
    """Splits whose test rows are all from the random sample. There are none if that is all the rows.

    The whole sample is the test if a model's labels, or many others, stand for the data in training. If not, the
    sample is divided, since a threshold that is fitted on doubtful rows alone is far out.
    """
    rows = join_duplicates(rows)
    drawn = [row for row in rows if row.chance]
    sample = [row for row in drawn if row.label_source != "feedback"] or drawn
    ids = {row.id for row in sample}
    others = [row for row in rows if row.id not in ids]
    if not others:
        return {}, facts
    splits: BySplit = {"train": [], "test": sample}
    if not _can_teach(others, len(sample) * (0.25 if any(map(_by_model, others)) else 3)):
        with suppress(InputError):  # Too few to divide.
            splits = make_splits({"train": sample}, "", seed)

    test = splits["test"]
    rated = test[0].label_source == "feedback"
    facts = replace(facts, sampled_test=not rated, rated_test=rated, model_taught=any_by_model(others))
    notices = [
        f"No test row is {label}, so the figures say little. Ask for more answers with `ise label --ask N`."
        for label in set(LABELS) - {row.label for row in test}
    ]
    texts, groups = {fingerprint(row.scenario) for row in test}, {row.group for row in test}
    teaching = [row for row in others if row.group not in groups]
    if not _can_teach(splits["train"] + teaching, len(others) / 4):
        teaching = [row for row in others if fingerprint(row.scenario) not in texts]
    if left_out := len(others) - len(teaching):
        notices.append(f"{left_out:,} rows share a group or a text with a test row, and were left out of training.")
    validating = {row.group for row in splits.get("validation", [])}
    for row in teaching:
        splits["validation" if row.group in validating else "train"].append(row)
    return splits, facts.with_notes(*notices)


def weigh_by_source(splits: BySplit) -> BySplit:
    """People's labels weigh more than a model's wherever a program is fitted, and never where it is scored."""
    if not any(map(_by_model, splits["train"] + splits["validation"])):
        return splits
    return splits | {
        split: [row if _by_model(row) else replace(row, weight=row.weight * PERSON_WEIGHT) for row in splits[split]]
        for split in ("train", "validation")
    }


def any_by_model(rows: Sequence[Row]) -> bool:
    return any(map(_by_model, rows))


def _by_model(row: Row) -> bool:
    return row.label_source == "model"


def _can_teach(rows: Sequence[Row], least: float) -> bool:
    """Whether there are `least` rows, with enough groups of each label for a train and a validation split."""
    return len(rows) >= least and all(len({row.group for row in rows if row.label == one}) >= 2 for one in LABELS)
