"""Decide many scenarios that have no labels."""

import json
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ise_dspy.data.cells import is_chat
from ise_dspy.data.options import DataOptions
from ise_dspy.deliberators.records import scenario_text
from ise_dspy.errors import BadReplyError, InputError, IseError
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.programs.program import Program, ProgramOptions, models_of
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import Verdict, checked_text, reach_verdict, screen_verdict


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
    module = program.module
    finished: dict[int, tuple[str, Verdict | IseError]] = {}

    def numbered() -> Iterator[tuple[int, tuple[str, str]]]:
        _kept_open = sys.stdin  # Python aborts if, on its way out, it closes the stream that this thread waits on.
        yield from enumerate(inputs)

    def decide(item: tuple[int, tuple[str, str]]) -> int:
        index, (name, scenario) = item
        try:
            settled = screen_verdict(module, scenario, threshold)
            finished[index] = name, settled or reach_verdict(module, models, scenario, threshold)
        except (BadReplyError, InputError) as error:
            if isinstance(error, InputError):
                models.meter.raise_if_stopped()  # A wrong model name is no fault of this row.
            finished[index] = name, error
        return index

    try:
        with closing(in_order(decide, numbered(), models)) as indices:
            yield from map(finished.pop, indices)
    except (IseError, KeyboardInterrupt):
        yield from map(finished.pop, sorted(finished))  # They were waiting behind a row that will now never finish.
        raise


def failure_of(failures: Sequence[tuple[str, IseError]]) -> IseError:
    name, error = failures[0]
    return type(error)(f"Rows without a verdict: {len(failures):,}. The first is {name}. {error}")


def check_apart(out: Path, *sources: object) -> None:
    """Refuse to write over a file that the run reads."""
    for source in sources:
        with suppress(OSError, ValueError):
            if isinstance(source, str | os.PathLike) and out.samefile(source):
                raise InputError(f"Writing to {out} would overwrite a file that this run reads. Choose another path.")


def typed_text(scenario: str, record_fields: Sequence[str]) -> str:
    """JSON on the command line is a chat if it is a list of objects, and a record for a program compiled on records."""
    with suppress(ValueError, RecursionError):
        value = json.loads(scenario)
        if is_chat(value) or (record_fields and isinstance(value, dict)):
            scenario = scenario_text(value, record_fields)
    return checked_text(scenario, record_fields)
