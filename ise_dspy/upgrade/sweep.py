"""A sweep's manifest has had only one format. The earliest cells' programs hold no scores to rank them by."""

from typing import Any

from ise_dspy.errors import InputError
from ise_dspy.upgrade.program import version_of as version_of

STEPS = ()


def recorded_merits(summary: Any, finalist_f1: list[float], name: object) -> dict[str, dict[str, Any]]:
    """Each method's F1 on the cell's own rows, from its `cell.json`. `finalist_f1` is the chosen prompt's, by fold."""
    try:
        recorded = {method: float(summary["development_f1"][method]) for method in ("compiled", "always-act", "tfidf")}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{name} holds no scores. Delete it and repeat the sweep, which makes it again.") from None
    return {method: {"f1": f1, "merit": f1, "by_fold": finalist_f1} for method, f1 in recorded.items()}
