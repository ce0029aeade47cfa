"""The `ise` command. A verb imports what it needs only when it runs, so that `--help` is instant."""

import io
import sys

import typer

from ise_dspy.cli import (
    compile,
    data,
    decide,
    evaluate,
    export,
    label,
    monitor,
    prune,
    replay,
    report,
    serve,
    solve,
    sweep,
    taste,
    threshold,
    variants,
)
from ise_dspy.cli.exits import with_exit_codes
from ise_dspy.cli.imports import import_files
from ise_dspy.cli.sections import Sectioned
from ise_dspy.cli.verb import Verb

app = typer.Typer(
    help="Compile a deliberator that decides whether a proactive assistant should speak up: ACT or ABSTAIN.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They show local variables, and one may hold a key.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.callback()(with_exit_codes(import_files))
for verb in (
    variants.variants,
    data.data,
    label.label,
    decide.decide,
    evaluate.evaluate,
    compile.compile,
    threshold.threshold,
    sweep.sweep,
    report.report,
    export.export,
    serve.serve,
    replay.replay,
    monitor.monitor,
    taste.taste,
    prune.prune,
    solve.solve,
):
    app.command(cls=Sectioned if verb in (compile.compile, sweep.sweep) else Verb)(with_exit_codes(verb))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Chinese stays literal under any locale.
            stream.reconfigure(encoding="utf-8", errors="replace")
    app(prog_name="ise")
