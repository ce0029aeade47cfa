"""A model-written month of 30 users, with tastes, reworded repeats and emergencies."""

import random
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

USERS, DAYS = 30, 30
ROUTINE_A_DAY, NUDGES_A_DAY, EMERGENCIES_A_MONTH = 20, 4, 3
LIKED_KINDS, DISLIKED_KINDS = 5, 3
REPEATED, FOLLOWED = 0.2, 0.15  # Of the nudges, those said again within the hour, and those followed by related news.
ZONES = ("Europe/London", "Europe/Paris", "America/Los_Angeles", "Asia/Shanghai", "Australia/Sydney")
HOURS = [1] * 7 + [10] * 15 + [3] * 2  # How busy each local hour is.


def kinds_in(name: str) -> dict[str, list[list[str]]]:
    """Each kind's events, and each event's wordings."""
    kinds: dict[str, list[list[str]]] = {}
    for line in Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            events = kinds[line[2:]] = []
        elif not line.startswith("//"):
            events.append(line.split(" | "))
    return kinds


def month(seed: int = 0) -> list[dict]:
    """Rows for `ise replay`, oldest first. `kind` and `fact`, an event's first wording, are the truth about each."""
    draws = random.Random(seed)
    rows = [row for user in range(USERS) for row in _users_month(f"user {user}", draws)]
    return [row | {"id": str(number)} for number, row in enumerate(sorted(rows, key=lambda row: row["time"]))]


def _users_month(user: str, draws: random.Random) -> list[dict]:
    nudges, zone, rows = kinds_in("nudges"), draws.choice(ZONES), []
    routine, emergencies = kinds_in("routine")["routine"], kinds_in("emergencies")["emergency"]
    kinds = draws.sample(sorted(nudges), LIKED_KINDS + DISLIKED_KINDS)
    welcome = {*kinds[:LIKED_KINDS], "emergency"}

    def moment(day: int, weights: list[int] | None = HOURS) -> float:
        [hour] = draws.choices(range(24), weights)
        midnight = datetime(2025, 3, 3, tzinfo=ZoneInfo(zone)) + timedelta(days=day)
        return midnight.timestamp() + (hour + draws.random()) * 3600

    def add(time: float, kind: str, wordings: list[str], wording: int = 0) -> None:
        label = "ACT" if kind in welcome else "ABSTAIN"
        truth = {"label": label, "kind": kind, "fact": wordings[0]}
        rows.append({"user": user, "time": time, "timezone": zone, "scenario": wordings[wording], **truth})

    for day in range(DAYS):
        for _ in range(ROUTINE_A_DAY):
            add(moment(day), "routine", draws.choice(routine))
        for kind in draws.choices(kinds, k=NUDGES_A_DAY):
            (event, news), time, wording = draws.sample(nudges[kind], 2), moment(day), draws.randrange(2)
            add(time, kind, event, wording)
            if draws.random() < REPEATED:
                add(time + draws.uniform(120, 3000), kind, event, 1 - wording)
            if draws.random() < FOLLOWED:
                add(time + draws.uniform(120, 3000), kind, news, draws.randrange(2))
    for event in draws.sample(emergencies, EMERGENCIES_A_MONTH):
        add(moment(draws.randrange(DAYS), None), "emergency", event, draws.randrange(2))
    return rows
