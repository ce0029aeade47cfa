from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import RUNNING, SCENARIO, Json, Program, with_flags
from ise_dspy.errors import InputError


@with_flags(*SCENARIO, *RUNNING)
def decide(
    program: Program,
    scenario: Annotated[str | None, typer.Argument(help="The scenario. A record is a JSON object.")] = None,
    source: Annotated[
        str | None,
        typer.Option("--input", metavar="FILE", help="A file of scenarios, or - for JSONL on standard input."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --input: write each verdict as JSONL, at once. - prints them."),
    ] = None,
    as_json: Json = False,
    *,
    options: dict[str, Any],
) -> None:
    """Decide one scenario and show the inner speech, or decide a file of them.

    Example: ise decide program.json "Interview at 9 tomorrow; no alarm is set."
    """
    if (scenario is None) == (source is None):
        raise InputError("Give either a scenario, in quotes, or --input FILE.")
    if out and source is None:
        raise InputError("--out goes with --input. For one scenario, use --json.")

    from ise_dspy.evaluation.batch import BatchOptions, check_apart, decide_all, record_in
    from ise_dspy.programs.program import open_program
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.speech import show_verdict
    from ise_dspy.reporting.verdicts import write_verdicts

    if out:
        check_apart(out, source, program)
    checked = BatchOptions.of(options)
    opened = open_program(program, checked)
    if source is not None:
        write_verdicts(decide_all(opened, source, checked), out, as_json=as_json)
    elif as_json:
        print_json(opened.decide(record_in(scenario, opened)))
    else:
        show_verdict(opened.decide(record_in(scenario, opened)), opened)
