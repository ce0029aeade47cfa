"""Show a program's operating points in a terminal, and a move from one to another."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ise_dspy.fitting.figures import Figures
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.moving import OperatingPoint
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import RATES, RATES_EXPLAINED, figure, rates_of


def show_points(points: Sequence[OperatingPoint], file: ProgramFile, path: Path) -> None:
    say("The program acts when P(ACT) is at least its threshold. On the development rows:")
    say()
    rows = []
    for point in points:
        rates = [figure(getattr(point, rate)) for rate in RATES]
        rows.append(["now" if point.current else "", f"{point.threshold:.3f}", *rates, f"{point.calls:.2f}"])
    show_table(["", "Threshold", *RATES.values(), "Calls"], rows, bold="now")
    say()
    say(RATES_EXPLAINED)
    say(f"To move it, give a goal or --threshold: ise threshold {shlex.quote(str(path))} --max-fpr 0.05 --out NEW.json")
    show_notes([], file.notices)


def show_move(old: ProgramFile, new: ProgramFile, out: Path | None) -> None:
    before, after = (Figures.model_validate(file.figures) for file in (old, new))
    goal = f", under {after.goal}" if after.goal else ""
    say(f"It acts when P(ACT) is at least {after.threshold:.3f}{goal}.", "bold")
    heading(f"{after.test['compiled'].rows:,} test rows, with 95% intervals")
    rows = [
        [name, f"{one.threshold:.3f}", *rates_of(test := one.test["compiled"]), f"{test.per_decision.calls:.2f}"]
        for name, one in (("before", before), ("after", after))
    ]
    show_table(["", "Threshold", *RATES.values(), "Calls"], rows, bold="after")
    say()
    say(f"Saved to {out}." if out else "Nothing was saved. To keep this point, add --out FILE.")
    show_notes(after.cautions, new.notices)
