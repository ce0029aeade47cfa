"""The options of a compile. The command line, a recipe and Python all build this one object."""

import os
from typing import Any, Literal, Self

import dspy
from pydantic import Field, field_validator

from ise_dspy.data.options import DataOptions
from ise_dspy.fitting.goal import GoalOptions
from ise_dspy.programs.program import ProgramOptions

Effort = Literal["light", "medium", "heavy"]
DEFAULT_OPTIMISER = "gepa"


class Options(ProgramOptions, DataOptions, GoalOptions):
    optimiser: Any = DEFAULT_OPTIMISER  # A name, or an object with DSPy's `compile`.
    effort: Effort = "light"
    optimiser_settings: dict[str, Any] = Field(default_factory=dict)
    require_demos: bool = False

    teacher: str | dspy.BaseLM | None = None
    teacher_api_base: str | None = Field(None, repr=False)
    teacher_api_key_env: str | None = Field(None, repr=False)
    teacher_price: Any = None

    hidden_states: bool = True
    screen: bool | None = None  # A program that has one keeps it, unless told otherwise.
    encoder: str | None = None  # The screen's: a model's name, a folder or "none". By default, the language chooses.

    @property
    def optimiser_name(self) -> str:
        return self.optimiser if isinstance(self.optimiser, str) else type(self.optimiser).__name__

    def without_search(self) -> Self:
        return self.model_copy(update={"optimiser": "none", "optimiser_settings": {}, "require_demos": False})

    @field_validator("encoder", mode="before")
    @classmethod
    def _a_path_is_a_name(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("optimiser", "effort", "language", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value
