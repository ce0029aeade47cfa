"""The options before any verb. `--import` runs a user's Python file, so that its variants can be named."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

import ise_dspy
from ise_dspy.errors import InputError, IseError


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ise {ise_dspy.__version__}")
        raise typer.Exit


def import_files(
    files: Annotated[
        list[Path] | None,
        typer.Option("--import", metavar="FILE", help="Run a Python file that calls ise.register_variant. Repeatable."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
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
