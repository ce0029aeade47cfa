"""The `ise` command. A verb imports what it needs only when it runs, so that `--help` is instant."""

import io
import sys
from importlib import import_module

import typer

from ise_dspy.cli.commands import Group, Sectioned, Verb
from ise_dspy.cli.imports import import_files

# In the order of `ise --help`. Each is a module here, with a function of the same name.
VERBS = (
    *("variants", "data", "label", "decide", "evaluate", "compile", "threshold", "sweep"),
    *("report", "export", "serve", "replay", "monitor", "taste", "prune", "solve"),
)

app = typer.Typer(
    cls=Group,
    callback=import_files,
    help="Compile a deliberator that decides whether a proactive assistant should speak up: ACT or ABSTAIN.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They show local variables, and one may hold a key.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name in VERBS:
    verb = getattr(import_module(f"{__name__}.{name}"), name)
    app.command(cls=Sectioned if name in ("compile", "sweep") else Verb)(verb)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Chinese stays literal under any locale.
            stream.reconfigure(encoding="utf-8", errors="replace")
    app(prog_name="ise")
