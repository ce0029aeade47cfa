"""Put questions to a person in a terminal, one key a row. They go to standard error, which leaves room for --json."""

import sys

import typer
from rich.rule import Rule

from ise_dspy.data.rows import Label
from ise_dspy.labelling.questions import Interview
from ise_dspy.reporting.console import console, plain

ANSWERS: dict[str, Label] = {"a": "ACT", "y": "ACT", "1": "ACT", "n": "ABSTAIN", "b": "ABSTAIN", "0": "ABSTAIN"}
SKIP, UNDO, QUIT = "s", "u", "q"
PROMPT = "Speak up?  [y] ACT  [n] ABSTAIN  [s] skip  [u] undo  [q] quit"


def converse(interview: Interview) -> None:
    screen, index, total = console(sys.stderr), 0, len(interview.scenarios)
    while index <= total:
        if index < total:
            screen.print(Rule(f"{index + 1:,} of {total:,}", align="left", style="dim"))
            screen.print(plain(interview.scenarios[index]), soft_wrap=True)
        screen.print(plain(PROMPT if index < total else "That was the last.  [u] undo  [q] finish", "bold"))
        key = _key(finishing=index == total)
        if key == QUIT:
            return
        if key == UNDO:
            index = max(index - 1, 0)
            interview.answer(index, None)
            continue
        if key in ANSWERS:
            interview.answer(index, ANSWERS[key])
        screen.print(plain(ANSWERS.get(key, "Skipped"), "cyan"))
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
