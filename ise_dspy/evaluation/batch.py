"""Decide many scenarios that have no labels."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from ise_dspy.data.inputs import read_inputs
from ise_dspy.data.options import DataOptions
from ise_dspy.errors import BadReplyError, IseError
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.programs.program import Program, ProgramOptions, models_of
from ise_dspy.programs.verdict import reach_verdict


class BatchOptions(ProgramOptions, DataOptions):
    """All that it takes to run a program over a file."""


def decide_all(program: Program, source: str, options: DataOptions) -> Iterator[dict[str, Any]]:
    """Each verdict with its `id`, in order. A row that fails has a null `decision` and an `error`, and the rest go on.

    Whatever went wrong is raised at the end, once every finished verdict has been given.
    """
    models, module = models_of(program), program.module
    inputs = read_inputs(source, options, module.record_fields)

    def decide(item: tuple[str, str]) -> tuple[str, Any]:
        try:
            return item[0], reach_verdict(module, models, item[1])
        except IseError as error:
            return item[0], error

    def verdicts() -> Iterator[dict[str, Any]]:
        failures = []
        with closing(in_order(decide, takewhile(lambda _: not models.meter.stopped, inputs), models)) as results:
            for name, result in results:
                if not isinstance(result, IseError):
                    yield {"id": name, **asdict(result)}
                elif isinstance(result, BadReplyError) or not models.meter.stopped:
                    failures.append((name, result))
                    yield {"id": name, "decision": None, "error": str(result)}
        models.meter.raise_if_stopped()
        if failures:
            name, error = failures[0]
            raise type(error)(f"Rows without a verdict: {len(failures):,}. The first is {name}. {error}")

    return verdicts()


def record_in(scenario: Any, program: Program) -> Any:
    """For a program that was compiled on records, a JSON object on the command line is one."""
    with suppress(ValueError, RecursionError):
        if program.module.record_fields and isinstance(record := json.loads(scenario), dict):
            return record
    return scenario
