"""A time is read rightly, or refused."""

from datetime import datetime, timedelta, timezone

import pytest

from ise_dspy.data.tables import table_of
from ise_dspy.data.times import times_in
from ise_dspy.errors import InputError


def read(*times, **options):
    return times_in(table_of("log", [{"id": 1, "when": time} for time in times]).lines, "when", **options)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2025-03-04T10:00:00.5Z", "10:00:00.5"),
        ("2025-03-04 10:00 UTC", "10:00"),
        ("2025-03-04 10:00-07:00", "17:00"),
        ("20250304T1000", "10:00"),
        ("2025-03-04 10:00:00 GMT+0800", "02:00"),
        ("Tue Mar 04 2025 10:00:00 GMT+0800 (China Standard Time)", "02:00"),
        ("2025-03-04 10:00 UTC+8", "02:00"),
        ("2025-03-04 10:00 utc-5:30", "15:30"),
        ("2025-03-04 18.30", "18:30"),
        ("2025-03-04 18.30.15", "18:30:15"),
        ("04.03.2025 18.30", "18:30"),
        ("Mar 4, 2025, 6.30 pm", "18:30"),
        ("2025年3月4日 18:30", "18:30"),
    ],
)
def test_a_time_is_read_rightly(text, utc):
    assert read(text) == [datetime.fromisoformat(f"2025-03-04T{utc}Z").timestamp()]


def test_a_zone_applies_only_to_times_that_name_none():
    local, named = read("2025-03-04 10:00", "2025-03-04 10:00Z", zone=timezone(timedelta(hours=8)))
    assert named - local == 8 * 3600


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2025", "03/04/2025"], "row 1: '01/02/2025' could begin with the day or the month"),
        (["13/02/2025", "02/13/2025"], "row 2: .* another order"),
        (["2025-02-01", "soon"], "row 2: 'soon' is not a date"),
        (["2025-02-01", "09:30"], "row 2: '09:30' is not a date"),
        (["2025-02-01", 45000], "row 2: .* mixes numbers"),
        (["2025-02-01", None], "row 2: the 'when' cell is empty"),
        (["2025-03-04 10:00 PDT"], "time zone by letters"),
        (["2025-03-04 10:00 CST"], "time zone by letters"),
    ],
)
def test_a_doubtful_time_is_refused(times, message):
    with pytest.raises(InputError, match=message):
        read(*times)
