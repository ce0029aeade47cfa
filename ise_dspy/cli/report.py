from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import DATA, GATE, LIMITS, MODEL, Json, with_flags


@with_flags(*DATA, *MODEL, *GATE, *LIMITS)
def report(
    source: Annotated[Path, typer.Argument(help="A sweep's folder, or a program file.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The page, or the leaderboard alone if it ends in .md or .tex.")
    ] = Path("report.html"),
    data: Annotated[
        list[str] | None,
        typer.Option("--data", metavar="DATA", help="For a program: run it on these test rows, to list its errors."),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write one HTML page that says which program to ship, and why. It needs no network.

    Example: ise report runs/paper --out paper.html
    """
    from ise_dspy.evaluation.batch import BatchOptions
    from ise_dspy.reporting.advice import advice_on
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.console import print_json, say
    from ise_dspy.reporting.report import write_report

    subject = write_report(source, out, data, BatchOptions.of(options), Bars())
    if as_json:
        print_json({"out": out, "advice": advice_on(subject).sentences})
    else:
        say(f"Written to {out}.")
