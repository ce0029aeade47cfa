"""`ise.sweep`. It ends by drawing the report, so it stands above `sweeps/`, which does all the rest."""

import os
from pathlib import Path
from typing import Any

from ise_dspy.errors import InputError
from ise_dspy.files import write_whole
from ise_dspy.optimise.estimate import Estimate
from ise_dspy.reporting.leaderboard import as_latex, as_markdown
from ise_dspy.reporting.page.html import as_html
from ise_dspy.reporting.subjects import Subject, sweep_subject
from ise_dspy.sweeps.folder import REPORT, Folder
from ise_dspy.sweeps.plan import plan_of
from ise_dspy.sweeps.recipe import RecipeSource, read_recipe
from ise_dspy.sweeps.sweep import SweepResult, estimate_sweep, run_sweep


def sweep(
    recipe: RecipeSource,
    out: str | os.PathLike[str] | None = None,
    *,
    scheduler: str | None = None,
    dry_run: bool = False,
    **options: Any,
) -> SweepResult | Estimate:
    """Compile every cell of a recipe into the folder `out`, and write its report there.

    `recipe` is a file, the name of one of ours, or a dictionary; the options override it. Finished cells are skipped.
    A failed cell raises nothing: look at its `status` and `error`.
    """
    if out is None and not dry_run:
        raise InputError("Say where to keep the sweep, with out=DIR.")
    plan, folder = plan_of(read_recipe(recipe, options)), None if out is None else Folder(Path(out))
    if folder is None or dry_run:
        return estimate_sweep(plan, folder)
    return run_sweep(plan, folder, write_reports, scheduler)[0]


def write_reports(folder: Folder, result: SweepResult) -> Subject:
    subject = sweep_subject(folder, result)
    for name, form in {"leaderboard.md": as_markdown, "leaderboard.tex": as_latex, REPORT: as_html}.items():
        write_whole(folder.path / name, form(subject))
    return subject
