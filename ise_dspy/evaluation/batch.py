"""Decide many scenarios that have no labels."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ise_dspy.data.inputs import read_inputs
from ise_dspy.data.options import DataOptions
from ise_dspy.errors import BadReplyError, InputError, IseError
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.programs.program import Program, ProgramOptions, models_of
from ise_dspy.programs.verdict import Verdict, reach_verdict


class BatchOptions(ProgramOptions, DataOptions):
    """All that it takes to run a program over a file."""


def decide_all(program: Program, source: str, options: DataOptions) -> Iterator[dict[str, Any]]:
    """Each verdict with its `id`, in order. A row that fails has a null `decision` and an `error`, and the rest go on.

    Whatever went wrong is raised at the end, once every finished verdict has been given.
    """
    models, module = models_of(program), program.module
    inputs = read_inputs(source, options, module.record_fields)
    finished: dict[int, tuple[str, Verdict | IseError]] = {}
    failures: list[tuple[str, IseError]] = []

    def numbered() -> Iterator[tuple[int, tuple[str, str]]]:
        _kept_open = sys.stdin  # Python aborts if, on its way out, it closes the stream that this thread waits on.
        yield from enumerate(inputs)

    def decide(item: tuple[int, tuple[str, str]]) -> int:
        index, (name, scenario) = item
        try:
            finished[index] = name, reach_verdict(module, models, scenario)
        except (BadReplyError, InputError) as error:
            if isinstance(error, InputError):
                models.meter.raise_if_stopped()  # A wrong model name is no fault of this row.
            finished[index] = name, error
        return index

    def given(index: int) -> dict[str, Any]:
        name, result = finished.pop(index)
        if isinstance(result, Verdict):
            return {"id": name, **asdict(result)}
        failures.append((name, result))
        return {"id": name, "decision": None, "error": str(result)}

    def verdicts() -> Iterator[dict[str, Any]]:
        try:
            with closing(in_order(decide, numbered(), models)) as indices:
                yield from map(given, indices)
        except (IseError, KeyboardInterrupt):
            yield from map(given, sorted(finished))  # They were waiting behind a row that will now never finish.
            raise
        if failures:
            name, error = failures[0]
            raise type(error)(f"Rows without a verdict: {len(failures):,}. The first is {name}. {error}")

    return verdicts()


def check_apart(out: Path, *sources: object) -> None:
    """Refuse to write over a file that the run reads."""
    for source in sources:
        with suppress(OSError, ValueError):
            if isinstance(source, str | os.PathLike) and out.samefile(source):
                raise InputError(f"Writing to {out} would overwrite a file that this run reads. Choose another path.")


def record_in(scenario: Any, program: Program) -> Any:
    """For a program that was compiled on records, a JSON object on the command line is one."""
    with suppress(ValueError, RecursionError):
        if program.module.record_fields and isinstance(record := json.loads(scenario), dict):
            return record
    return scenario
