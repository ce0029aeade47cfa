"""What every optimiser declares."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ise_dspy.data.rows import LABELS, Row
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError
from ise_dspy.optimise.demos import has_demos
from ise_dspy.optimise.options import Effort
from ise_dspy.optimise.rows import split_sizes
from ise_dspy.optimise.search import ATTEMPTS_PER_DEMO, Proposal, Search
from ise_dspy.settings import Settings


class Count(NamedTuple):
    """How many are likely, and how many there can be."""

    expected: float = 0
    most: float = 0


class Work(NamedTuple):
    """A search's size, for a dry run."""

    runs: Count = Count()  # Whole decisions by the target.
    teacher_runs: Count = Count()
    proposals: Count = Count()
    finalists: Count = Count()
    demos: int = 0
    rows_read: Count = Count()  # By each proposal, beside its examples.
    added_characters: float = 0  # To the instructions, and so to every call that tries them.
    skipped_rows: float = 0  # The starting prompt is never run on these.


class Size(NamedTuple):
    """What a search has to work on."""

    stages: int
    rarer: int  # The training rows that may be searched and have the rarer label.
    development: float

    def split_rows(self, training: int, validation: int) -> tuple[int, int]:
        return split_sizes(self.rarer, training, validation)


class Optimiser(Settings):
    """Its fields are its settings, with DSPy's names where DSPy has one. Their defaults are the light effort."""

    efforts: ClassVar[Mapping[Effort, Mapping[str, Any]]] = {}
    makes_demos: ClassVar[bool] = False
    asks_a_teacher: ClassVar[bool] = True
    starts_on_held_out: ClassVar[bool] = False  # It needs the starting prompt's replies on the held-out rows alone.
    trusts_the_model: ClassVar[bool] = True  # It learns from the model's answers, so is wasted if they are at chance.

    def check(self, state: State, train: Sequence[Row]) -> None:
        """Refuse, before any call, what it cannot work on."""
        if not state.stages:
            raise InputError(f"{state.variant} holds no dspy.Predict for a search to tune. Use --optimiser none.")
        if missing := set(LABELS) - {row.label for row in train}:
            beside = " outside the groups of the program's demos" if has_demos(state) else ""
            raise InputError(
                f"A search needs training rows of both labels, and there is no {' or '.join(sorted(missing))} "
                f"row{beside}. Add training rows, or use --optimiser none."
            )

    def propose(self, search: Search) -> Proposal:
        raise NotImplementedError

    def work(self, size: Size) -> Work:
        raise NotImplementedError


def bootstrap_runs(per_label: int) -> Count:
    return Count(2 * per_label * 1.3, 2 * per_label * (ATTEMPTS_PER_DEMO + 1))
