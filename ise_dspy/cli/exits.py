"""Turn a failure into one short message and its exit code."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

from ise_dspy.errors import IseError

GATE_FAILED = 4
INTERRUPTED = 130


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def with_exit_codes(verb: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(verb)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                verb(**arguments)
        except IseError as error:
            from ise_dspy.reporting.console import complain

            complain(str(error))
            raise typer.Exit(error.exit_code) from None
        except KeyboardInterrupt:
            sys.stdout.flush()
            print("\nInterrupted. Repeat the command to go on; cached replies are free.", file=sys.stderr, flush=True)
            os._exit(INTERRUPTED)  # A normal exit would wait for every request in flight.

    return run
