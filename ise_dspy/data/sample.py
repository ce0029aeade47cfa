"""`--limit`: fewer rows, with plenty of the rare label, weighted so that they still stand for all the rows."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.data.split import SHARES, lot
from ise_dspy.errors import InputError

RARE_SHARE = 0.4
WORKED_PER_LABEL = 4


def sample_splits(splits: BySplit, limit: int, seed: int) -> BySplit:
    """`limit` rows in all. Each split is sampled alone, so no row changes sides and no label sways another split."""
    least = len(LABELS) * len(SPLITS)
    if limit < least:
        raise InputError(f"--limit {limit} cannot give every split both labels. Use at least {least}.")
    sizes = _allot(limit, [SHARES[name] for name in SPLITS], [len(splits[name]) for name in SPLITS], len(LABELS))
    return {
        name: sample_rows(splits[name], size, seed, keep_worked=name == "train")
        for name, size in zip(SPLITS, sizes, strict=True)
    }


def sample_rows(rows: Sequence[Row], size: int, seed: int, *, keep_worked: bool = False) -> list[Row]:
    """`size` rows in their first order. Their weights average 1, and give each label the share that it had."""
    if size >= len(rows):
        return list(rows)
    classes = [[row for row in rows if row.label == label] for label in LABELS]
    act_share = min(max(len(classes[1]) / len(rows), RARE_SHARE), 1 - RARE_SHARE)
    counts = _allot(size, [1 - act_share, act_share], [len(members) for members in classes], 1)
    total = sum(row.weight for row in rows)
    weights: dict[str, float] = {}
    for members, count in zip(classes, counts, strict=True):
        drawn = _draw(members, count, seed, WORKED_PER_LABEL if keep_worked else 0)
        if drawn:
            scale = size * sum(row.weight for row in members) / total / sum(row.weight for row in drawn)
            weights |= {row.id: row.weight * scale for row in drawn}
    return [replace(row, weight=weights[row.id]) for row in rows if row.id in weights]


def rejoined(sampled: Sequence[Row], spare: Sequence[Row]) -> list[Row]:
    """A sample and then the rows that it left, on one scale of weights that gives each label its true share.

    As they are, the sample has most of the rare label and weighs it down, and the rest lack it.
    """
    if not spare:
        return list(sampled)
    rows, total = [*sampled, *spare], sum(row.weight for row in sampled)
    weights: dict[str, float] = {}
    for label in LABELS:
        parts = [[row for row in part if row.label == label] for part in (sampled, spare)]
        share = sum(row.weight for row in parts[0]) / total
        for part in filter(None, parts if share else ()):
            scale = share * len(rows) / sum(map(len, parts)) / fmean(row.weight for row in part)
            weights |= {row.id: row.weight * scale for row in part}
    return [replace(row, weight=weights.get(row.id, row.weight)) for row in rows]


def _draw(rows: Sequence[Row], count: int, seed: int, worked: int) -> list[Row]:
    # Copies of one text draw separate lots, or they would all come or all stay away.
    copies: dict[bytes, int] = {}

    def place(row: Row) -> bytes:
        text = lot(row, seed)
        copies[text] = copies.get(text, 0) + 1
        return lot(row, f"sample {seed} {copies[text]}")

    shuffled = sorted(rows, key=place)
    kept = {row.id for row in [row for row in shuffled if row.worked][:worked]}
    return sorted(shuffled, key=lambda row: row.id not in kept)[:count]


def _allot(total: int, shares: Sequence[float], available: Sequence[int], least: int) -> list[int]:
    """Whole numbers near `shares` of `total`, each at least `least` and at most what is `available`."""
    counts = [0] * len(shares)
    for _ in range(min(total, sum(available))):
        open_parts = (part for part, count in enumerate(counts) if count < available[part])
        counts[min(open_parts, key=lambda part: (counts[part] >= least, (counts[part] + 0.5) / shares[part]))] += 1
    return counts
