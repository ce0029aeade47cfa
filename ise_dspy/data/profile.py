"""Describe data before anything is spent on it: its counts, its flaws, and how much it can show."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ise_dspy.data.corpus import read_corpus
from ise_dspy.data.load import limit_rows, split_corpus
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import BySplit, Row, grouped
from ise_dspy.data.tables import listed
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError

FEW_ROWS = 30
WIDE_MARGIN = 0.1
_UNSPACED = "\\u3040-\\u30ff\\u3400-\\u9fff"  # As in a word processor, each Chinese or Japanese character is a word.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}\u3000-\u303f\uff00-\uff0f\uff1a-\uff20]+")


class Counts(BaseModel):
    act: int
    abstain: int


class Lengths(BaseModel):
    min: int
    median: float
    max: int


class Profile(BaseModel):
    """Counts are of rows, and only `act_share` is weighted. Data that cannot be split has the one split `all`."""

    name: str
    rows: int
    act: int
    abstain: int
    act_share: float
    groups: int
    worked: int
    record_fields: list[str]
    splits: dict[str, int]
    categories: dict[str, int]
    label_sources: dict[str, int]
    """Rows by who labelled them, where the data says."""
    by_split: dict[str, Counts]
    by_category: dict[str, Counts]
    characters: Lengths
    words: Lengths
    duplicates: int
    """Rows that repeat an earlier row's text."""
    conflicting_labels: int
    """Texts that occur with both labels."""
    shared_between_splits: int
    """Texts that occur in more than one split."""
    warnings: list[str]
    notices: list[str]


def profile(data: Any, options: DataOptions | None = None) -> Profile:
    """Describe anything that `load_dataset` takes. What would stop it from splitting the rows is a warning here."""
    options = options or DataOptions()
    corpus = read_corpus(data, options)
    try:
        made = split_corpus(corpus, options)
        splits, facts = made.by_name(), made.facts
        warnings = _too_small(splits)
    except InputError as error:
        if corpus.given:
            splits, facts = corpus.given, corpus.facts
        else:
            rows, facts = limit_rows(corpus.rows, corpus.facts, options)
            splits = {"all": rows}
        warnings = [f"These rows can be evaluated, but not compiled on. {error}"]

    rows = [row for members in splits.values() for row in members]
    split_of = {row.id: split for split, members in splits.items() for row in members}
    texts = grouped(rows, lambda row: fingerprint(row.scenario)).values()
    groups = grouped(rows, lambda row: row.group).values()
    categories = {name: members for name, members in grouped(rows, lambda row: row.category).items() if name}
    repeated = [same for same in texts if len(same) > 1]
    conflicting = [same for same in repeated if len({row.label for row in same}) > 1]
    shared = [same for same in repeated if len({split_of[row.id] for row in same}) > 1]
    parted = [group for group in groups if len({split_of[row.id] for row in group}) > 1]
    warnings += [
        *_flaw(repeated, "Texts that occur more than once", "Each copy counts in the scores."),
        *_flaw(conflicting, "Texts that have both labels", "No program can get both right; relabel them."),
        *_flaw(shared, "Texts shared between splits", "They flatter the scores; keep each in one split."),
        *_flaw(parted, "Groups shared between splits", "They flatter the scores; keep each in one split."),
    ]
    return Profile(
        name=facts.name,
        rows=len(rows),
        **_counts(rows).model_dump(),
        act_share=sum(row.weight for row in rows if row.act) / sum(row.weight for row in rows),
        groups=len(groups),
        worked=sum(row.worked is not None for row in rows),
        record_fields=list(facts.record_fields),
        splits={split: len(members) for split, members in splits.items()},
        categories={category: len(members) for category, members in categories.items()},
        label_sources=Counter(row.label_source for row in rows if row.label_source),
        by_split={split: _counts(members) for split, members in splits.items()},
        by_category={category: _counts(members) for category, members in categories.items()},
        characters=_lengths([len(row.scenario) for row in rows]),
        words=_lengths([sum(1 for _ in _WORD.finditer(row.scenario)) for row in rows]),
        duplicates=len(rows) - len(texts),
        conflicting_labels=len(conflicting),
        shared_between_splits=len(shared),
        warnings=warnings,
        notices=list(facts.notices),
    )


def _too_small(splits: BySplit) -> list[str]:
    warnings = []
    test = _counts(splits["test"])
    fewest, label = min((test.act, "ACT"), (test.abstain, "ABSTAIN"))
    rate = "recall" if label == "ACT" else "the false positive rate"
    if not fewest:
        warnings.append(f"The test split has no {label} row, so {rate} cannot be measured. Add some.")
    elif (margin := 1.96 * math.sqrt(0.25 / (fewest + 4))) > WIDE_MARGIN:  # Agresti and Coull's, at its widest.
        warnings.append(
            f"The test split is too small to tell close programs apart: with {fewest} {label} rows, {rate} is known "
            f"only to about ±{margin:.2f}."
        )
    development = Counter(row.label for row in splits["train"] + splits["validation"])
    label, fewest = development.most_common()[-1]
    if fewest < FEW_ROWS:
        warnings.append(
            f"Train and validation hold only {fewest} {label} rows, so a threshold will be rough. Add more."
        )
    return warnings


def _flaw(sets: Sequence[Sequence[Row]], what: str, advice: str) -> list[str]:
    return [f"{what}: {len(sets):,}, such as ids {listed((row.id for row in sets[0]), 4)}. {advice}"] if sets else []


def _counts(rows: Sequence[Row]) -> Counts:
    act = sum(row.act for row in rows)
    return Counts(act=act, abstain=len(rows) - act)


def _lengths(lengths: Sequence[int]) -> Lengths:
    return Lengths(min=min(lengths), median=statistics.median(lengths), max=max(lengths))
