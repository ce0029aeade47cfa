"""Decide many scenarios that have no labels."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ise_dspy.data.options import DataOptions
from ise_dspy.errors import InputError, IseError
from ise_dspy.evaluation.runner import run_each
from ise_dspy.programs.program import Program, ProgramOptions, models_of
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Verdict


class BatchOptions(ProgramOptions, DataOptions):
    """All that it takes to run a program over a file."""


def decide_all(
    program: Program, inputs: Iterable[tuple[str, str]], threshold: float | None = None
) -> Iterator[dict[str, Any]]:
    """Each verdict with its `id`, in order. A row that fails has a null `decision` and an `error`, and the rest go on.

    Whatever went wrong is raised at the end, once every finished verdict has been given.
    """
    models = models_of(program)

    def verdicts() -> Iterator[dict[str, Any]]:
        failures = []
        for name, result in decide_each(program, models, inputs, threshold):
            if isinstance(result, Verdict):
                yield {"id": name, **asdict(result)}
            else:
                failures.append((name, result))
                yield {"id": name, "decision": None, "error": str(result)}
        if failures:
            raise failure_of(failures)

    return verdicts()


def decide_each(
    program: Program, models: Models, inputs: Iterable[tuple[str, str]], threshold: float | None = None
) -> Generator[tuple[str, Verdict | IseError], None, None]:
    """For each name and scenario, in order, the verdict or that row's own fault."""
    with closing(run_each(program.module, models, inputs, threshold)) as attempts:
        for name, attempt in attempts:
            result = attempt.result
            yield name, result if isinstance(result, IseError) else Verdict.of(result, program.module, threshold)


def failure_of(failures: Sequence[tuple[str, IseError]]) -> IseError:
    name, error = failures[0]
    return type(error)(f"Rows without a verdict: {len(failures):,}. The first is {name}. {error}")


def check_apart(out: Path, *sources: object) -> None:
    """Refuse to write over a file that the run reads."""
    for source in sources:
        with suppress(OSError, ValueError):
            if isinstance(source, str | os.PathLike) and out.samefile(source):
                raise InputError(f"Writing to {out} would overwrite a file that this run reads. Choose another path.")
