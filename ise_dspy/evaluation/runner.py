"""Run a deliberator over many scenarios at once. Evaluating, compiling, labelling and deciding a file all use this."""

import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from ise_dspy.deliberators.deliberation import Deliberation
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stages.stage import Call, logged_calls
from ise_dspy.errors import BadReplyError, InputError, IseError
from ise_dspy.evaluation.parallel import in_order
from ise_dspy.programs.roles import Models
from ise_dspy.programs.verdict import deliberate, screen

Key = TypeVar("Key")


@dataclass(frozen=True)
class Attempt:
    """The calls that one scenario took, and its result, or else an error that concerns this scenario alone."""

    calls: Sequence[Call]
    result: Deliberation | IseError


def run_each(
    module: Deliberator, models: Models, scenarios: Iterable[tuple[Key, str]], threshold: float | None = None
) -> Generator[tuple[Key, Attempt], None, None]:
    """In order. An outage or a spent budget is raised, once every finished attempt has been given."""
    finished: dict[int, tuple[Key, Attempt]] = {}

    def numbered() -> Iterator[tuple[int, tuple[Key, str]]]:
        _kept_open = sys.stdin  # Python aborts if, on its way out, it closes the stream that this thread waits on.
        yield from enumerate(scenarios)

    def attempt(item: tuple[int, tuple[Key, str]]) -> int:
        index, (key, scenario) = item
        result: Deliberation | IseError
        with logged_calls() as calls:
            try:
                result = deliberate(module, models, screen(module, scenario, threshold), threshold)
            except (BadReplyError, InputError) as error:
                if isinstance(error, InputError):
                    models.meter.raise_if_stopped()  # A wrong model name is no fault of this row.
                result = error
        finished[index] = key, Attempt(calls, result)
        return index

    try:
        with closing(in_order(attempt, numbered(), models)) as indices:
            yield from map(finished.pop, indices)
    except (IseError, KeyboardInterrupt):
        yield from map(finished.pop, sorted(finished))  # They were waiting behind a row that will now never finish.
        raise
