from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import RUNNING, SCENARIO, DryRun, Flag, Json, Program, with_flags
from ise_dspy.errors import InputError


@with_flags(Flag("limit", int, "N", "With --input: decide only the first N rows."), *SCENARIO, *RUNNING)
def decide(
    program: Program,
    scenario: Annotated[str | None, typer.Argument(help="The scenario. A record or a chat is JSON.")] = None,
    source: Annotated[
        str | None,
        typer.Option("--input", metavar="FILE", help="A file of scenarios, or - for JSONL on standard input."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --input: write each verdict as JSONL, at once. - prints them."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", min=0, max=1, help="Act from this probability, not the program's own.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Decide one scenario and show the inner speech, or decide a file of them.

    Example: ise decide program.json "Interview at 9 tomorrow; no alarm is set."
    """
    if (scenario is None) == (source is None):
        raise InputError("Give either a scenario, in quotes, or --input FILE.")
    if source is None and (out or "limit" in options):
        raise InputError(f"{'--out' if out else '--limit'} goes with --input. For one scenario, use --json.")

    from ise_dspy.data.inputs import read_inputs
    from ise_dspy.evaluation.batch import BatchOptions, check_apart, decide_all
    from ise_dspy.programs.program import open_program
    from ise_dspy.programs.verdict import checked_scenario
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.speech import show_verdict
    from ise_dspy.reporting.verdicts import write_verdicts

    if out:
        check_apart(out, source, program)
    checked = BatchOptions.of(options)
    opened = open_program(program, checked)
    if source is None:
        inputs = iter([("1", checked_scenario(opened.module, scenario or ""))])
    else:
        inputs = read_inputs(source, checked, opened.module.record_fields)
    if dry_run:
        from ise_dspy.optimise.estimate import estimate_decisions
        from ise_dspy.reporting.compiles import show_estimate

        (print_json if as_json else show_estimate)(estimate_decisions(opened, [text for _, text in inputs]))
    elif source is not None:
        write_verdicts(decide_all(opened, inputs, threshold), out, as_json=as_json)
    else:
        verdict = opened.decide(next(inputs)[1], threshold=threshold)
        print_json(verdict) if as_json else show_verdict(verdict, opened)
