"""A whole sweep: run its cells, rank them, and write the table and the report beside them."""

import os
from pathlib import Path
from typing import Any

from ise_dspy.errors import InputError, IseError
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.files import write_whole
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.estimate import Estimate
from ise_dspy.reporting.leaderboard import as_csv, as_latex, as_markdown
from ise_dspy.reporting.page.html import as_html
from ise_dspy.reporting.subjects import Subject, sweep_subject
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.folder import REPORT, TABLE, Folder
from ise_dspy.sweeps.plan import Plan, plan_of
from ise_dspy.sweeps.recipe import RecipeSource, read_recipe
from ise_dspy.sweeps.standings import Standings, standings_of
from ise_dspy.sweeps.sweep import estimate_sweep, run_sweep


class SweepResult(Standings):
    """What `ise sweep --json` prints."""

    findings: list[Findings]
    usage: Usage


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
    return sweep_and_report(plan, folder, scheduler)[0]


def sweep_and_report(
    plan: Plan, folder: Folder, scheduler: str | None, progress: Progress = QUIET
) -> tuple[SweepResult, Subject, IseError | None]:
    with folder.held(progress):
        usage, error = run_sweep(plan, folder, scheduler, progress)
        standings = standings_of(folder)
        subject = sweep_subject(folder, standings)
        write_whole(folder.path / TABLE, as_csv(standings))
        write_whole(folder.path / "leaderboard.md", as_markdown(subject))
        write_whole(folder.path / "leaderboard.tex", as_latex(subject))
        write_whole(folder.path / REPORT, as_html(subject))
    return SweepResult(**dict(standings), findings=subject.findings, usage=usage), subject, error
