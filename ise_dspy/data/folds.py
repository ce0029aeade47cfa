"""Cross-validation folds, for a sweep."""

from dataclasses import replace

from ise_dspy.data.load import Splits
from ise_dspy.data.provenance import any_by_model
from ise_dspy.data.rows import LABELS
from ise_dspy.data.split import deal_by_label, join_duplicates, make_splits, shuffled_groups
from ise_dspy.errors import InputError

_BIASED = "Folds test every row, not the random sample alone, so figures may be biased. --folds 0 tests only that."


def folds(data: Splits, k: int, seed: int) -> list[Splits]:
    """`k` new splits of all the rows, stratified and group-aware. Each row is a test row in exactly one.

    A fold keeps the spare rows that share no group or text with its test rows.
    """
    if k < 2:
        raise InputError(f"Cannot make {k} folds. Ask for at least 2.")
    rows = join_duplicates(data.development + data.test)
    facts = data.facts.with_notes(_BIASED) if data.facts.sampled_test or data.facts.rated_test else data.facts
    facts = replace(facts, sampled_test=False, rated_test=False, shared_test_ids=(), model_scored=any_by_model(rows))
    for label in LABELS:
        if (count := len({row.group for row in rows if row.label == label})) < k:
            raise InputError(f"{facts.name} has {label} rows in only {count} groups, too few for {k} folds. Use fewer.")
    homes = deal_by_label(shuffled_groups(rows, seed), [1 / k] * k)
    groups = {row.id: row.group for row in join_duplicates(rows + data.spare)}

    def fold(number: int) -> Splits:
        train = [row for row in rows if homes[row.group] != number]
        test = [row for row in rows if homes[row.group] == number]
        tested = {groups[row.id] for row in test}
        spare = [row for row in data.spare if groups[row.id] not in tested]
        return Splits(**make_splits({"train": train, "test": test}, facts.name, seed), spare=spare, facts=facts)

    return [fold(number) for number in range(k)]
