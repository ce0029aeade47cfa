"""Put questions to a person in a terminal, one key a row. They go to standard error, which leaves room for --json."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import typer

from ise_dspy.data.rows import Label
from ise_dspy.data.tables import printable
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable

ANSWERS: dict[str, Label] = {"a": "ACT", "y": "ACT", "1": "ACT", "n": "ABSTAIN", "b": "ABSTAIN", "0": "ABSTAIN"}
SKIP, UNDO, QUIT = "s", "u", "q"
CONTEXT_WIDTH = 300
PROMPT = "Speak up?  [y] ACT  [n] ABSTAIN  [s] skip  [u] undo  [q] quit"


def ask_in_terminal(
    table: LabelTable, questions: Sequence[Entry], save: Callable[[Mapping[Entry, Label | None]], None]
) -> int:
    """Call `save` with the answers after each change, and return how many were given."""
    before = [replace(entry) for entry in questions]
    answers: dict[Entry, Label | None] = dict.fromkeys(questions)
    index, total = 0, len(questions)
    while True:
        if index < total:
            typer.secho(f"\n{index + 1:,} of {total:,}", err=True, dim=True)
            for name, value in table.context(questions[index]).items():
                if value:
                    typer.secho(printable(f"{name}: {' '.join(value.split())[:CONTEXT_WIDTH]}"), err=True, dim=True)
            typer.echo(printable(questions[index].scenario), err=True)
        typer.secho(PROMPT if index < total else "That was the last.  [u] undo  [q] finish", err=True, bold=True)
        key = _key(finishing=index == total)
        if key == QUIT:
            return sum(map(bool, answers.values()))
        if key == UNDO:
            index = max(index - 1, 0)
            questions[index].copy_label(before[index])
            answers[questions[index]] = None
            save(answers)
            continue
        if key in ANSWERS:
            questions[index].answer(ANSWERS[key])
            answers[questions[index]] = ANSWERS[key]
            save(answers)
        typer.secho(ANSWERS.get(key, "Skipped"), err=True, fg="cyan")
        index += 1


def _key(*, finishing: bool) -> str:
    """The next key that means something. Keys may be piped in too, and the end of them is the end of the questions."""
    while True:
        try:
            key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower()
        except EOFError:
            return QUIT
        if not key or (finishing and key != UNDO and (sys.stdin.isatty() or not key.isspace())):
            return QUIT
        if key in (*ANSWERS, SKIP, UNDO, QUIT):
            return key
