"""Divide rows among splits or folds, by label or by time, without ever parting a group."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError

SHARES = {"train": 0.60, "validation": 0.15, "test": 0.25}
UNEVEN = "The split is uneven"
SIZE_SLACK = 0.05  # Of all the rows.
BALANCE_SLACK = 0.2  # Of the rarer label's share.
ROUNDING = 3  # Rows.


def make_splits(given: BySplit, name: str, seed: int) -> BySplit:
    """All three splits. Those not `given` are carved from train, by time if rows have one; no other row moves."""
    if not given.get("train"):
        raise InputError(f"{name} has no training rows, only {' and '.join(given)}. Add a train split.")
    _require_both_labels(given["train"] + given.get("validation", []), name)
    shares = _shares(given)
    if len(shares) == 1:
        return {split: given[split] for split in SPLITS}
    by_time = given["train"][0].time is not None
    # A row that is tied to a given validation row must not become a test row.
    tied = {row.group for row in given.get("validation", [])}
    groups = [group for group in shuffled_groups(given["train"], seed) if group[0].group not in tied]
    homes = (_deal_by_time if by_time else deal_by_label)(groups, list(shares.values()))
    made: BySplit = {split: [] for split in shares}
    names = list(shares)
    for row in given["train"]:
        made[names[homes.get(row.group, 0)]].append(row)
    for split, rows in made.items():
        for label in set(LABELS) - {row.label for row in rows}:
            raise _too_few(name, label, split, given["train"], len(shares), by_time=by_time)
    return {split: (given | made)[split] for split in SPLITS}


def uneven(splits: BySplit, given: BySplit) -> list[str]:
    """Notices for the ways in which the splits that were made miss their sizes, or their balance of labels."""
    shares = _shares(given)
    by_time = splits["train"][0].time is not None
    sizes = {split: len(splits[split]) for split in shares}
    acts = {split: sum(row.act for row in splits[split]) for split in shares}
    total = sum(sizes.values())
    act_share = sum(acts.values()) / total
    rare_share = min(act_share, 1 - act_share)
    misses = []
    if any(abs(sizes[split] - share * total) > max(ROUNDING, SIZE_SLACK * total) for split, share in shares.items()):
        made = "/".join(f"{100 * size / total:.0f}" for size in sizes.values())
        aim = "/".join(f"{100 * share:.0f}" for share in shares.values())
        misses.append(f"its sizes are {made}, not {aim}")
    if any(
        abs(acts[split] - act_share * size) > max(ROUNDING, BALANCE_SLACK * rare_share * size)
        for split, size in sizes.items()
    ):
        misses.append("ACT is " + ", ".join(f"{acts[split] / size:.1%} of {split}" for split, size in sizes.items()))
    cause = "it follows time" if by_time else "groups and duplicates are kept whole"
    fix = "leave out --time-column" if by_time else "use finer groups, try another --split-seed"
    return [
        f"{UNEVEN}, since {cause}: {', and '.join(misses)}. Test figures may not describe the whole data. "
        f"To even it out, {fix} or give a 'split' column."
    ] * bool(misses)


def shared_ids(test: Sequence[Row], development: Sequence[Row]) -> tuple[str, ...]:
    """The test rows that share a group or a text with a development row."""
    groups, texts = {row.group for row in development}, {fingerprint(row.scenario) for row in development}
    return tuple(row.id for row in test if row.group in groups or fingerprint(row.scenario) in texts)


def join_duplicates(rows: Sequence[Row]) -> list[Row]:
    """Merge the groups of rows with the same text, so that whatever keeps groups whole keeps duplicates together."""
    parents = {row.group: row.group for row in rows}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = group = parents[parents[group]]
        return group

    first_group: dict[str, str] = {}
    for row in rows:
        parents[root(row.group)] = root(first_group.setdefault(fingerprint(row.scenario), row.group))
    return [row if root(row.group) == row.group else replace(row, group=root(row.group)) for row in rows]


def lot(row: Row, seed: int | str) -> bytes:
    """A row's place in a shuffle. Drawn from its text, it is the same in any file format, letter case or row order."""
    return hashlib.sha256(f"{seed}:{fingerprint(row.scenario)}".encode()).digest()


def _shares(given: BySplit) -> dict[str, float]:
    """Of the given training rows, what stays in train and what each missing split takes."""
    missing = {split: SHARES[split] for split in SPLITS if split not in given}
    return {"train": 1 - sum(missing.values())} | missing


def shuffled_groups(rows: Iterable[Row], seed: int) -> list[list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row)
    return sorted(groups.values(), key=lambda group: min(lot(row, seed) for row in group))


def deal_by_label(groups: Sequence[Sequence[Row]], shares: Sequence[float]) -> dict[str, int]:
    """Deal each group to the part that is furthest below its share of the group's labels.

    scikit-learn's StratifiedGroupKFold has equal shares only, and may leave a part without the rare label.
    """
    sizes = {group[0].group: [sum(row.label == label for row in group) for label in LABELS] for group in groups}
    totals = [max(1, sum(size[label] for size in sizes.values())) for label in (0, 1)]
    groups_left = [sum(size[label] > 0 for size in sizes.values()) for label in (0, 1)]
    held = [[0, 0] for _ in shares]
    homes = {}
    # Mixed and large groups go first, while small ones remain to even things out.
    for group, size in sorted(sizes.items(), key=lambda item: (not all(item[1]), -sum(item[1]).bit_length())):
        parts = list(range(len(shares)))
        costs = [0.0] * len(shares)
        for label in (0, 1):
            if size[label]:
                lacking = [part for part in parts if not held[part][label]]
                if len(lacking) >= groups_left[label]:
                    parts = lacking
                groups_left[label] -= 1
                for part in parts:
                    costs[part] += size[label] * (held[part][label] + size[label] / 2) / shares[part] / totals[label]
        homes[group] = home = min(parts, key=costs.__getitem__)
        held[home] = [held[home][label] + size[label] for label in (0, 1)]
    return homes


def _deal_by_time(groups: Sequence[Sequence[Row]], shares: Sequence[float]) -> dict[str, int]:
    """Oldest first. A group is as new as its newest row, so no training row is newer than the test period."""
    total = sum(map(len, groups))
    homes, dealt, part = {}, 0, 0
    for group in sorted(groups, key=lambda group: max(row.time or 0.0 for row in group)):
        if part + 1 < len(shares) and dealt and dealt + len(group) / 2 > total * sum(shares[: part + 1]):
            part += 1
        homes[group[0].group] = part
        dealt += len(group)
    return homes


def _require_both_labels(rows: Sequence[Row], name: str) -> None:
    if len({row.label for row in rows}) == 1:
        other = "ABSTAIN" if rows[0].act else "ACT"
        problem = f"{name} has only one class: all {len(rows):,} rows to learn from are {rows[0].label}"
        raise InputError(f"{problem}. Add {other} rows, or check --label-column and --act-label.")


def _too_few(name: str, label: str, split: str, rows: Sequence[Row], parts: int, *, by_time: bool) -> InputError:
    groups = [row.group for row in rows if row.label == label]
    if by_time and len(set(groups)) >= parts:
        return InputError(f"Split by time, {name} has no {label} row in {split}. Add rows, or leave out --time-column.")
    return InputError(
        f"{name} is too small to split: each of {parts} splits needs an {label} row, and there are {len(groups):,}, in "
        f"{len(set(groups)):,} groups (duplicates count as one). Add {label} rows, or use finer groups."
    )
