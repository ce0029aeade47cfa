"""Use each label according to its source: the most trusted labels are the test, and the others are for training."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from ise_dspy.data.copies import related_to
from ise_dspy.data.facts import Facts
from ise_dspy.data.rows import LABELS, BySplit, Row, grouped
from ise_dspy.data.split import make_splits
from ise_dspy.errors import InputError

PERSON_WEIGHT = 3  # In fitting, where a model's label weighs 1.


def any_by_model(rows: Sequence[Row]) -> bool:
    return any(row.label_source == "model" for row in rows)


def weigh_by_chance(rows: Sequence[Row]) -> list[Row]:
    """Inverse probability weighting, scaled so that the sampled rows of each source average 1."""
    sampled = grouped((row for row in rows if row.chance), lambda row: row.label_source)
    means = {source: fmean(1 / row.chance for row in members if row.chance) for source, members in sampled.items()}
    return [
        replace(row, weight=row.weight / row.chance / means[row.label_source]) if row.chance else row for row in rows
    ]


def weigh_by_source(splits: BySplit) -> BySplit:
    """In fitting, people's labels weigh more than a model's, and all the feedback no more than the labels it joins."""
    development = splits["train"] + splits["validation"]
    scales = {"model": 1.0} | dict.fromkeys(["person", "feedback"], PERSON_WEIGHT if any_by_model(development) else 1.0)
    feedback = sum(row.weight for row in development if row.label_source == "feedback")
    labels = sum(row.weight * scales[row.label_source or "person"] for row in _without_feedback(development))
    if feedback and labels and _without_feedback(splits["test"]):
        scales["feedback"] = min(scales["feedback"], labels / feedback)
    return splits | {
        split: [replace(row, weight=row.weight * scales[row.label_source or "person"]) for row in splits[split]]
        for split in ("train", "validation")
    }


def choose_test(rows: Sequence[Row], given: BySplit, facts: Facts, seed: int) -> tuple[BySplit, Facts]:
    """The splits that follow from the labels' sources and the `given` splits. Empty if any row may go anywhere."""
    splits = _trusted_splits(rows, given, seed)
    test = splits.get("test", rows)  # Where it is still to be made, any row may be in it.
    if splits and _without_feedback(test):
        facts = replace(facts, unexplored=False, only_acts=False)
    if test and all(row.chance for row in test):
        by_people = bool(_without_feedback(test))
        facts = replace(facts, sampled_test=by_people, rated_test=not by_people)
        for label in sorted(set(LABELS) - {row.label for row in test}):
            fix = "Ask for more answers with `ise label --ask N`."
            facts = facts.with_notes(f"No test row is {label}, so the figures say little. {fix}")

    placed = {row.id for members in splits.values() for row in members}
    others = [row for row in rows if row.id not in placed]
    if not (splits and others):
        return splits, facts
    if (rated := len(others) - len(_without_feedback(others))) and not facts.rated_test:
        facts = facts.with_notes(f"{rated:,} rated decisions only teach. The test rows are from the other labels.")
    training = _apart_from(splits.get("test", []), others, needed=not splits.get("train"))
    if left_out := len(others) - len(training):
        facts = facts.with_notes(f"{left_out:,} rows share a group or a text with a test row, and do not teach.")
    validating = related_to(splits.get("validation", []))
    splits = {"train": [], **{split: list(members) for split, members in splits.items()}}
    for row in training:
        splits["validation" if validating(row) else "train"].append(row)
    return splits, facts


def _trusted_splits(rows: Sequence[Row], given: BySplit, seed: int) -> BySplit:
    """In order of preference: a given test split, people's random sample, their other labels, explored feedback."""
    if "test" in given and not any_by_model(given["test"]):
        return given
    labels = _without_feedback(rows)
    if sample := [row for row in labels if row.chance]:
        return {} if len(sample) == len(rows) else _test_on_sample(sample, labels, seed)
    of_labels = _split(given or {"train": labels}, seed) if len(labels) < len(rows) else {}
    if (sample := [row for row in rows if row.chance]) and (not of_labels or any_by_model(labels)):
        return {} if len(sample) == len(rows) else _test_on_sample(sample, rows, seed)
    return of_labels or given


def _test_on_sample(sample: list[Row], rows: Sequence[Row], seed: int) -> BySplit:
    """The whole random sample is the test if there are a model's labels, or many others, to train on.

    If not, the sample is split too, since a threshold that is fitted on doubtful rows alone is badly biased.
    """
    others = [row for row in rows if not row.chance]
    enough = _can_train_on(others, len(sample) * (0.25 if any_by_model(others) else 3))
    return {"test": sample} if enough else _split({"train": sample}, seed) or {"test": sample}


def _split(given: BySplit, seed: int) -> BySplit:
    """Like `make_splits`, but rows keep the groups that they were read with, and too few rows give no splits."""
    as_read = {row.id: row for rows in given.values() for row in rows}
    with suppress(InputError):
        return {split: [as_read[row.id] for row in rows] for split, rows in make_splits(given, "", seed).items()}
    return {}


def _apart_from(test: Sequence[Row], rows: list[Row], *, needed: bool) -> list[Row]:
    """The rows unrelated to the test. If they are `needed` and too few, allow shared groups, and then shared texts."""
    related, texts = related_to(test), {row.copy_key for row in test}
    for kept in ([row for row in rows if not related(row)], [row for row in rows if row.copy_key not in texts]):
        if not needed or _can_train_on(kept, len(rows) / 4):
            return kept
    return rows


def _without_feedback(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.label_source != "feedback"]


def _can_train_on(rows: Sequence[Row], least: float) -> bool:
    """Whether there are `least` rows, with enough groups of each label for a train and a validation split."""
    return len(rows) >= least and all(len({row.group for row in rows if row.label == one}) >= 2 for one in LABELS)
