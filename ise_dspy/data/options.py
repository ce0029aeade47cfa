"""The options that say how to read, split and sample someone's rows."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from ise_dspy.data.tables import column_key
from ise_dspy.settings import Settings


class DataOptions(Settings):
    """Column names and labels match in any letter case."""

    scenario_column: tuple[str, ...] = ("scenario",)
    label_column: str = "label"
    act_label: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    skip_unlabelled: bool = False
    limit: int | None = Field(default=None, ge=1)
    split_seed: int = 0

    @field_validator("scenario_column", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value or ("scenario",)

    @field_validator("act_label", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        # YAML reads `yes` as a boolean and `1` as a number.
        return str(value) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _label_stays_out_of_the_prompt(self) -> Self:
        if column_key(self.label_column) in map(column_key, self.scenario_column):
            raise ValueError("--scenario-column names the label column, which would show the model the answer")
        return self
