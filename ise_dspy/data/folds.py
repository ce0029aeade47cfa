"""Cross-validation folds, for a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ise_dspy.data.copies import join_copies
from ise_dspy.data.load import Splits
from ise_dspy.data.provenance import any_by_model
from ise_dspy.data.rows import LABELS, Row
from ise_dspy.data.split import make_splits, shuffle_key
from ise_dspy.errors import InputError

_BIASED = "Folds test every row, not the random sample alone, so figures may be biased. --folds 0 tests only that."


def folds(data: Splits, k: int, seed: int) -> list[Splits]:
    """`k` new splits of all the rows, stratified and group-aware. Each row is a test row in exactly one.

    A fold keeps the spare rows that share no group or text with its test rows.
    """
    if k < 2:
        raise InputError(f"Cannot make {k} folds. Ask for at least 2.")
    rows = join_copies(data.development + data.test)
    facts = data.facts.with_notes(_BIASED) if len({row.chance is None for row in rows}) > 1 else data.facts
    facts = replace(facts, sampled_test=False, rated_test=False, shared_test_ids=(), model_scored=any_by_model(rows))
    for label in LABELS:
        if (count := len({row.group for row in rows if row.label == label})) < k:
            raise InputError(f"{facts.name} has {label} rows in only {count} groups, too few for {k} folds. Use fewer.")
    fold_of = _assign_folds(rows, k, seed)
    groups = {row.id: row.group for row in join_copies(rows + data.spare)}

    def fold(number: int) -> Splits:
        train = [row for row in rows if fold_of[row.group] != number]
        test = [row for row in rows if fold_of[row.group] == number]
        tested = {groups[row.id] for row in test}
        spare = [row for row in data.spare if groups[row.id] not in tested]
        return Splits(**make_splits({"train": train, "test": test}, facts.name, seed), spare=spare, facts=facts)

    return [fold(number) for number in range(k)]


def _assign_folds(rows: Sequence[Row], k: int, seed: int) -> dict[str, int]:
    """Put each group in the fold that so far has the fewest rows with its labels.

    scikit-learn's StratifiedGroupKFold may leave a fold without the rare label, and depends on the rows' order.
    """
    sizes: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for row in sorted(rows, key=lambda row: shuffle_key(row, seed)):
        sizes[row.group][row.act] += 1
    totals = [sum(size[label] for size in sizes.values()) for label in (0, 1)]
    filled, fold_of = [[0.0, 0.0] for _ in range(k)], {}
    # Mixed and large groups go first, while small ones remain to even things out.
    for group, size in sorted(sizes.items(), key=lambda item: (not all(item[1]), -sum(item[1]).bit_length())):
        costs = [size[0] * fold[0] + size[1] * fold[1] for fold in filled]
        fold_of[group] = best = costs.index(min(costs))
        filled[best] = [filled[best][label] + size[label] / totals[label] for label in (0, 1)]
    return fold_of
