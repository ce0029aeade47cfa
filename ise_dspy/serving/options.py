"""What a service adds to a program's options."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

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


def _seconds_of_the_day(hours: Any) -> tuple[int, int]:
    clock = r"([01]?\d|2[0-4])(?::([0-5]\d))?"
    found = re.fullmatch(rf"\s*{clock}\s*[-–]\s*{clock}\s*", str(hours))
    if found is None:
        raise ValueError("give a start and an end on the 24-hour clock, such as 22:00-07:00")
    start, end = ((int(found[part]) * 3600 + int(found[part + 1] or 0) * 60) % 86_400 for part in (1, 3))
    if start == end:
        raise ValueError("the start and the end must differ. To hold everything, give --max-per-day 0")
    return start, end


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("give the IANA name of a time zone, such as Europe/Paris or Asia/Shanghai") from None


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=100 * 365 * 86_400)]
Hours = Annotated[tuple[int, int], BeforeValidator(_seconds_of_the_day)]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_known_zone)]


class ServiceOptions(ProgramOptions):
    """`max_calls` and `max_cost` bind one decision. The daily caps on spending go by UTC's days."""

    log: str | Path | None = Field(None, repr=False)  # A URL may hold a password.
    log_text: bool = True
    cooldown: Duration = 0
    max_per_day: int | None = Field(None, ge=0)
    quiet_hours: Hours | None = None
    timezone: Zone = "UTC"
    repeat_window: Duration = 3600
    encoder: str | None = None
    max_daily_calls: int | None = Field(None, ge=0)
    max_daily_cost: Dollars | None = None
    explore: Fraction = 0
    fallback: Literal["screen", "abstain"] | None = None
    timeout: Duration | None = Field(None, gt=0, le=86_400)
    max_in_flight: int | None = Field(None, ge=1)
    retry_for: float | None = Field(2, ge=0)  # Someone is waiting, and the next event will try again.

    @property
    def limits_users(self) -> bool:
        return bool(self.cooldown or self.quiet_hours) or self.max_per_day is not None
