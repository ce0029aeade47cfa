"""`results.csv`: a line a cell, for pandas or a spreadsheet."""

from pathlib import Path
from typing import Any

from ise_dspy.data.writing import encoded
from ise_dspy.sweeps.folder import TABLE
from ise_dspy.sweeps.standings import CellStanding, Standings

_NAMING = ("name", "model", "variant", "optimiser", "seed", "status")
_COUNTS = ("rows", "tp", "fp", "fn", "tn", "bad_replies")
_RATES = ("f1", "precision", "recall", "fpr")


def as_csv(standings: Standings) -> bytes:
    records = [_record(cell, standings) for cell in standings.cells]
    fullest = max(records, key=len)  # A failed cell has no scores.
    return encoded(Path(TABLE), [dict.fromkeys(fullest) | record for record in records])


def _record(cell: CellStanding, standings: Standings) -> dict[str, Any]:
    record = {name: getattr(cell, name) for name in _NAMING}
    if test := cell.test:
        record |= {"recommended": cell.name == standings.recommended and not standings.no_better_than}
        record |= {"tied": cell.tied, "development_f1": cell.development_f1, "untuned_f1": cell.untuned_f1}
        for rate in _RATES:
            low, high = test.intervals[rate] or (None, None)
            record |= {rate: getattr(test, rate), f"{rate}_low": low, f"{rate}_high": high}
        record |= {name: getattr(test, name) for name in _COUNTS} | dict(test.per_decision)
        record |= {f"latency_{name}": getattr(test.latency, name, None) for name in ("median", "p95")}
    record |= {"folder": cell.folder, "error": cell.error, "screen": cell.screen}
    return record | {"breaks_goal": bool(cell.breaks), "untuned_fpr": cell.untuned_fpr}
