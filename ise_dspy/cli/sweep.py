from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.compile import COMPILING, ENCODER
from ise_dspy.cli.flags import DATA, DATA_HELP, RUNNING, TEACHER, DryRun, Flag, Json, Verbose, with_flags
from ise_dspy.errors import InputError

LISTS = (
    Flag("model", list[str], "MODEL", "A model, in place of the recipe's. Repeat it for several."),
    Flag("variant", list[str], "NAME", "A variant, in place of the recipe's. Repeat it for several."),
    Flag("optimiser", list[str], "NAME", "An optimiser, in place of the recipe's. Repeat it for several."),
    Flag("seed", list[int], "N", "A seed, in place of the recipe's. Repeat it for several."),
    Flag("screen", list[bool], None, "Put a text classifier before the model. Give both flags to compare."),
    ENCODER,
    Flag("data", list[str], "DATA", DATA_HELP),
    Flag("folds", int, "K", "Predict every row, out of K folds. 0 uses one test split."),
)
_LISTED = {flag.name for flag in LISTS}


@with_flags(*LISTS, *(flag for flag in (*COMPILING, *DATA, *RUNNING, *TEACHER) if flag.name not in _LISTED))
def sweep(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or one of ours: quickstart, optimisers or paper.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The sweep's folder. Use it again to go on.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")
    ] = None,
    dry_run: DryRun = False,
    verbose: Verbose = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compile every model, variant, optimiser and seed of a recipe, and say which to ship.

    Flags override the recipe. The caps cover the whole sweep.

    Example: ise sweep paper --model openai/gpt-4.1-mini --max-cost 10 --out runs/paper
    """
    if out is None and not dry_run:
        raise InputError("Say where to keep the sweep, with --out DIR.")

    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.compiles import show_estimate
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.leaderboard import show_sweep
    from ise_dspy.sweeps.folder import REPORT, Folder
    from ise_dspy.sweeps.plan import plan_of
    from ise_dspy.sweeps.recipe import read_recipe
    from ise_dspy.sweeps.sweep import estimate_sweep, run_sweep

    plan, folder = plan_of(read_recipe(recipe, options)), None if out is None else Folder(out)
    if folder is None or dry_run:
        (print_json if as_json else show_estimate)(estimate_sweep(plan, folder))
        return
    result, subject, error = run_sweep(plan, folder, scheduler, Bars())
    if as_json:
        print_json(result)
    else:
        show_sweep(subject, folder.path / REPORT, verbose=verbose)
    if error:
        raise error
