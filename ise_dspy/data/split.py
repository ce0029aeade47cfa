"""Divide rows among splits, by a hash or by time, without ever parting a group."""

import hashlib
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, product
from operator import attrgetter

from ise_dspy.data.copies import join_copies
from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError

SHARES = {"train": 0.60, "validation": 0.15, "test": 0.25}

Groups = Mapping[str, Sequence[Row]]


def make_splits(given: BySplit, name: str, seed: int) -> BySplit:
    """All three splits. Those not `given` are carved from train, by time if rows have one; no other row moves."""
    if not given.get("train"):
        raise InputError(f"{name} has no training rows, only {' and '.join(given)}. Add a train split.")
    development = given["train"] + given.get("validation", [])
    if len({row.label for row in development}) == 1:
        label, other = LABELS[::-1] if development[0].act else LABELS
        problem = f"{name} has only one class: all {len(development):,} rows to learn from are {label}"
        raise InputError(f"{problem}. Add {other} rows, or check --label-column and --act-label.")
    try:
        return _carve(given, attrgetter("copy_key"), name, seed)
    except InputError:  # The rows may be a few templates that differ by their times. The facts then list the overlap.
        return _carve(given, lambda row: fingerprint(row.scenario), name, seed)


def shares_to_carve(given: BySplit) -> dict[str, float]:
    """Of the given training rows, what stays in train and what each missing split takes."""
    missing = {split: SHARES[split] for split in SPLITS if split not in given}
    return {"train": 1 - sum(missing.values())} | missing


def has_times(rows: Sequence[Row]) -> bool:
    return all(row.time is not None for row in rows)


def lot(row: Row, seed: int | str) -> bytes:
    """A row's place in a shuffle. Drawn from its text, it is the same in any file format, letter case or row order."""
    return hashlib.sha256(f"{seed}:{fingerprint(row.scenario)}".encode()).digest()


def uniform(text: str) -> float:
    """A number above 0 and up to 1 that depends on the text alone, and is evenly spread over texts."""
    return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) + 1) / 2**48


def _carve(given: BySplit, key: Callable[[Row], str], name: str, seed: int) -> BySplit:
    # Test rows are joined apart, so that they shape no other split.
    development, size = join_copies(given["train"] + given.get("validation", []), key), len(given["train"])
    train, shares = development[:size], shares_to_carve(given)
    splits = {"train": train, "validation": development[size:], "test": join_copies(given.get("test", []), key)}
    if len(shares) == 1:
        return splits
    tied = {row.group for row in splits["validation"]}  # These must not become test rows.
    groups = defaultdict(list)
    for row, as_read in zip(train, given["train"], strict=True):
        if row.group not in tied:
            groups[row.group].append(as_read)
    homes = _by_time(groups, shares, seed) if has_times(train) else _by_hash(groups, shares, key, seed)
    for split in shares:
        splits[split] = [row for row in train if homes.get(row.group, "train") == split]
        for label in sorted(set(LABELS) - {row.label for row in splits[split]}):
            raise _too_few(name, label, split, train, len(shares))
    return splits


def _by_hash(groups: Groups, shares: Mapping[str, float], key: Callable[[Row], str], seed: int) -> dict[str, str]:
    """A group's split follows from its name, or else its text, so it stays the same as other rows are added."""
    total, names, edges = sum(map(len, groups.values())), list(shares), list(accumulate(shares.values()))[:-1]

    def place(rows: Sequence[Row]) -> float:
        name = min([row.group for row in rows if row.group != row.id] or map(key, rows))
        return 0 if 2 * len(rows) > total else uniform(f"split {seed}:{name}")  # Most of the rows must train.

    places = {group: place(rows) for group, rows in groups.items()}
    homes = {group: names[bisect(edges, places[group])] for group in sorted(places, key=places.__getitem__)}
    _top_up(homes, groups, shares)
    return homes


def _top_up(homes: dict[str, str], groups: Groups, shares: Mapping[str, float]) -> None:
    """In small data, chance can leave a split with less than half its share of a label. Move just enough groups."""
    labels = {group: {row.label for row in rows} for group, rows in groups.items()}
    counts = Counter((homes[group], label) for group in homes for label in labels[group])
    for label, split in product(LABELS, shares):
        total = sum(counts[one, label] for one in shares)
        least = {one: max(1, int(share * total / 2)) for one, share in shares.items()}
        for group in sorted((group for group in homes if label in labels[group]), key=lambda one: len(groups[one])):
            if counts[split, label] >= least[split]:
                break
            home = homes[group]
            if counts[home, label] > least[home] and all(counts[home, one] > 1 for one in labels[group]):
                homes[group] = split
                counts.subtract((home, one) for one in labels[group])
                counts.update((split, one) for one in labels[group])


def _by_time(groups: Groups, shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Oldest first. A group is as new as its newest row, so no training row is newer than the test period."""
    total, names, edges = sum(map(len, groups.values())), list(shares), list(accumulate(shares.values()))
    homes, dealt, part = {}, 0, 0
    for group in sorted(groups, key=lambda one: max((row.time, lot(row, seed)) for row in groups[one])):
        if part + 1 < len(names) and dealt and dealt + len(groups[group]) / 2 > total * edges[part]:
            part += 1
        homes[group] = names[part]
        dealt += len(groups[group])
    return homes


def _too_few(name: str, label: str, split: str, rows: Sequence[Row], parts: int) -> InputError:
    groups = [row.group for row in rows if row.label == label]
    if has_times(rows) and len(set(groups)) >= parts:
        return InputError(f"Split by time, {name} has no {label} row in {split}. Add rows, or leave out --time-column.")
    return InputError(
        f"{name} is too small to split: each of {parts} splits needs an {label} row, and there are {len(groups):,}, in "
        f"{len(set(groups)):,} groups (duplicates count as one). Add {label} rows, or use finer groups."
    )
