from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import DATA, DEFAULT_DATA, RUNNING, Data, Flag, Json, Program, with_flags

GATE_FAILED = 4  # The exit code.
GATES = (
    Flag("min_f1", float, "X", "Exit 4 if F1 is below this."),
    Flag("max_fpr", float, "X", "Exit 4 if the FPR is above this."),
    Flag("min_recall", float, "X", "Exit 4 if recall is below this."),
    Flag("min_precision", float, "X", "Exit 4 if precision is below this."),
)


@with_flags(*GATES, *DATA, *RUNNING)
def evaluate(
    program: Program,
    data: Data = DEFAULT_DATA,
    split: Annotated[str, typer.Option(metavar="test|validation|train|all", help="The rows to score.")] = "test",
    against: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="Give the paired difference from this.")
    ] = None,
    predictions: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each row's outcome as JSONL.")] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="With --against: exit 4 if the difference's interval is below zero.")
    ] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a program on labelled scenarios.

    Example: ise evaluate new.json --data log.csv --against old.json
    """
    from ise_dspy.evaluation.evaluate import EvaluateOptions, run_evaluation
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.console import print_json, show_error
    from ise_dspy.reporting.scores import show_evaluation

    checked = EvaluateOptions.of(options | {"fail_if_worse": fail_if_worse})
    result = run_evaluation(program, data, checked, split, against, predictions, Bars())
    (print_json if as_json else show_evaluation)(result)
    for failure in result.failed_gates:
        show_error(failure)
    if result.failed_gates:
        raise typer.Exit(GATE_FAILED)
