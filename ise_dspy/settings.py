"""The base of every group of options, so that the command line, a recipe and Python are checked alike."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ise_dspy.errors import InputError, first_problem, unknown_name


class Settings(BaseModel):
    """Frozen options. Each layer declares its own, with their defaults, and `Options` inherits them all."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Check a user's values. `None` means "not given"."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown_name("option", str(name), cls.model_fields)
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"Bad option: {first_problem(error)}.") from None
