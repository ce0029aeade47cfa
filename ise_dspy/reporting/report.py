"""Write the report of a sweep's folder, or of one program."""

import os
from pathlib import Path
from typing import Any, Unpack

from ise_dspy.errors import InputError
from ise_dspy.evaluation.batch import BatchOptions
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.evaluation.retest import retest
from ise_dspy.files import check_writable, write_whole
from ise_dspy.keywords import BatchKeywords
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.program import Program, Source, file_of
from ise_dspy.reporting.leaderboard import as_latex, as_markdown
from ise_dspy.reporting.page.html import as_html
from ise_dspy.reporting.subjects import Subject, program_subject, results_of, sweep_subject
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.result import result_of

_FORMS = {".html": as_html, ".htm": as_html, ".md": as_markdown, ".tex": as_latex}


def report(source: Source, out: str | os.PathLike[str], *, data: Any = None, **options: Unpack[BatchKeywords]) -> Path:
    """Write one self-contained page, or the leaderboard alone if `out` ends in `.md` or `.tex`.

    `source` is a sweep's folder, a program file or a `Program`. A program holds no test rows, so give `data`, and any
    options of `evaluate`, to run it on them and list its errors.
    """
    write_report(source, Path(out), data, BatchOptions.of(options))
    return Path(out)


def write_report(source: Source, out: Path, data: Any, options: BatchOptions, progress: Progress = QUIET) -> Subject:
    if out.suffix.lower() not in _FORMS:
        raise InputError(f"Cannot tell what to write to {out}. End its name in .html, .md or .tex.")
    if not isinstance(source, str | os.PathLike | Program):
        raise InputError("A report is of a compiled program or a sweep's folder. Give what `ise.compile` returns.")
    check_writable(out)
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 (Path's raises on a long name)
        if data is not None:
            raise InputError("A sweep's folder holds its own rows, so --data does not apply. Leave it out.")
        folder = Folder(Path(source))
        subject = sweep_subject(folder, result_of(folder))
    else:
        path = Path("PROGRAM.json" if isinstance(source, Program) else source)
        stored = results_of(file_of(source) if isinstance(source, Program) else ProgramFile.read(path))
        again = (
            None if data is None else retest(source if isinstance(source, Program) else path, data, options, progress)
        )
        subject = program_subject(stored, path, again)
    write_whole(out, _FORMS[out.suffix.lower()](subject))
    return subject
