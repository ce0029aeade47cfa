"""Print to a terminal. Whatever came from a user or a model stays text: no markup and no control codes."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ise_dspy.data.tables import CONTROL, printable

PIPED_WIDTH = 120


def console(stream: TextIO | None = None) -> Console:
    """It keeps the stream that it is given, so it still draws while an optimiser's output is redirected."""
    stream = stream or sys.stdout
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def say(value: object = "", style: str = "") -> None:
    """A line of prose. The terminal wraps it, so a command in it can still be copied."""
    console().print(value if isinstance(value, Text) else plain(value, style), soft_wrap=True)


def one_stream() -> bool:
    """Whether standard output and standard error go to one place, where a line sent to both would show twice."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False


def heading(title: str) -> None:
    say()
    say(title, "bold")


def indented(content: RenderableType, by: int = 2) -> None:
    console().print(Padding(content, (0, 0, 0, by), expand=False))


def show_error(message: str) -> None:
    console(sys.stderr).print(Text.assemble(("Error: ", "bold red"), plain(message)), soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, words: int = 1, bold: str = "") -> None:
    """The first `words` columns are aligned left, and the rest are numbers. The row named `bold` stands out."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(plain(header), justify="left" if index < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row), style="bold" if row[0] == bold else "")
    console().print(table)


def show_records(records: Sequence[Mapping[str, str]], *, words: int = 1, bold: str = "") -> None:
    """A table whose headings are the keys."""
    show_table(list(records[0]), [list(record.values()) for record in records], words=words, bold=bold)


def show_notes(warnings: Sequence[str], notices: Sequence[str]) -> None:
    if warnings or notices:
        say()
    for warning in warnings:
        say(f"Warning: {warning}", "yellow")
    for notice in notices:
        say(notice, "italic")


def as_json(value: Any, indent: int | None = None) -> str:
    text = json.dumps(to_jsonable_python(value), ensure_ascii=False, indent=indent)
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: Any) -> None:
    print(as_json(value, indent=2))
