"""A whole sweep: run a recipe's unfinished cells into a folder, and rank them all."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from ise_dspy.errors import BudgetError, InputError, IseError
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.files import write_whole
from ise_dspy.models.meter import Usage
from ise_dspy.optimise.estimate import Estimate
from ise_dspy.sweeps.budget import Purse, estimate_of
from ise_dspy.sweeps.cell import Attempt, run_cell
from ise_dspy.sweeps.cluster import on_cluster
from ise_dspy.sweeps.findings import Findings, findings_of
from ise_dspy.sweeps.folder import TABLE, Entry, Folder, Manifest
from ise_dspy.sweeps.plan import Cell, Plan
from ise_dspy.sweeps.standings import Standings, standings_of
from ise_dspy.sweeps.table import as_csv

CAP_REACHED = "The sweep's cap was reached. Repeat the command, with a higher cap if need be, to go on from here."
_ADDRESS = re.compile(r"\w+://\S*[^\s.,:;)]")
View = TypeVar("View")


class SweepResult(Standings):
    """What `ise sweep --json` prints."""

    findings: list[Findings]
    usage: Usage


def result_of(folder: Folder, usage: Usage | None = None) -> SweepResult:
    """From the cells that have finished so far."""
    return SweepResult(**dict(standings_of(folder)), findings=findings_of(folder), usage=usage or Usage())


def estimate_sweep(plan: Plan, folder: Folder | None) -> Estimate:
    """What the cells that the folder lacks would cost."""
    return estimate_of(plan, _unfinished(plan, folder))


def run_sweep(
    plan: Plan,
    folder: Folder,
    publish: Callable[[Folder, SweepResult], View],
    scheduler: str | None = None,
    progress: Progress = QUIET,
) -> tuple[SweepResult, View, IseError | None]:
    """The result, what `publish` made of it while the folder was held, and the error to end on if any cell failed."""
    with folder.held(progress):
        usage, error = _run_cells(plan, folder, scheduler, progress)
        result = result_of(folder, usage)
        write_whole(folder.path / TABLE, as_csv(result))
        return result, publish(folder, result), error


def _run_cells(plan: Plan, folder: Folder, scheduler: str | None, progress: Progress) -> tuple[Usage, IseError | None]:
    cells, purse, errors = _unfinished(plan, folder), Purse(plan.limits), []
    entries = {cell.key: _finished(cell, plan, folder) or _entry(cell, cell.key) for cell in plan.cells}
    if earlier := sum(not entry.folder.endswith(key) for key, entry in entries.items()):
        progress.note(f"Cells kept in an earlier wording: {earlier:,}. For today's throughout, choose a new --out.")
    manifest = Manifest(
        name=plan.recipe.name,
        data=plan.about.name,
        notices=list(plan.about.notices),
        folds=plan.recipe.folds,
        comparisons=plan.recipe.comparisons,
        cells=list(entries.values()),
    )
    folder.write_manifest(manifest)
    if purse.capped and (needed := estimate_of(plan, cells)).exceeds(plan.limits):
        progress.note(f"The estimate, about {needed.expected_calls:,} calls with an empty cache, exceeds the cap.")

    run = partial(on_cluster, scheduler) if scheduler is not None and cells else _here
    attempts = run(plan, cells, purse, progress)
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
    return purse.usage, _ending(errors, len(entries))


def _here(
    plan: Plan, cells: Sequence[Cell], purse: Purse, progress: Progress
) -> Generator[tuple[Cell, Attempt], None, None]:
    """One after another, since a cell keeps its model busy. Once a cap is reached, cached replies can still end one."""
    for cell in cells:
        attempt = run_cell(cell, plan.divisions, plan.about, purse.left(), progress)
        purse.pay(attempt)
        yield cell, attempt


def _unfinished(plan: Plan, folder: Folder | None) -> list[Cell]:
    return [cell for cell in plan.cells if folder is None or not _finished(cell, plan, folder)]


def _finished(cell: Cell, plan: Plan, folder: Folder) -> Entry | None:
    for key in (cell.key, *cell.released_keys):
        if folder.has(entry := _entry(cell, key), plan.recipe.folds):
            return entry.model_copy(update={"status": "done"})
    return None


def _entry(cell: Cell, key: str) -> Entry:
    return Entry(
        name=cell.name,
        model=cell.model,
        variant=cell.state.variant,
        optimiser=cell.options.optimiser,
        seed=cell.options.seed,
        screen=bool(cell.options.screen),
        calls_model=not cell.options.thrift.forbids_calls,
        folder=f"cells/{cell.folder(key)}",
    )


def _ending(errors: Sequence[IseError], cells: int) -> IseError | None:
    count = f"{len(errors):,} of {cells:,} cells failed."
    if any(isinstance(error, BudgetError) for error in errors):
        return BudgetError(f"{count} {CAP_REACHED}")
    if len(errors) == cells and all(isinstance(error, InputError) for error in errors):
        return InputError(f"{count} {errors[0]}")
    return IseError(f"{count} Repeat the command to try them again. The first: {errors[0]}") if errors else None
