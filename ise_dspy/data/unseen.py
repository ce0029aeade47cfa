"""Keep the rows that a program was fitted on out of its test rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ise_dspy.data.copies import has_stamp
from ise_dspy.data.rows import LABELS, BySplit, Row, grouped
from ise_dspy.data.split import has_times, uniform_hash
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError


def fitted_keys(rows: Iterable[Row]) -> Iterator[str]:
    """What a program file records of its rows: each fingerprint, and the `copy_key` of a text with a time or an id."""
    for row in rows:
        yield fingerprint(row.scenario)
        if has_stamp(row.scenario):
            yield row.copy_key


def unseen(test: Sequence[Row], development: Sequence[Row], fitted_on: Collection[str]) -> list[Row]:
    """The test rows that are no copy of a row in `fitted_on`.

    If that would leave a label with no row, near copies stay, and so do copies of this data's own `development` rows.
    The facts report that overlap.
    """
    keys, own = set(fitted_on), {row.copy_key for row in development}
    new = [row for row in test if fingerprint(row.scenario) not in keys] if keys else list(test)
    kept = [row for row in new if row.copy_key not in keys]
    if {row.label for row in kept} == {row.label for row in test}:
        return kept
    ids = {row.id for row in new}
    return [row for row in test if row.id in ids or row.copy_key in own]


def with_unseen_test(splits: BySplit, fixed: Collection[str], fitted_on: Collection[str], seed: int) -> BySplit:
    """Take fitted rows out of the test. Unless that split is `fixed`, they train, and unseen rows replace them."""
    development = splits["train"] + splits["validation"]
    kept = {row.id for row in unseen(splits["test"], development, fitted_on)}
    if len(kept) == len(splits["test"]):
        return splits
    if "test" in fixed:
        return splits | {"test": [row for row in splits["test"] if row.id in kept]}
    leaving = {row.group for row in splits["test"] if row.id not in kept}
    moved = [row for row in splits["test"] if row.group in leaving]
    joining = set() if has_times(splits["test"]) else _replacements(splits, fixed, set(fitted_on), len(moved), seed)
    return {
        "train": [row for row in splits["train"] if row.group not in joining] + moved,
        "validation": [row for row in splits["validation"] if row.group not in joining],
        "test": [row for row in splits["test"] if row.group not in leaving]
        + [row for row in development if row.group in joining],
    }


def check_unseen(kept: Sequence[Row], before: Sequence[Row], name: str) -> None:
    for label in LABELS:
        if any(row.label == label for row in before) and not any(row.label == label for row in kept):
            raise InputError(
                f"The program was fitted on every {label} row of {name} that could test it. Add rows that it has not "
                "seen, compile a variant from the start, or evaluate with --split all to score them regardless."
            )


def _replacements(splits: BySplit, fixed: Collection[str], keys: set[str], count: int, seed: int) -> set[str]:
    """Unseen development groups of about `count` rows in all, with labels as trusted as the test's."""
    kinds = {(row.label_source, row.chance is None) for row in splits["test"]}
    barred = {row.group for row in splits["validation"]} if "validation" in fixed else set()
    development = splits["train"] + splits["validation"]
    for row in development:
        if {fingerprint(row.scenario), row.copy_key} & keys or (row.label_source, row.chance is None) not in kinds:
            barred.add(row.group)
    groups, chosen = grouped(development, lambda row: row.group), set()
    for group in sorted(groups.keys() - barred, key=lambda one: uniform_hash(f"test {seed}:{groups[one][0].copy_key}")):
        if count > 0:
            chosen.add(group)
            count -= len(groups[group])
    return chosen
