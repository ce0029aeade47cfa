"""Which development rows a search may learn from, and which are held out to judge it."""

from collections.abc import Sequence
from itertools import chain

from ise_dspy.data.rows import LABELS, Row, grouped
from ise_dspy.data.split import shuffle_key
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State

THIRDS = 3


def held_out(train: Sequence[Row], validation: Sequence[Row], seed: int, every: int = THIRDS) -> list[Row]:
    """A random one in `every` of the groups, stratified by label.

    It follows from the split's seed alone, so the cells of a sweep hold out the same rows. A worked row is there to be
    a demo, and feedback that was not drawn at random cannot judge, so neither is held out while there are others.
    """
    groups = grouped((*train, *validation), lambda row: row.group)
    only_feedback = all(row.biased_feedback for row in (*train, *validation))
    training, kept, dealt = {row.group for row in train}, [], dict.fromkeys(LABELS, 0)
    for name in sorted(groups, key=lambda name: (name not in training, shuffle_key(groups[name][0], f"thirds {seed}"))):
        rows = groups[name]
        if not any(row.worked for row in rows) and (only_feedback or not all(row.biased_feedback for row in rows)):
            label = LABELS[2 * sum(row.act for row in rows) >= len(rows)]
            dealt[label] += 1
            kept += [] if dealt[label] % every else rows
    return kept


def demo_groups(states: Sequence[State], rows: Sequence[Row]) -> set[str]:
    shown = {demo.origin.fingerprint for state in states for stage in state.stages.values() for demo in stage.demos}
    return groups_with(shown, rows)


def groups_with(fingerprints: set[str], rows: Sequence[Row]) -> set[str]:
    return {row.group for row in rows if fingerprint(row.scenario) in fingerprints} if fingerprints else set()


def outside(rows: Sequence[Row], groups: set[str]) -> list[Row]:
    return [row for row in rows if row.group not in groups]


def rarer_count(rows: Sequence[Row]) -> int:
    return min(sum(row.label == label for row in rows) for label in LABELS)


def split_sizes(rarer: int, training: int, validation: int) -> tuple[int, int]:
    """The sizes of two balanced sets, scaled down to what the rows of the rarer label can fill."""
    scale = min(1.0, 2 * rarer / (training + validation))
    training, validation = (2 * max(1, round(size * scale / 2)) if size else 0 for size in (training, validation))
    return training, validation


def short_first(rows: Sequence[Row]) -> list[Row]:
    """The same order, with the longest quarter last: a demo is paid for on every later call."""
    lengths = sorted(len(row.scenario) for row in rows)
    return sorted(rows, key=lambda row: len(row.scenario) > lengths[len(lengths) * 3 // 4])


def balanced(rows: Sequence[Row], count: int) -> list[Row]:
    """The first rows of each label, in turn."""
    pairs = zip(*([row for row in rows if row.label == label] for label in LABELS), strict=False)
    return list(chain.from_iterable(pairs))[:count]
