"""Limits, repeats, urgency, retries and `pending`, from Python."""

import asyncio
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import ise_dspy as ise
from ise_dspy.data.log_tables import DAY
from ise_dspy.serving.limits import limit_at
from ise_dspy.serving.options import ServiceOptions
from tests.serving.running import EMERGENCY, NOTABLE, ROUTINE, second_questions, sensible, until
from tests.simulated.replies import scripted
from tests.simulated.server import Fault

MONOXIDE = "Carbon monoxide level is high in the bedroom."
RENT, PARCEL, DENTIST = (
    "Reminder: the rent is due on Friday",
    "Reminder: a parcel is in locker 9",
    "Reminder: dentist at 4",
)


def held(served, *texts, user="ada", **more):
    return [served.decide(text, user=user, **more).held for text in texts]


def moment(text, zone):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()


@pytest.mark.parametrize("limit", [{"cooldown": "10m"}, {"max_per_day": 1}], ids=str)
def test_an_emergency_passes_a_limit_and_a_held_verdict_is_the_programs_own(direct, model, limit):
    served = direct(**limit)
    told, silent = served.decide(RENT, user="ada"), served.decide(ROUTINE, user="ada")
    assert (told.held, silent.decided_by, second_questions(model)) == (None, "model", [])

    later, alarm = served.decide(NOTABLE, user="ada"), served.decide(MONOXIDE, user="ada")
    assert (later.decision, later.decided_by, later.probability, later.urgent) == ("ABSTAIN", "limit", 0.95, False)
    assert (alarm.decision, alarm.held, alarm.urgent, alarm.calls) == ("ACT", None, True, 2)
    assert held(served, PARCEL, urgent=True) == [None] and len(second_questions(model)) == 2
    assert served.decide(ROUTINE, user="ada", urgent=True).decision == "ABSTAIN"


def test_the_same_urgent_event_is_told_once_a_minute(direct, clock):
    served = direct(cooldown="10m")
    assert held(served, EMERGENCY, EMERGENCY, "Smoke alarm is sounding again", MONOXIDE) == [
        None,
        "repeat",
        "repeat",
        None,
    ]
    assert held(served, RENT, RENT, urgent=True) == [None, "repeat"]
    clock.now += 61
    assert held(served, EMERGENCY, EMERGENCY) == [None, "repeat"]


def test_an_emergency_is_no_repeat_of_what_was_found_routine(direct):
    texts = "Reminder: test the alarm", "Reminder: the alarm needs a battery"
    assert held(direct(encoder="none"), *texts) == [None, None]
    assert held(direct(encoder="none"), "Smoke: the alarm needs a battery again") == [None]


def test_with_no_model_or_in_an_outage_danger_is_urgent_and_only_a_copy_repeats(service, screen_only, serve):
    down = serve(sensible, fault=lambda _, body: Fault(503) if "urgent" in str(body) else None)
    for user, served in enumerate(
        [service(screen_only, cooldown="10m"), service("direct", cooldown="10m", retry_for=0, **down.options)]
    ):
        texts = NOTABLE, NOTABLE, f"{NOTABLE} again", MONOXIDE
        assert held(served, *texts, user=user, threshold=0) == [None, "repeat", "cooldown", None]


def test_the_question_has_the_policy_the_language_and_a_teams_wording(direct, model, tmp_path):
    (tmp_path / "urgency.yaml").write_text("instructions: 只有火灾才紧急。", encoding="utf-8")
    (tmp_path / "policy.txt").write_text("Rent is never urgent.")
    held(direct(max_per_day=0, language="zh", signatures=tmp_path, policy=tmp_path / "policy.txt"), RENT)
    [asked] = second_questions(model)
    assert all(words in asked.system for words in ("只有火灾才紧急", "Rent is never urgent", "请读完全文"))
    assert asked.outputs == {"urgent": {"type": "boolean"}, "repeat": {"type": "boolean"}}


def test_danger_passes_a_hold_though_the_model_finds_nothing_urgent(service, serve):
    served = service("direct", max_per_day=0, **serve(scripted(decision="ACT", urgent=False)).options)
    assert held(served, RENT, MONOXIDE) == ["daily_limit", None]


def test_a_model_that_finds_everything_urgent_is_noticed(service, serve, log, caplog):
    served = service("direct", max_per_day=0, **serve(scripted(decision="ACT", urgent=True)).options)
    for user in range(10):
        served.decide(RENT, user=user)
    assert "10 of 10 events urgent" in ise.monitor(log).warnings[0] and "10 of 10" in caplog.text


@pytest.mark.parametrize(
    ("encoder", "first", "reworded", "news", "other"),
    [
        (
            None,
            RENT,
            "Reminder again: your landlord expects payment by Friday",
            "Reminder: the rent has gone up",
            NOTABLE,
        ),
        ("none", RENT, "Reminder again: pay the rent", "Reminder: the rent has gone up", NOTABLE),
        (None, "提醒：房租周五到期", "再提醒一次，周五前要交房租", "提醒：房租涨价了", "Flight 航班取消了"),
    ],
    ids=["encoder", "words", "chinese"],
)
def test_a_repeat_is_dropped_however_worded_and_news_is_told(
    direct, model, clock, encoder, first, reworded, news, other
):
    served = direct(encoder=encoder)
    assert held(served, *[first] * 5, other) == [None, *["repeat"] * 4, None] and not second_questions(model)
    assert held(served, reworded, news) == ["repeat", None]
    assert first in second_questions(model)[0].inputs["recent"] and served.pending("ada") == []
    assert held(served, first, user="bao") + held(served, first, first, user=None) == [None] * 3
    assert held(direct(repeat_window=0), first) == [None]
    clock.now += 3601
    assert held(served, first) == [None]


def test_a_copy_is_found_behind_any_number_of_other_events(service, screen_only):
    served = service(screen_only, encoder="none")
    assert held(served, *(f"{NOTABLE} x{n}" for n in range(40)), f"{NOTABLE} x0") == [None] * 40 + ["repeat"]


def test_copies_that_race_through_two_replicas_interrupt_once(direct, logged):
    replicas = [direct(), direct()]
    with ThreadPoolExecutor(20) as pool:
        verdicts = list(pool.map(lambda n: replicas[n % 2].decide(NOTABLE, user="ada"), range(20)))
    assert Counter(one.held for one in verdicts) == {None: 1, "repeat": 19}
    assert {(row.id, row.held) for row in logged()} == {(one.id, one.held) for one in verdicts}


def test_the_daily_limit_holds_among_tasks_and_replicas(service, screen_only):
    replicas = [service(screen_only, max_per_day=3) for _ in range(2)]

    async def burst():
        return await asyncio.gather(*(replicas[n % 2].adecide(f"{NOTABLE} x{n}") for n in range(100)))

    assert Counter(one.held for one in asyncio.run(burst())) == {None: 3, "daily_limit": 97}


def test_an_event_id_gets_its_verdict_again_for_nothing(direct, model, logged):
    served = direct(cooldown="10m")
    firsts = [served.decide(text, user="ada", event_id=n) for n, text in enumerate([RENT, PARCEL, ROUTINE])]
    sent, restarted = model.count, direct()
    assert [
        restarted.decide(text, user="ada", event_id=str(n)) for n, text in enumerate([RENT, PARCEL, ROUTINE])
    ] == firsts
    assert (model.count, len(logged())) == (sent, 3)
    assert served.decide(RENT, user="bao", event_id=0).id != firsts[0].id


@pytest.mark.parametrize("event_id", [None, "e7"])
def test_an_act_that_nobody_waited_for_is_not_told(service, serve, logged, event_id):
    release = threading.Event()
    model = serve(lambda request: release.wait(30) and sensible(request))
    served = service("direct", cooldown="10m", cache=False, **model.options)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(served.adecide(RENT, user="ada", event_id=event_id), 0.05))
    release.set()
    assert [(row.fault, row.told) for row in until(logged)] == [("abandoned", None)]
    assert served.decide(RENT, user="ada", event_id=event_id).decision == "ACT"
    assert model.count == (1 if event_id else 2)


def test_what_was_logged_just_as_its_client_left_is_taken_back(direct, logged, clock):
    served = direct(cooldown=10)

    async def leave_once(call, done):
        task = asyncio.create_task(call)
        await asyncio.sleep(0)
        until(done)  # This blocks the caller's loop, so the answer cannot arrive.
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(leave_once(served.adecide(RENT, user="ada"), logged))
    assert held(served, RENT, PARCEL) == [None, "cooldown"]
    clock.now += 11
    asyncio.run(leave_once(served.apending("ada"), lambda: logged()[-1].told))
    until(lambda: logged()[-1].waiting)
    assert [one.scenario for one in served.pending("ada")] == [PARCEL]


def test_held_events_wait_without_duplicates_and_come_once_as_one_interruption(direct, clock):
    served, record = direct(cooldown="10m"), {"event": DENTIST, "floor": 2}
    served.decide(RENT, user="ada")
    first = served.decide(PARCEL, user="ada", event_id="p")
    assert held(served, PARCEL, "Reminder again: locker 9 has your parcel", record) == ["cooldown"] * 3
    assert (first.held_until.timestamp(), served.pending("ada")) == (clock.now + 600, [])

    clock.now += 600
    restarted = direct(cooldown="10m")
    assert restarted.pending("bao") == []
    parcel, dentist = restarted.pending("ada")
    assert (parcel.id, parcel.scenario, parcel.event_id, dentist.scenario) == (first.id, PARCEL, "p", record)
    assert served.pending("ada") == [] and held(served, PARCEL, NOTABLE) == ["repeat", "cooldown"]


def test_a_waiting_event_goes_when_it_is_told_afresh_or_a_day_has_passed(direct, clock):
    served = direct(cooldown="10m")
    for user, wait in (("ada", 600), ("bao", DAY)):
        assert held(served, RENT, PARCEL, user=user) == [None, "cooldown"]
        clock.now += wait
        if user == "ada":
            assert held(served, PARCEL) == [None]
            clock.now += wait
        assert served.pending(user) == []


def test_the_daily_limit_covers_any_24_hours(service, screen_only, clock):
    served, start = service(screen_only, max_per_day=3), moment("2025-06-02 16:56", "America/Los_Angeles")

    def at(minutes):
        clock.now = start + 60 * minutes
        return served.decide(f"{NOTABLE} x{minutes}", user="ada")

    verdicts = [at(minutes) for minutes in range(8)]
    assert [one.held for one in verdicts] == [None] * 3 + ["daily_limit"] * 5
    assert verdicts[-1].held_until.timestamp() == start + DAY
    for n in range(4):
        served.decide(f"{NOTABLE} x{n}", user="bao")
    assert [at(minutes).held for minutes in (1439.5, 1440, 1440.5)] == ["daily_limit", None, "daily_limit"]
    clock.now = start + DAY + 8 * 60  # The next poll, a minute after the day that bao's event had to wait.
    assert len(served.pending("bao")) == 1


def test_quiet_hours_are_each_users_own_and_pending_keeps_them_too(direct, clock):
    served = direct(quiet_hours="22:00-07:00", timezone="Europe/Paris", cooldown="10m")
    clock.now = moment("2025-03-29 21:55", "Europe/Paris")  # The clocks go forward that night.
    assert held(served, RENT, timezone="Asia/Shanghai", user="bao") == ["quiet_hours"]
    assert held(served, RENT, PARCEL) == [None, "cooldown"]
    clock.now += 3600
    late = served.decide(NOTABLE, user="ada")
    assert (late.held, late.held_until.timestamp()) == ("quiet_hours", moment("2025-03-30 07:00", "Europe/Paris"))
    assert served.pending("ada") == [] and held(served, EMERGENCY) == [None]
    clock.now = late.held_until.timestamp()
    assert [len(served.pending(user)) for user in ("ada", "bao")] == [2, 1]


def test_quiet_hours_end_at_the_first_minute_outside_them_across_any_clock_change():
    draws = random.Random(0)
    changes = [("Europe/Paris", "2025-03-30"), ("Europe/Paris", "2025-10-26"), ("Australia/Lord_Howe", "2025-04-06")]
    for zone, day in changes * 60:
        start, end = draws.sample([22 * 60, 23 * 60 + 30, 60, 105, 130, 150, 180, 420], 2)
        hours = "-".join(str(timedelta(minutes=minutes))[:-3] for minutes in (start, end))
        now = free = moment(day, zone) + 60 * draws.randrange(-180, 300)
        while ((local := datetime.fromtimestamp(free, ZoneInfo(zone))).hour * 60 + local.minute - start) % 1440 < (
            end - start
        ) % 1440:
            free += 60
        limit = limit_at(now, [], zone, ServiceOptions(quiet_hours=hours))
        assert (limit.until if limit else now) == free


def test_exploring_uses_up_no_limit_and_obeys_every_hold(direct, model):
    served = direct(cooldown="10m", explore=1)
    texts = [ROUTINE, ROUTINE, "Backup finished", RENT, "The blinds have closed"]
    verdicts = [served.decide(text, user="ada") for text in texts]
    assert [(one.decision, one.decided_by) for one in verdicts] == [
        ("ACT", "explore"),
        ("ABSTAIN", "model"),
        ("ACT", "explore"),
        ("ACT", "model"),
        ("ABSTAIN", "model"),
    ]
    assert not second_questions(model)
