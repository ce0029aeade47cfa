"""Write docs/cli.md from `--help`. `make docs` runs this, and a test checks that the page is current."""

from functools import cache

from typer.testing import CliRunner

from ise_dspy.cli import app

OPENING = """\
# Command line

This page is the output of `--help`; `make docs` writes it.
Exit codes are in [programs.md](programs.md#errors-and-exit-codes).
"""


@cache
def reference() -> str:
    commands = [[], *([command.callback.__name__] for command in app.registered_commands)]
    sections = [OPENING]
    for words in commands:
        shown = CliRunner().invoke(app, [*words, "--help"], prog_name="ise", terminal_width=118).stdout
        sections.append(f"## {' '.join(['ise', *words])}\n\n```text\n{shown.rstrip()}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
