"""A whole sweep: run a recipe's unfinished cells into a folder, rank them all, and write the report."""

import os
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Unpack

from ise_dspy.errors import BudgetError, InputError, IseError
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.files import write_whole
from ise_dspy.keywords import SweepKeywords
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.estimate import Estimate
from ise_dspy.reporting.leaderboard import as_latex, as_markdown
from ise_dspy.reporting.page.html import as_html
from ise_dspy.reporting.subjects import Subject, sweep_subject
from ise_dspy.sweeps.budget import Budget, estimate_of
from ise_dspy.sweeps.cell import Attempt, run_cell
from ise_dspy.sweeps.cluster import on_cluster
from ise_dspy.sweeps.folder import REPORT, TABLE, Entry, Folder, Manifest
from ise_dspy.sweeps.plan import Cell, Plan, plan_of
from ise_dspy.sweeps.recipe import RecipeSource, read_recipe
from ise_dspy.sweeps.result import SweepResult, result_of
from ise_dspy.sweeps.table import as_csv

CAP_REACHED = "The sweep's cap was reached. Repeat the command, with a higher cap if need be, to go on from here."
_ADDRESS = re.compile(r"\w+://\S*[^\s.,:;)]")


def sweep(
    recipe: RecipeSource,
    out: str | os.PathLike[str] | None = None,
    *,
    scheduler: str | None = None,
    dry_run: bool = False,
    **options: Unpack[SweepKeywords],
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
    return run_sweep(plan, folder, scheduler)[0]


def estimate_sweep(plan: Plan, folder: Folder | None) -> Estimate:
    """What the cells that the folder lacks would cost."""
    return estimate_of(plan, _unfinished(plan, folder))


def run_sweep(
    plan: Plan, folder: Folder, scheduler: str | None = None, progress: Progress = QUIET
) -> tuple[SweepResult, Subject, IseError | None]:
    """The result, the subject of its report, and the error to end on if any cell failed."""
    with folder.locked(progress):
        usage, error = _run_cells(plan, folder, scheduler, progress)
        result = result_of(folder, usage)
        write_whole(folder.path / TABLE, as_csv(result))
        subject = sweep_subject(folder, result)
        for name, render in {"leaderboard.md": as_markdown, "leaderboard.tex": as_latex, REPORT: as_html}.items():
            write_whole(folder.path / name, render(subject))
    return result, subject, error


def _run_cells(plan: Plan, folder: Folder, scheduler: str | None, progress: Progress) -> tuple[Usage, IseError | None]:
    cells, budget, errors = _unfinished(plan, folder), Budget(plan.limits), []
    entries = {cell.key: _entry(cell) for cell in plan.cells}
    for key in entries.keys() - {cell.key for cell in cells}:
        entries[key].status = "done"
    facts = plan.divisions[0].facts
    manifest = Manifest(
        name=plan.recipe.name,
        data=facts.name,
        notices=list(facts.notices),
        folds=plan.recipe.folds,
        comparisons=plan.recipe.comparisons,
        cells=list(entries.values()),
    )
    folder.write_manifest(manifest)
    if budget.capped and (needed := estimate_of(plan, cells)).exceeds(plan.limits):
        progress.note(f"The estimate, about {needed.expected_calls:,} calls with an empty cache, exceeds the cap.")

    run = partial(on_cluster, scheduler) if scheduler is not None and cells else _here
    attempts = run(plan, cells, budget, progress)
    with progress.task("Cells", len(cells)) as advance, closing(attempts):
        for cell, attempt in attempts:
            entry = entries[cell.key]
            if error := attempt.error:
                errors.append(error)
                cause = CAP_REACHED if isinstance(error, BudgetError) else str(error)
                progress.note(f"{cell.name} failed. {cause}")
                entry.status, entry.error = "failed", _ADDRESS.sub("its server", cause)  # Folders get passed around.
            else:
                folder.store(entry, attempt)
                entry.status = "done"
            folder.write_manifest(manifest)
            advance()
    return budget.usage, _ending(errors, len(entries))


def _here(
    plan: Plan, cells: Sequence[Cell], budget: Budget, progress: Progress
) -> Generator[tuple[Cell, Attempt], None, None]:
    """One after another, since a cell keeps its model busy. Once a cap is reached, cached replies can still end one."""
    for cell in cells:
        attempt = run_cell(cell, plan.divisions, budget.left(), progress)
        budget.pay(attempt)
        yield cell, attempt


def _unfinished(plan: Plan, folder: Folder | None) -> list[Cell]:
    return [cell for cell in plan.cells if folder is None or not folder.has(_entry(cell), plan.recipe.folds)]


def _entry(cell: Cell) -> Entry:
    return Entry(
        name=cell.name,
        model=cell.model,
        variant=cell.state.variant,
        optimiser=cell.options.optimiser,
        seed=cell.options.seed,
        screen=bool(cell.options.screen),
        calls_model=not cell.options.budget.forbids_calls,
        folder=f"cells/{cell.state.variant}_{cell.options.optimiser}_{cell.key}",
    )


def _ending(errors: Sequence[IseError], cells: int) -> IseError | None:
    count = f"{len(errors):,} of {cells:,} cells failed."
    if any(isinstance(error, BudgetError) for error in errors):
        return BudgetError(f"{count} {CAP_REACHED}")
    if len(errors) == cells and all(isinstance(error, InputError) for error in errors):
        return InputError(f"{count} {errors[0]}")
    return IseError(f"{count} Repeat the command to try them again. The first: {errors[0]}") if errors else None
