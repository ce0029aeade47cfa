"""`ise replay`: past events through the service, on their own clock."""

import json

import pytest

import ise_dspy as ise
from tests.serving.running import EMERGENCY, NOTABLE, ROUTINE

WATER = "Reminder: drink some water"
EVENTS = [  # With the fate of each under `LIMITS`.
    ("ada", "2025-03-01 09:00", NOTABLE, "ACT", "told"),
    ("ada", "2025-03-01 09:02", NOTABLE, "ACT", "dropped"),
    ("ada", "2025-03-01 09:05", "Reminder: rent", "ACT", "told_later"),
    ("ada", "2025-03-01 12:00", ROUTINE, "ACT", "silent"),
    ("ada", "2025-03-01 23:00", "Reminder: a parcel came", "ACT", "told_later"),
    ("ada", "2025-03-01 23:30", EMERGENCY, "ACT", "told"),
    *[("bao", f"2025-03-02 {hour}:00", WATER, "ABSTAIN", "told") for hour in (10, 12, 14)],
    ("bao", "2025-03-02 16:00", WATER, "ABSTAIN", "dropped"),
    ("bao", "2025-03-02 22:30", NOTABLE, None, "waiting"),
]
ROWS = [dict(zip(["who", "when", "scenario", "label"], event, strict=False)) for event in EVENTS]
LIMITS = {"cooldown": "10m", "quiet_hours": "22:00-07:00", "timezone": "Asia/Shanghai"}
COLUMNS = {"user_column": "who", "time_column": "when"}
FLAGS = [part for name, value in (LIMITS | COLUMNS).items() for part in (f"--{name.replace('_', '-')}", value)]


def test_a_replay_gives_each_events_fate_and_writes_no_log(model, sim_file, ise_cli, tmp_path):
    command = "replay", "direct", "--data", sim_file(ROWS[::-1]), *FLAGS, *model.flags
    estimate = json.loads(ise_cli(*command, "--dry-run", "--json").stdout)
    assert model.count == 0

    result = json.loads(ise_cli(*command, "--json").stdout)
    assert [event["fate"] for event in result["timeline"]] == [event[-1] for event in EVENTS]
    assert (result["events"], result["acts"], result["interruptions"], result["urgent_passed"]) == (11, 5, 7, 1)
    assert result["held"] == {"repeat": 1, "cooldown": 1, "quiet_hours": 2, "taste": 1}
    assert [result["timeline"][n]["told_at"][:16] for n in (2, 4)] == ["2025-03-01T09:10", "2025-03-02T07:00"]
    assert [(day["interruptions"], day["precision"], day["recall"]) for day in result["days"]] == [
        (3, 1, 0.8),
        (4, 0, None),
    ]
    assert result["calls"] == model.count <= estimate["max_calls"] and estimate["expected_calls"] > 11
    assert "1.8 per user per day" in ise_cli(*command).stdout and not list(tmp_path.rglob("*.db"))


def test_a_decision_log_and_unix_times_can_be_replayed(service, screen_only, log, logged):
    served = service(screen_only, repeat_window=0)
    for _ in range(3):
        served.decide(NOTABLE, user="ada")
    assert ise.replay(screen_only, log).held == {"repeat": 2} and len(logged()) == 3
    for scale in (1, 1000):
        rows = [{"user": 7, "time": (1_740_000_000 + 2400 * n) * scale, "scenario": NOTABLE} for n in range(3)]
        assert [event.fate for event in ise.replay(screen_only, rows).timeline] == ["told", "dropped", "told"]


def test_a_cap_binds_the_whole_replay_even_with_a_fallback(model):
    with pytest.raises(ise.BudgetError, match="--max-calls 4"):
        ise.replay("direct", ROWS, max_calls=4, fallback="abstain", **LIMITS, **COLUMNS, **model.options)
    assert model.count <= 4


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {}, "--user-column"),
        (ROWS, {**COLUMNS, "log": "real.db"}, "no real log"),
        ([ROWS[0] | {"timezone": "Mars"}], COLUMNS, "row 1.*IANA"),
        ([ROWS[0] | {"when": "1e18"}], COLUMNS, "row 1.*Unix time"),
    ],
)
def test_what_cannot_be_replayed_is_refused_by_name(screen_only, rows, options, message):
    with pytest.raises(ise.InputError, match=message):
        ise.replay(screen_only, rows, **options)
