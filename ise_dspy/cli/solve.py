from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import LIMITS, MODEL, WORDING, Json, with_flags
from ise_dspy.errors import InputError

METHOD_HELP = "flat, cot, cognitive-prompting or cognitive-tools. Default: the last, or with --data all four."


@with_flags(*MODEL, *LIMITS, *WORDING)
def solve(
    question: Annotated[str | None, typer.Argument(help="Any hard question.")] = None,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Rows of question and answer, to score.")
    ] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help=METHOD_HELP)] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Score only the first rows.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Answer a question with cognitive tools, or score the ways of answering.

    Example: ise solve "A train covers 150 km in 100 minutes. How far does it go in 3 hours?"
    """
    if (question is None) == (data is None):
        raise InputError("Give either a question, in quotes, or --data FILE.")
    if limit and data is None:
        raise InputError("--limit goes with --data.")

    from ise_dspy.data.inputs import read_questions
    from ise_dspy.evaluation import solve as solving
    from ise_dspy.programs.program import ProgramOptions
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.scores import show_methods
    from ise_dspy.reporting.speech import show_solution

    if question is not None:
        solution = solving.solve(question, method=method or solving.DEFAULT_METHOD, **options)
        (print_json if as_json else show_solution)(solution)
    elif data is not None:
        questions = [pair for source in data for pair in read_questions(source)]
        scores = solving.score_methods(questions[:limit], method, ProgramOptions.of(options), Bars())
        (print_json if as_json else show_methods)(scores)
