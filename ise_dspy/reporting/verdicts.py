"""Write a stream of verdicts, each as soon as it is reached, so that stopping early loses none."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

from ise_dspy.errors import InputError
from ise_dspy.files import check_writable
from ise_dspy.reporting import console


def write_verdicts(verdicts: Iterator[dict[str, Any]], out: Path | None, *, as_json: bool) -> None:
    """JSONL to `out`, where `-` is standard output. Standard output is otherwise a line each, or one JSON list."""
    piped = out == Path("-")
    if piped and as_json:
        raise InputError("--json prints a list and `--out -` prints lines. Choose one.")
    with ExitStack() as stack:
        lines: TextIO | None = sys.stdout if piped else None
        if out and not piped:
            check_writable(out)
        if as_json:
            print("[", end="")
            stack.callback(print, "\n]")
        for index, verdict in enumerate(verdicts):
            if out:  # Opened at the first verdict, so that a run which fails at once leaves an earlier file alone.
                lines = lines or stack.enter_context(out.open("w", encoding="utf-8"))
                print(console.as_json(verdict), file=lines, flush=True)
            if as_json:
                print(f"{',' * (index > 0)}\n{console.as_json(verdict)}", end="", flush=True)
            elif not piped:
                console.say(_line(verdict))


def _line(verdict: dict[str, Any]) -> str:
    name = " ".join(verdict["id"].split())  # One line a verdict, so that no id can pass for another's.
    if verdict["decision"] is None:
        return f"{name}  no verdict: {verdict['error']}"
    remark = "" if verdict["calibrated"] else "  uncalibrated"
    if verdict["decision"] != verdict["own_decision"]:
        remark = f"  overrules the model's own {verdict['own_decision']}"
    return f"{name}  {verdict['decision']:7}  P(ACT) {verdict['probability']:.2f}{remark}"
