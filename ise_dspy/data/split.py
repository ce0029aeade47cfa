"""Divide rows among splits, by a hash or by time, without ever parting a group."""

import hashlib
import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, product
from operator import attrgetter

from ise_dspy.data.copies import join_copies
from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError

SHARES = {"train": 0.60, "validation": 0.15, "test": 0.25}
SIZE_TOLERANCE = 0.05  # As a share of all the rows.
BALANCE_TOLERANCE = 0.2  # As a share of the rarer label's rows.

Groups = Mapping[str, Sequence[Row]]


def make_splits(given: BySplit, name: str, seed: int) -> BySplit:
    """All three splits. Any that is not `given` is taken out of train, by time if the rows have times."""
    if not given.get("train"):
        raise InputError(f"{name} has no training rows, only {' and '.join(given)}. Add a train split.")
    development = given["train"] + given.get("validation", [])
    if len({row.label for row in development}) == 1:
        label, other = LABELS[::-1] if development[0].act else LABELS
        problem = f"{name} has only one class: all {len(development):,} rows to learn from are {label}"
        raise InputError(f"{problem}. Add {other} rows, or check --label-column and --act-label.")
    try:
        return _split_train(given, attrgetter("copy_key"), name, seed)
    except InputError:  # The rows may be a few templates that differ by their times. The facts then list the overlap.
        return _split_train(given, lambda row: fingerprint(row.scenario), name, seed)


def split_notices(splits: BySplit, given: BySplit) -> Iterator[str]:
    """Say where the splits that were made miss their sizes, their balance of labels or their order in time."""
    by_time = has_times(splits["train"])
    if by_time and "test" in given:
        yield "The test split was given, or follows from the labels' sources, and not from --time-column alone."
    elif by_time:
        newest = max(row.time or 0 for row in splits["train"])
        if older := sum((row.time or 0) < newest for row in splits["test"]):
            yield f"{older:,} test rows are older than some training rows, to keep groups and copies whole."
    if flaws := [*_imbalances(splits, _shares(given))]:
        cause = "it follows time" if by_time else "groups and copies are kept whole"
        fix = "leave out --time-column" if by_time else "use finer groups, try another --split-seed"
        yield (
            f"The split is uneven, since {cause}: {', and '.join(flaws)}. Test figures may not describe the "
            f"whole data. To even it out, {fix} or give a 'split' column."
        )


def has_times(rows: Sequence[Row]) -> bool:
    return all(row.time is not None for row in rows)


def shuffle_key(row: Row, seed: int | str) -> bytes:
    """Sort by this to shuffle rows. It hashes the text, so no file format, letter case or row order changes it."""
    return hashlib.sha256(f"{seed}:{fingerprint(row.scenario)}".encode()).digest()


def uniform_hash(text: str) -> float:
    """Hash a text to a number that is uniform above 0 and up to 1."""
    return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) + 1) / 2**48


def _shares(given: BySplit) -> dict[str, float]:
    """The share of the given training rows that stays in train, and the share that each missing split takes."""
    missing = {split: SHARES[split] for split in SPLITS if split not in given}
    return {"train": 1 - sum(missing.values())} | missing


def _split_train(given: BySplit, key: Callable[[Row], str], name: str, seed: int) -> BySplit:
    # Copies among the test rows are joined separately, so that test rows have no effect on the other splits.
    development, size = join_copies(given["train"] + given.get("validation", []), key), len(given["train"])
    train, shares = development[:size], _shares(given)
    splits = {"train": train, "validation": development[size:], "test": join_copies(given.get("test", []), key)}
    if len(shares) == 1:
        return splits
    tied = {row.group for row in splits["validation"]}  # These must not become test rows.
    groups = defaultdict(list)
    for row, as_read in zip(train, given["train"], strict=True):
        if row.group not in tied:
            groups[row.group].append(as_read)
    split_of = _by_time(groups, shares, seed) if has_times(train) else _by_hash(groups, shares, key, seed)
    for split in shares:
        splits[split] = [row for row in train if split_of.get(row.group, "train") == split]
        for label in sorted(set(LABELS) - {row.label for row in splits[split]}):
            raise _too_few(name, label, split, train, len(shares))
    return splits


def _by_hash(groups: Groups, shares: Mapping[str, float], key: Callable[[Row], str], seed: int) -> dict[str, str]:
    """A group's split follows from its name, or else its text, so it stays the same as other rows are added."""
    total, names, edges = sum(map(len, groups.values())), list(shares), list(accumulate(shares.values()))[:-1]

    def place(rows: Sequence[Row]) -> float:
        name = min([row.group for row in rows if row.group != row.id] or map(key, rows))
        return 0 if 2 * len(rows) > total else uniform_hash(f"split {seed}:{name}")  # Most of the rows must train.

    places = {group: place(rows) for group, rows in groups.items()}
    split_of = {group: names[bisect(edges, places[group])] for group in sorted(places, key=places.__getitem__)}
    _top_up(split_of, groups, shares)
    return split_of


def _top_up(split_of: dict[str, str], groups: Groups, shares: Mapping[str, float]) -> None:
    """In small data, chance can leave a split with less than half its share of a label. Move just enough groups."""
    labels = {group: {row.label for row in rows} for group, rows in groups.items()}
    counts = Counter((split_of[group], label) for group in split_of for label in labels[group])
    for label, split in product(LABELS, shares):
        total = sum(counts[one, label] for one in shares)
        least = {one: max(1, int(share * total / 2)) for one, share in shares.items()}
        for group in sorted((group for group in split_of if label in labels[group]), key=lambda one: len(groups[one])):
            if counts[split, label] >= least[split]:
                break
            current = split_of[group]
            if counts[current, label] > least[current] and all(counts[current, one] > 1 for one in labels[group]):
                split_of[group] = split
                counts.subtract((current, one) for one in labels[group])
                counts.update((split, one) for one in labels[group])


def _by_time(groups: Groups, shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Oldest first. A group is as new as its newest row, so no training row is newer than the test period."""
    total, names, edges = sum(map(len, groups.values())), list(shares), list(accumulate(shares.values()))
    split_of, assigned, part = {}, 0, 0
    for group in sorted(groups, key=lambda one: max((row.time, shuffle_key(row, seed)) for row in groups[one])):
        if part + 1 < len(names) and assigned and assigned + len(groups[group]) / 2 > total * edges[part]:
            part += 1
        split_of[group] = names[part]
        assigned += len(groups[group])
    return split_of


def _too_few(name: str, label: str, split: str, rows: Sequence[Row], parts: int) -> InputError:
    groups = [row.group for row in rows if row.label == label]
    if has_times(rows) and len(set(groups)) >= parts:
        return InputError(f"Split by time, {name} has no {label} row in {split}. Add rows, or leave out --time-column.")
    return InputError(
        f"{name} is too small to split: each of {parts} splits needs an {label} row, and there are {len(groups):,}, in "
        f"{len(set(groups)):,} groups (duplicates count as one). Add {label} rows, or use finer groups."
    )


def _imbalances(splits: BySplit, shares: dict[str, float]) -> Iterator[str]:
    sizes = {split: len(splits[split]) for split in shares}
    acts = {split: sum(row.act for row in splits[split]) for split in shares}
    total = sum(sizes.values())
    if any(_is_far(sizes[split], total, share, SIZE_TOLERANCE) for split, share in shares.items()):
        made = "/".join(f"{100 * size / total:.0f}" for size in sizes.values())
        yield f"its sizes are {made}, not {'/'.join(f'{100 * share:.0f}' for share in shares.values())}"
    share = sum(acts.values()) / total
    if any(_is_far(acts[split], sizes[split], share, BALANCE_TOLERANCE * min(share, 1 - share)) for split in shares):
        yield "ACT is " + ", ".join(f"{acts[split] / size:.1%} of {split}" for split, size in sizes.items())


def _is_far(count: int, total: int, share: float, tolerance: float) -> bool:
    """Whether a count misses its share by more than the tolerance, and by more than three standard deviations."""
    return abs(count - share * total) > max(tolerance * total, 3 * math.sqrt(total * share * (1 - share)))
