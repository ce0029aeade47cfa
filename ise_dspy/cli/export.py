from pathlib import Path
from typing import Annotated

import typer

from ise_dspy.cli.flags import Json, Program


def export(
    program: Program,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write in.")],
    format: Annotated[
        str, typer.Option(metavar="dspy|prompts", help="A Python package, or JSON and Node code for one-call variants.")
    ] = "dspy",
    as_json: Json = False,
) -> None:
    """Write a program in a form that runs without this package.

    Example: ise export program.json --format dspy --out agent
    """
    from ise_dspy.exporting.export import export
    from ise_dspy.reporting.console import print_json, say

    folder = export(program, out, format=format)
    if as_json:
        print_json({"folder": str(folder), "card": str(folder / "CARD.md")})
    else:
        say(f"Exported to {folder}. {folder / 'CARD.md'} has its scores and says how to run it.")
