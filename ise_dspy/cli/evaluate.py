from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.exits import BELOW_MIN_F1
from ise_dspy.cli.flags import DATA, RUNNING, Data, Json, Program, with_flags


@with_flags(*DATA, *RUNNING)
def evaluate(
    program: Program,
    data: Data = "pidb-synth",
    split: Annotated[str, typer.Option(metavar="test|validation|train|all", help="The rows to score.")] = "test",
    against: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="Give the paired difference from this.")
    ] = None,
    predictions: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each row's outcome as JSONL.")] = None,
    min_f1: Annotated[float | None, typer.Option(metavar="X", min=0, max=1, help="Exit 4 if F1 is below this.")] = None,
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Score a program on labelled scenarios.

    Example: ise evaluate new.json --data log.csv --against old.json
    """
    from ise_dspy.evaluation.batch import BatchOptions
    from ise_dspy.evaluation.evaluate import run_evaluation
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.console import complain, print_json
    from ise_dspy.reporting.scores import show_evaluation

    result = run_evaluation(program, data, BatchOptions.of(options), split, against, predictions, Bars())
    (print_json if as_json else show_evaluation)(result)
    if min_f1 is not None and result.f1 < min_f1:
        complain(f"F1 is {result.f1:.4f}, below --min-f1 {min_f1:g}.")
        raise typer.Exit(BELOW_MIN_F1)
