"""What a service adds to a program's options."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ise_dspy.deliberators.stages.speech import Fraction
from ise_dspy.models.options import Dollars
from ise_dspy.programs.program import ProgramOptions

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _seconds(duration: Any) -> Any:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        return duration
    text = duration.strip().lower()
    if len(text) > 40 or not re.fullmatch(r"[\d.]+|([\d.]+ ?(ms|min|[smhdw]) ?)+", text):
        raise ValueError("give a length of time such as 30s, 10m, 1h30m or 7d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+) ?([a-z]*)", text))


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=100 * 365 * 86_400)]


class ServiceOptions(ProgramOptions):
    """`max_calls` and `max_cost` bind one decision. Days are UTC's."""

    log: str | Path | None = Field(None, repr=False)  # A URL may hold a password.
    log_text: bool = True
    cooldown: Duration = 0
    max_per_day: int | None = Field(None, ge=0)
    max_daily_calls: int | None = Field(None, ge=0)
    max_daily_cost: Dollars | None = None
    explore: Fraction = 0
    fallback: Literal["screen", "abstain"] | None = None
    timeout: Duration | None = Field(None, gt=0, le=86_400)
    max_in_flight: int | None = Field(None, ge=1)
    retry_for: float | None = Field(2, ge=0)  # Someone is waiting, and the next event will try again.

    @property
    def limits_users(self) -> bool:
        return bool(self.cooldown) or self.max_per_day is not None

    @property
    def caps_spending(self) -> bool:
        return self.max_daily_calls is not None or self.max_daily_cost is not None
