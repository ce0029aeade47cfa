from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import GOAL, Flag, Json, with_flags
from ise_dspy.errors import InputError


@with_flags(*GOAL, Flag("threshold", float, "X", "Act from this P(ACT) up, in place of a goal."))
def threshold(
    program: Annotated[Path, typer.Argument(help="A program file.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the moved program.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show a program's operating points, or move it to the one that a goal asks for. It needs no data and no call.

    Example: ise threshold program.json --max-fpr 0.05 --out careful.json
    """
    if out and not options:
        raise InputError("Say where to move the program: give a goal, such as --max-fpr 0.05, or --threshold X.")

    from ise_dspy.programs.file import ProgramFile
    from ise_dspy.programs.moving import MoveOptions, moved, operating_points
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.points import show_move, show_points

    file = ProgramFile.read(program)
    if not options:
        points = operating_points(file)
        print_json({"points": points, "notices": file.notices}) if as_json else show_points(points, file, program)
        return
    new = moved(file, MoveOptions.of(options))
    if out:
        new.write(out)
    print_json(new.figures) if as_json else show_move(file, new, out)
