"""`ise --import FILE`: run a user's Python file, so that the variants which it registers can be named."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from ise_dspy.errors import InputError, IseError


def import_files(
    files: Annotated[
        list[Path] | None,
        typer.Option("--import", metavar="FILE", help="Run a Python file that calls ise.register_variant. Repeatable."),
    ] = None,
) -> None:
    for path in files or ():
        if not path.is_file():
            raise InputError(f"Cannot find {path} to import. Give the path of a Python file.")
        sys.path.append(str(path.resolve().parent))  # For its own imports.
        try:
            runpy.run_path(str(path), run_name=f"imported_{path.stem}")
        except IseError:
            raise
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            place = f", line {lines[-1]}" if lines else ""
            raise InputError(f"Cannot import {path}{place}: {type(error).__name__}: {error}") from None
