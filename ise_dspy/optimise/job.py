"""A compile's inputs, read and checked. Making one costs no call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ise_dspy.data.load import Splits
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError
from ise_dspy.fitting.figures import Scorebook
from ise_dspy.models.model import Model
from ise_dspy.optimise.optimisers.base import Optimiser
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import demo_groups, outside, thirds
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.moving import scorebook_of


@dataclass(frozen=True)
class Job:
    """`state` is the incoming program without its calibration, and `came_from` is its file."""

    state: State
    came_from: ProgramFile
    data: Splits
    optimiser: Optimiser
    roles: Mapping[Role, Model]
    options: Options

    @cached_property
    def thirds(self) -> list[list[Row]]:
        return thirds(self.data.train, self.data.validation, self.options.split_seed)

    @cached_property
    def searchable(self) -> list[Row]:
        """The training rows that are not kept to judge, and whose answers the incoming demos do not give away."""
        return outside(
            self.data.train, {row.group for row in self.thirds[-1]} | demo_groups([self.state], self.data.train)
        )

    @cached_property
    def taught(self) -> list[str]:
        """The fingerprints of the rows on which the incoming prompts were tuned."""
        return book.taught if (book := scores_of(self.came_from)) else []

    @cached_property
    def taught_groups(self) -> set[str]:
        taught = set(self.taught)
        return {row.group for row in self.data.development if fingerprint(row.scenario) in taught} if taught else set()


def scores_of(file: ProgramFile) -> Scorebook | None:
    """A compile is the cure for scores that are missing or damaged, so it must not ask for them."""
    try:
        return scorebook_of(file)
    except InputError:
        return None
