"""The holds that depend on the moment: a cooldown, a limit on any 24 hours, and quiet hours."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ise_dspy.data.log_tables import DAY, Hold
from ise_dspy.serving.options import ServiceOptions

QUARTER_HOUR = 900


class Held(NamedTuple):
    """A hold and its reason. Only an event that waits, and not for ever, has a time `until` which it does."""

    hold: Hold
    reason: str
    until: float | None = None

    @property
    def waits(self) -> bool:
        return self.hold not in ("repeat", "taste")


def limit_at(now: float, interruptions: Sequence[float], timezone: str | None, options: ServiceOptions) -> Held | None:
    """Why the user may not be interrupted now, and the first moment at which no limit applies."""
    most, zone = options.max_per_day, ZoneInfo(timezone or options.timezone)
    if most == 0:
        return Held("daily_limit", "The daily limit allows no interruption.")
    cooldown_ends = interruptions[0] + options.cooldown if interruptions and options.cooldown else now
    day_ends = interruptions[most - 1] + DAY if most and len(interruptions) >= most else now
    until = _end_of_quiet_hours(max(now, cooldown_ends, day_ends), options.quiet_hours, zone)
    if until == now:
        return None
    if _quiet_seconds_left(now, options.quiet_hours, zone):
        return Held("quiet_hours", f"It is {datetime.fromtimestamp(now, zone):%H:%M} in {zone}, in quiet hours.", until)
    if day_ends > now:
        return Held("daily_limit", f"This user has had the most interruptions that 24 hours allow: {most}.", until)
    return Held("cooldown", f"This user's cooldown has {cooldown_ends - now:,.0f} seconds to run.", until)


def _end_of_quiet_hours(moment: float, hours: tuple[int, int] | None, zone: ZoneInfo) -> float:
    # Clocks change only on a quarter hour, so the local time is read again at each.
    while left := _quiet_seconds_left(moment, hours, zone):
        moment = math.floor(moment)
        moment += min(left, QUARTER_HOUR - moment % QUARTER_HOUR)
    return moment


def _quiet_seconds_left(moment: float, hours: tuple[int, int] | None, zone: ZoneInfo) -> int:
    """By the local clock, and 0 outside quiet hours."""
    if hours is None:
        return 0
    (start, end), local = hours, datetime.fromtimestamp(math.floor(moment), zone)
    elapsed = (local.hour * 3600 + local.minute * 60 + local.second - start) % DAY
    return max((end - start) % DAY - elapsed, 0)
