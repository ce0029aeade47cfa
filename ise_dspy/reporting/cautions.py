"""A report's warnings: one for each cause, however many cells and folds met it."""

import re
from collections.abc import Iterable, Iterator

from ise_dspy.fitting.figures import BEHIND_TFIDF, NEVER_ABSTAINS, NEVER_ACTS, NOTICEABLE
from ise_dspy.reporting.figures import some
from ise_dspy.sweeps.standings import Standing


def one_for_each_cause(warned: Iterable[tuple[str, str]]) -> list[str]:
    """Merge pairs of a cell's name and a warning. Each cause keeps the wording and figures of its first cell."""
    causes: dict[str, dict[str, str]] = {}
    for name, warning in warned:
        causes.setdefault(_cause(warning), {}).setdefault(name, warning)
    merged = []
    for cells in causes.values():
        (name, warning), *others = cells.items()
        more = f" Likewise {some([other for other, _ in others])}." if others else ""
        merged.append(f"{name}: {warning}{more}")
    return merged


def about_rates(ours: Standing, tfidf: Standing | None) -> Iterator[str]:
    """Warnings that are worked out from the leaderboard's pooled figures, so that they cannot contradict it."""
    assert ours.test is not None
    if not ours.test.fn + ours.test.tn:
        yield NEVER_ABSTAINS
    if not ours.test.tp + ours.test.fp:
        yield NEVER_ACTS
    if tfidf and not tfidf.breaks and (tfidf.development_merit or 0) - (ours.development_merit or 0) > NOTICEABLE:
        yield BEHIND_TFIDF


def not_about_rates(warnings: Iterable[str]) -> list[str]:
    """A compile's warnings, less those that `about_rates` judges again."""
    judged = {*map(_cause, (NEVER_ABSTAINS, NEVER_ACTS, BEHIND_TFIDF))}
    return [warning for warning in warnings if _cause(warning) not in judged]


def _cause(warning: str) -> str:
    """A warning's opening words. Two warnings with one cause differ only in the figures that follow."""
    return re.split(r"[\d.:]", warning, maxsplit=1)[0]
