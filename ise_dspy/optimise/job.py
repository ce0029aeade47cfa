"""A compile's inputs, read and checked. Making one costs no call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ise_dspy.data.load import Splits
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.models.model import Model
from ise_dspy.optimise.incumbent import Incumbent
from ise_dspy.optimise.optimisers.base import Optimiser
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.rows import THIRDS, demo_groups, groups_with, held_out, outside, rarer_count
from ise_dspy.programs.file import ProgramFile, Role

LEAST_ANSWERS = 3  # Of each label.


@dataclass(frozen=True)
class Job:
    state: State  # The starting program, without its calibration.
    source: ProgramFile  # Its file.
    scores: Scorebook | None  # Those that its file holds.
    data: Splits
    optimiser: Optimiser
    roles: Mapping[Role, Model]
    options: Options
    incumbent: Incumbent | None

    @property
    def mostly_by_model(self) -> bool:
        rows = [row for row in self.data.development if row.label_source != "feedback"]
        return 2 * sum(row.label_source == "model" for row in rows) > len(rows)

    @cached_property
    def answers(self) -> list[Row]:
        """The test rows, if people labelled them and a model labelled most of the others."""
        return self.data.test if self.mostly_by_model and not self.data.facts.model_scored else []

    @property
    def by_sample(self) -> bool:
        """Whether people's answers set the operating point, in place of the development rows."""
        return rarer_count(self.answers) >= LEAST_ANSWERS

    @property
    def deciding_roles(self) -> dict[Role, Model]:
        return {role: model for role, model in self.roles.items() if role != "teacher"}

    @property
    def reads_hidden_state(self) -> bool:
        return self.options.hidden_states and any(model.embedded for model in self.deciding_roles.values())

    @cached_property
    def held_out(self) -> list[Row]:
        """The third of the development rows that no search sees. Rows that an earlier search saw cannot be in it."""
        train, validation = (outside(rows, self.tuned_groups) for rows in (self.data.train, self.data.validation))
        every = round(THIRDS * (len(train) + len(validation)) / len(self.data.development))
        return held_out(train, validation, self.options.split_seed, max(every, 1))

    @cached_property
    def searchable(self) -> list[Row]:
        """The training rows that are not held out, and whose labels the starting prompt's demos do not give away."""
        barred = {row.group for row in self.held_out} | demo_groups([self.state], self.data.train)
        return outside(self.data.train, barred)

    @cached_property
    def tuned_on(self) -> set[str]:
        """The fingerprints of the rows that earlier searches for the starting prompt have seen."""
        return set(self.scores.taught if self.scores else ())

    @cached_property
    def tuned_groups(self) -> set[str]:
        return groups_with(self.tuned_on, self.data.development)
