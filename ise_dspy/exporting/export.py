"""Write a program in a form that runs without this package."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import cast

from ise_dspy.deliberators.tiers.cascade import ExportFormat
from ise_dspy.errors import InputError, IseError, unknown_name
from ise_dspy.exporting.card import card
from ise_dspy.exporting.folder import write_folder
from ise_dspy.exporting.package import PACKAGE, package_files
from ise_dspy.exporting.prompts import prompts_files
from ise_dspy.exporting.target import Target
from ise_dspy.fitting.goal import Goal
from ise_dspy.models.providers import DECISIONS
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.modules import warn_if_stale
from ise_dspy.programs.moving import placed_anew, scorebook_of
from ise_dspy.programs.program import ProgramOptions, Source, starting_point
from ise_dspy.programs.variants import BUILT_IN, WordingOptions, untuned

FORMATS: dict[ExportFormat, Callable[[ProgramFile], dict[str, str]]] = {"dspy": package_files, "prompts": prompts_files}


def export(program: Source, out: str | os.PathLike[str], *, format: str = "dspy") -> Path:
    """Export a program file, a `Program` or an untuned variant, and return the folder that holds it. No call is made.

    `dspy` writes the package `out/deliberator`, or `out` itself if it has that name. `prompts` writes `prompts.json`
    and `decide.mjs` in `out`. An earlier export is replaced, and no other file is touched.
    """
    format = cast(ExportFormat, str(format).strip().lower())
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    whole, _ = starting_point(program, ProgramOptions())
    file = _for_format(whole, format)
    if not file.needs_model and file.deliberator.variant not in BUILT_IN:
        file = _screen_alone(file)
    _check_exportable(file, format)
    warn_if_stale(file)
    folder = Path(out)
    if format == "dspy" and folder.absolute().name != PACKAGE:
        folder /= PACKAGE
    write_folder(folder, FORMATS[format](file) | {"CARD.md": card(file, format, whole)})
    return folder


def _for_format(file: ProgramFile, format: ExportFormat) -> ProgramFile:
    """The program without the tiers that the format lacks, and with bands, a threshold and figures of its own."""
    cascade = file.deliberator.calibration
    if cascade is None:
        return file
    lighter = file.model_copy(update={"deliberator": file.deliberator.but(calibration=cascade.exported(format))})
    if format not in cascade.for_export:
        return lighter
    book = scorebook_of(file)
    set_by_user = file.goal == Goal() and cascade.threshold != book.point("compiled", file.goal).threshold
    book = book.with_method("compiled", book.method(book.development, format), book.method(book.test, format))
    try:
        return placed_anew(lighter, book, file.goal, cascade.threshold if set_by_user else None, keep_bands=False)
    except IseError as error:
        raise InputError(f"--format {format} cannot carry every tier of this program. Without them: {error}") from None


def _screen_alone(file: ProgramFile) -> ProgramFile:
    """The user's code would never run, so one of our variants can stand behind the screen."""
    kept = {name: getattr(file.deliberator, name) for name in ("calibration", "record_fields")}
    return file.model_copy(update={"deliberator": untuned("direct", WordingOptions()).but(**kept)})


def _check_exportable(file: ProgramFile, format: str) -> None:
    state = file.deliberator
    if state.variant not in BUILT_IN and not state.module:
        raise InputError(
            f"{state.variant} is a variant of your own, and an export cannot carry its code. "
            "Save the program, and run it with ise.register_variant and ise.load."
        )
    if format == "prompts" and file.needs_model and Target.of(file).profile.provider.name == DECISIONS:
        raise InputError("A decision model takes no chat prompts. Export this program with --format dspy.")
    if state.calibration and state.calibration.reads_hidden_state:
        raise InputError(
            "This program's only readout uses hidden states, which no export can give. To export it, run: "
            "ise compile PROGRAM --optimiser none --no-hidden-states --data DATA --out NEW.json"
        )
