from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import DATA, DEFAULT_DATA, GOAL, RUNNING, TEACHER, Data, DryRun, Flag, Json, Verbose, with_flags
from ise_dspy.errors import InputError

ENCODER = Flag(
    "encoder",
    str,
    "NAME|none",
    "The screen's sentence encoder: a model on Hugging Face, or a folder. The default suits the data's language, "
    "and downloads once. none reads words alone.",
)
COMPILING = (
    Flag(
        "optimiser",
        str,
        "NAME",
        "none only sets the threshold, gepa (the default) rewrites the instructions, and labeled adds examples. "
        "The rest are bootstrap, random-search, mipro, simba and copro.",
    ),
    Flag("effort", str, "light|medium|heavy", "How long to search. The default is light."),
    Flag("require_demos", bool, None, "Choose only among finalists that have demos."),
    Flag("screen", bool, None, "Put a text classifier before the model, to settle plain scenarios with no call."),
    ENCODER,
    *GOAL,
    Flag(
        "hidden_states", bool, None, "Let the readout use an embedded model's hidden state. An export does without it."
    ),
)


@with_flags(*COMPILING, *DATA, *RUNNING, *TEACHER)
def compile(
    program: Annotated[
        str,
        typer.Argument(
            help="direct (a bare verdict), ise-internalized (inner speech in one call) or ise-full (in four). "
            "Or another of `ise variants`, or a program file to go on from."
        ),
    ] = "direct",
    data: Data = DEFAULT_DATA,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the program.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="One of the optimiser's own settings.")
    ] = None,
    dry_run: DryRun = False,
    verbose: Verbose = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Tune and calibrate a deliberator for one model, and show how good it is.

    Example: ise compile direct --model openai/gpt-4.1-mini --max-fpr 0.15 --out program.json
    """
    if out is None and not dry_run:
        raise InputError("Say where to write the program, with --out FILE.")
    if malformed := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--set {malformed[0]} has no value. Write it as NAME=VALUE.")

    from ise_dspy.evaluation.batch import check_apart
    from ise_dspy.evaluation.retest import Retest
    from ise_dspy.files import check_writable
    from ise_dspy.optimise.compile import run_compile
    from ise_dspy.optimise.estimate import estimate, over_cap
    from ise_dspy.optimise.options import Options
    from ise_dspy.optimise.steps.split import split
    from ise_dspy.programs.program import file_of
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.compiles import show_compile, show_estimate
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.subjects import program_subject, results_of

    own = dict(setting.split("=", 1) for setting in settings or ())
    if len(own) < len(set(settings or ())):
        raise InputError("--set gives one setting two values. Keep one.")
    job = split(program, data, Options.of(options | {"optimiser_settings": own}))
    if out is None or dry_run:
        if advice := over_cap(job):
            Bars().note(advice)
        (print_json if as_json else show_estimate)(estimate(job))
        return
    check_apart(out, *data)
    check_writable(out)
    done = run_compile(job, Bars())
    done.program.save(out)
    if as_json:
        print_json(done.result)
    else:
        tested = Retest(done.result.data, done.test["compiled"], warnings=[])
        show_compile(program_subject(results_of(file_of(done.program)), out, tested), done.result, out, verbose=verbose)
