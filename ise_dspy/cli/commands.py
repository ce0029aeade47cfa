"""How our commands differ from Typer's: their errors, their check for repeated flags, and their help."""

import os
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from ise_dspy.cli.flags import DATA, GATE, GOAL, INSTRUCTIONS, LIMITS, MODEL, TEACHER, WORDING, Flag
from ise_dspy.errors import IseError

INTERRUPTED = 130  # The exit code after Ctrl-C.


class Group(TyperGroup):
    """Prints a warning or an error as one short message, and exits with the error's code."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
                return super().invoke(ctx)
        except IseError as error:
            from ise_dspy.reporting.console import show_error

            show_error(str(error))
            raise typer.Exit(error.exit_code) from None
        except KeyboardInterrupt:
            sys.stdout.flush()
            print("\nInterrupted. Repeat the command to go on; cached replies are free.", file=sys.stderr, flush=True)
            os._exit(INTERRUPTED)  # A normal exit would wait for every request in flight.


class Verb(TyperCommand):
    """Refuses a flag that takes one value and is given two. Typer would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [one for one in self.params if isinstance(one, TyperOption) and not (one.multiple or one.is_flag)]
        parser = self.make_parser(ctx)
        for option in single:
            parser.add_option(obj=option, opts=option.opts, dest=option.name, action="append")
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                ctx.fail(f"{option.opts[0]} takes one value, and was given more than once. Keep one.")
        return super().parse_args(ctx, args)


def _names(*flags: Flag) -> list[str]:
    return [flag.name for flag in flags]


# A flag goes under the first section that names it.
SECTIONS = {
    "Everyday options": [
        *("data", "model", "api_base", "out", "variant", "optimiser", "screen", "max_fpr", "policy", "limit"),
        *("max_cost", "dry_run", "verbose", "as_json", "help"),
    ],
    "The goal": _names(*GOAL),
    "The search": ["effort", "require_demos", "settings", "seed", *_names(*TEACHER)],
    "Reading the data": ["folds", *_names(*DATA)],
    "The model": [*_names(*MODEL), "hidden_states", "encoder", *_names(*GATE)],
    "Speed and spending": [*_names(*LIMITS), "scheduler"],
    "Wording": _names(*INSTRUCTIONS, *WORDING),
}


class Sectioned(Verb):
    """Lists its many flags in `SECTIONS`. Typer groups flags only in Rich's help, which is slow and draws boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        left = {one.name: record for one in parameters if (record := one.get_help_record(ctx))}
        arguments = [one.name for one in parameters if one.param_type_name == "argument"]
        for title, names in {"Arguments": arguments, **SECTIONS, "Other options": list(left)}.items():
            if records := [left.pop(name) for name in names if name in left]:
                with formatter.section(title):
                    formatter.write_dl(records)
