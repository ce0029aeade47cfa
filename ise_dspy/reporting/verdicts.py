"""Write a stream of verdicts, each as soon as it is reached, so that stopping early loses none."""

from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from typing import Any

from ise_dspy.errors import InputError, IseError
from ise_dspy.files import check_writable
from ise_dspy.reporting import console


def write_verdicts(verdicts: Iterator[dict[str, Any]], out: Path | None, *, as_json: bool) -> None:
    """JSONL to `out`, where `-` is standard output. Standard output is otherwise a line each, or one JSON list."""
    piped = out == Path("-")
    if piped and as_json:
        raise InputError("--json prints a list and `--out -` prints lines. Choose one.")
    if out and not piped:
        check_writable(out)
    try:
        with ExitStack() as stack:
            file: FileIO | None = None
            if as_json:
                print("[", end="")
                stack.callback(print, "\n]")
            for index, verdict in enumerate(verdicts):
                if piped:
                    print(console.as_json(verdict), flush=True)
                    continue
                if out:  # Opened at the first verdict, so that a run which fails at once leaves an earlier file alone.
                    file = file or stack.enter_context(FileIO(out, "w"))
                    _append(file, f"{console.as_json(verdict)}\n".encode())
                if as_json:
                    print(f"{',' if index else ''}\n{console.as_json(verdict)}", end="", flush=True)
                else:
                    console.say(_line(verdict))
    except BrokenPipeError:
        raise  # The reader has seen enough, and the command line ends quietly.
    except OSError as error:
        raise IseError(
            f"Cannot write {error.filename or 'the verdicts'}: {error.strerror}. Make room or choose another path, "
            "and repeat the command: replies already paid for come from the cache."
        ) from None


def _append(file: FileIO, line: bytes) -> None:
    """All of a line, or none of it."""
    start = file.tell()
    try:
        while line:
            line = line[file.write(line) :]
    except OSError as error:
        file.truncate(start)
        raise OSError(error.errno, error.strerror, str(file.name)) from None


def _line(verdict: dict[str, Any]) -> str:
    name = " ".join(verdict["id"].split())  # One line a verdict, so that no id can pass for another's.
    if verdict["decision"] is None:
        return f"{name}  no verdict: {verdict['error']}"
    remark = "" if verdict["calibrated"] else "  uncalibrated"
    if verdict["decision"] != verdict["own_decision"]:
        remark = f"  overrules the model's own {verdict['own_decision']}"
    return f"{name}  {verdict['decision']:7}  P(ACT) {verdict['probability']:.2f}{remark}"
