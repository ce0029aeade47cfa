"""Sample rows for `--limit`. The rare label is oversampled, and weights restore its true share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ise_dspy.data.rows import LABELS, SPLITS, BySplit, Row
from ise_dspy.data.split import SHARES, shuffle_key
from ise_dspy.errors import InputError

RARE_SHARE = 0.4
WORKED_PER_LABEL = 4


def sample_splits(splits: BySplit, limit: int, seed: int) -> BySplit:
    """`limit` rows in all. Each split is sampled alone, so no row changes sides and no label affects another split."""
    least = len(LABELS) * len(SPLITS)
    if limit < least:
        raise InputError(f"--limit {limit} cannot give every split both labels. Use at least {least}.")
    sizes = _apportion(limit, [SHARES[name] for name in SPLITS], [len(splits[name]) for name in SPLITS], len(LABELS))
    return {
        name: sample_rows(splits[name], size, seed, keep_worked=name == "train")
        for name, size in zip(SPLITS, sizes, strict=True)
    }


def sample_rows(rows: Sequence[Row], size: int, seed: int, *, keep_worked: bool = False) -> list[Row]:
    """`size` rows in their original order. Their weights average 1, and give each label the share that it had."""
    if size >= len(rows):
        return list(rows)
    classes = [[row for row in rows if row.label == label] for label in LABELS]
    act_share = min(max(len(classes[1]) / len(rows), RARE_SHARE), 1 - RARE_SHARE)
    counts = _apportion(size, [1 - act_share, act_share], [len(members) for members in classes], 1)
    total = sum(row.weight for row in rows)
    weights: dict[str, float] = {}
    for members, count in zip(classes, counts, strict=True):
        drawn = _draw(members, count, seed, WORKED_PER_LABEL if keep_worked else 0)
        if drawn:
            scale = size * sum(row.weight for row in members) / total / sum(row.weight for row in drawn)
            weights |= {row.id: row.weight * scale for row in drawn}
    return [replace(row, weight=weights[row.id]) for row in rows if row.id in weights]


def rejoined(sampled: Sequence[Row], spare: Sequence[Row]) -> list[Row]:
    """The sampled rows and then the spare ones, reweighted together so that each label has its true share.

    Their own weights do not mix: the sample holds most of the rare label at a low weight, and the spare rows lack it.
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
    """Draw `count` rows at random, but take up to `worked` rows with a worked demo first."""
    copies = Counter[bytes]()

    def key(row: Row) -> bytes:
        """Each copy of a text has its own key, or the copies would be drawn all together or not at all."""
        copies[text := shuffle_key(row, seed)] += 1
        return shuffle_key(row, f"sample {seed} {copies[text]}")

    shuffled = sorted(rows, key=key)
    kept = {row.id for row in [row for row in shuffled if row.worked][:worked]}
    return sorted(shuffled, key=lambda row: row.id not in kept)[:count]


def _apportion(total: int, shares: Sequence[float], available: Sequence[int], least: int) -> list[int]:
    """Whole numbers near `shares` of `total`, each at least `least` and at most what is `available`."""
    counts = [0] * len(shares)
    for _ in range(min(total, sum(available))):
        open_parts = (part for part, count in enumerate(counts) if count < available[part])
        counts[min(open_parts, key=lambda part: (counts[part] >= least, (counts[part] + 0.5) / shares[part]))] += 1
    return counts
