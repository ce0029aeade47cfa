"""A program as one export format can carry it."""

from ise_dspy.deliberators.tiers.cascade import ExportFormat
from ise_dspy.errors import InputError, IseError
from ise_dspy.fitting.goal import Goal
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.moving import placed_anew, scorebook_of


def carried(file: ProgramFile, format: ExportFormat) -> ProgramFile:
    """Without the tiers that the format lacks, and with bands, a threshold and figures of its own. It takes no call."""
    cascade = file.deliberator.calibration
    if cascade is None:
        return file
    lighter = file.model_copy(update={"deliberator": file.deliberator.but(calibration=cascade.exported(format))})
    if format not in cascade.for_export:
        return lighter
    book = scorebook_of(file)
    set_by_user = file.goal == Goal() and cascade.threshold != book.points(file.goal)["compiled"].threshold
    book = book.with_method("compiled", book.method(book.development, format), book.method(book.test, format))
    try:
        return placed_anew(lighter, book, file.goal, cascade.threshold if set_by_user else None, keep_bands=False)
    except IseError as error:
        raise InputError(f"--format {format} cannot carry every tier of this program. Without them: {error}") from None
