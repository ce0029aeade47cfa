"""Notices for the ways in which splits that were made miss their sizes, their balance of labels or their time order."""

import math
from collections.abc import Iterator

from ise_dspy.data.rows import BySplit
from ise_dspy.data.split import has_times, shares_to_carve

SIZE_SLACK = 0.05  # Of all the rows.
BALANCE_SLACK = 0.2  # Of the rarer label's share.


def split_notices(splits: BySplit, given: BySplit) -> Iterator[str]:
    by_time = has_times(splits["train"])
    if by_time and "test" in given:
        yield "The test split was given, or follows from the labels' sources, and not from --time-column alone."
    elif by_time:
        newest = max(row.time or 0 for row in splits["train"])
        if older := sum((row.time or 0) < newest for row in splits["test"]):
            yield f"{older:,} test rows are older than some training rows, to keep groups and copies whole."
    if misses := [*_misses(splits, shares_to_carve(given))]:
        cause = "it follows time" if by_time else "groups and copies are kept whole"
        fix = "leave out --time-column" if by_time else "use finer groups, try another --split-seed"
        yield (
            f"The split is uneven, since {cause}: {', and '.join(misses)}. Test figures may not describe the "
            f"whole data. To even it out, {fix} or give a 'split' column."
        )


def _misses(splits: BySplit, shares: dict[str, float]) -> Iterator[str]:
    sizes = {split: len(splits[split]) for split in shares}
    acts = {split: sum(row.act for row in splits[split]) for split in shares}
    total = sum(sizes.values())
    if any(_is_far(sizes[split], total, share, SIZE_SLACK) for split, share in shares.items()):
        made = "/".join(f"{100 * size / total:.0f}" for size in sizes.values())
        yield f"its sizes are {made}, not {'/'.join(f'{100 * share:.0f}' for share in shares.values())}"
    share = sum(acts.values()) / total
    if any(_is_far(acts[split], size, share, BALANCE_SLACK * min(share, 1 - share)) for split, size in sizes.items()):
        yield "ACT is " + ", ".join(f"{acts[split] / size:.1%} of {split}" for split, size in sizes.items())


def _is_far(count: int, total: int, share: float, slack: float) -> bool:
    """Further from its share than both the slack and three standard deviations of a fair draw."""
    return abs(count - share * total) > max(slack * total, 3 * math.sqrt(total * share * (1 - share)))
