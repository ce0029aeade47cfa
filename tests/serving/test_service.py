"""Caps, fairness, the fallback, the breaker and a failing log, from Python."""

import asyncio
import multiprocessing
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import ise_dspy as ise
from ise_dspy.serving import breaker
from tests.serving.running import EMERGENCY, NOTABLE, ROUTINE, sensible, until
from tests.simulated.server import Fault

UNFAMILIAR = "Reminder about renewing several overdue library loans"


def together(work, times):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(work, range(times)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_share_the_limits(service, screen_only, logged):
    served = service(screen_only, max_per_day=5)
    served.decide(ROUTINE)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=lambda: [served.decide(NOTABLE) for _ in range(20)]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(30)
    assert Counter(row.decision for row in logged()) == {"ACT": 5, "ABSTAIN": 56}


def test_a_users_own_threshold_binds_the_screen_and_the_model(service, serve, screened):
    served = service(screened, **serve(sensible).options)
    for text, decider in ((NOTABLE, "screen"), (EMERGENCY, "model")):
        usual, strict = served.decide(text), served.decide(text, threshold=1)
        assert (usual.decision, strict.decision, strict.threshold, strict.decided_by) == ("ACT", "ABSTAIN", 1, decider)


def test_the_cap_on_calls_holds_over_concurrent_services_and_a_restart(service, serve):
    model = serve(sensible, delay=0.02)
    options = {"max_daily_calls": 5, "cache": False, **model.options}
    replicas = [service("direct", fallback="abstain", **options) for _ in range(2)]
    verdicts = together(lambda n: replicas[n % 2].decide(NOTABLE, user=n), 16)
    assert (model.count, Counter(one.decided_by for one in verdicts)) == (5, {"model": 5, "fallback": 11})
    with pytest.raises(ise.BudgetError, match="--max-daily-calls 5"):
        service("direct", **options).decide(NOTABLE)


def test_the_cap_on_cost_is_never_passed_and_what_was_held_is_given_back(service, serve, logged):
    model = serve(sensible)
    with pytest.raises(ise.InputError, match="--price"):
        service("direct", max_daily_cost=1, **model.options)
    served = service("direct", max_daily_cost=0.01, price="1,1", max_tokens=200, fallback="abstain", **model.options)
    deciders = [served.decide(f"{NOTABLE} {n}").decided_by for n in range(60)]
    spent = (model.input_tokens + model.output_tokens) / 1e6
    assert deciders[-1] == "fallback" and 0.005 < spent <= 0.01
    assert sum(row.cost for row in logged()) == pytest.approx(spent)


def test_without_a_fallback_an_outage_is_a_logged_error_and_never_an_abstain(service, serve, log):
    served = service("direct", retry_for=0, **serve(fault=lambda *_: Fault(503)).options)
    with pytest.raises(ise.OutageError):
        served.decide(NOTABLE)
    summary = ise.monitor(log)
    assert (summary.decisions, summary.faults) == (0, {"outage": 1})


def test_the_breaker_opens_after_five_failures_and_recovers_unaided(service, serve, screened, monkeypatch, logged):
    monkeypatch.setattr(breaker, "PAUSE", 60)
    model = serve(sensible, fault=lambda *_: Fault(503))
    served = service(screened, fallback="screen", retry_for=0, **model.options)
    verdicts = [served.decide(UNFAMILIAR) for _ in range(5)]
    sent = model.count
    verdicts += [served.decide(UNFAMILIAR) for _ in range(7)]

    assert model.count == sent and served.health().status == "degraded"
    module = served.program.module
    assert {(one.decided_by, one.threshold, one.probability, one.calls) for one in verdicts} == {
        ("fallback", module.calibration.fallback_threshold, module.screen(UNFAMILIAR).probability, 0)
    }
    assert served.decide(NOTABLE).decided_by == "screen"
    assert Counter(row.fault for row in logged()) == {"outage": 12, None: 1}

    model.fault = None
    monkeypatch.setattr(breaker, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    assert served.decide(UNFAMILIAR).decided_by == "model" and served.health().status == "ok"


def test_a_hung_model_meets_the_timeout(service, serve, logged):
    served = service("direct", fallback="abstain", timeout=0.2, **serve(delay=60).options)
    verdict = asyncio.run(served.adecide(NOTABLE))
    assert (verdict.decision, verdict.decided_by, logged()[0].fault) == ("ABSTAIN", "fallback", "timeout")
    assert (verdict.probability, verdict.calibrated) == (None, False)


def test_one_users_burst_takes_no_place_from_the_others_and_no_thread(service, serve):
    release = threading.Event()
    model = serve(lambda request: ("issue" not in str(request) or release.wait(30)) and sensible(request))
    served = service("direct", cooldown="10m", max_in_flight=32, cache=False, **model.options)
    served.decide(ROUTINE)

    async def run():
        burst = [asyncio.create_task(served.adecide(f"Newsletter issue {n}", user="mallory")) for n in range(140)]
        others = await asyncio.gather(*(served.adecide(NOTABLE, user=n) for n in range(20)))
        others.append(await served.adecide(EMERGENCY, user="mallory"))
        ours = [thread for thread in threading.enumerate() if "process_request" not in thread.name]
        release.set()
        return others, len(ours), await asyncio.gather(*burst)

    before = threading.active_count()
    others, threads, burst = asyncio.run(run())
    assert {one.decision for one in others} == {"ACT"} and {one.decided_by for one in burst} == {"model"}
    assert threads <= before


def test_the_fallback_covers_overload_and_every_refusal_is_logged(service, serve, screened, log):
    release = threading.Event()
    model = serve(lambda request: release.wait(30) and sensible(request))
    strict, covered = (
        service(screened, max_in_flight=1, cache=False, fallback=fallback, **model.options)
        for fallback in (None, "screen")
    )
    with ThreadPoolExecutor(2) as pool:
        first = [pool.submit(served.decide, UNFAMILIAR) for served in (strict, covered)]
        until(lambda: model.count == 2)
        with pytest.raises(ise.IseError, match="--max-in-flight"):
            strict.decide(UNFAMILIAR, user="ada")
        assert covered.decide(UNFAMILIAR, user="ada").fault == "overload"
        release.set()
    assert {one.result().decided_by for one in first} == {"model"} and ise.monitor(log).faults == {"overload": 2}


@pytest.mark.parametrize("fault", [Fault(400, "Qapla'"), Fault(hang=5)], ids=["refused", "hung"])
def test_one_users_bad_texts_shut_nobody_else_out(service, serve, fault):
    model = serve(sensible, fault=lambda _, body: fault if "poison" in str(body) else None)
    served = service("direct", fallback="abstain", retry_for=0, timeout=1, **model.options)
    served.decide(ROUTINE)
    verdicts = together(lambda n: served.decide(f"poison {n}", user="mallory", urgent=n > 2), 7)
    assert {one.decided_by for one in verdicts} == {"fallback"}
    assert served.decide(NOTABLE, user="ada").decided_by == "model"


def delete(log, served):
    log.unlink()


def fill_the_disk(log, served):
    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    engine = served._service.log.database.engine
    engine.dialect.do_commit = fail
    return lambda: vars(engine.dialect).pop("do_commit")


@pytest.mark.parametrize("damage", [delete, fill_the_disk])
def test_with_no_log_health_says_so_and_an_emergency_is_still_told_once(direct, log, damage):
    served = direct(max_daily_calls=100 if damage is fill_the_disk else None)
    assert served.decide(NOTABLE, user="ada").logged and served.health().status == "ok"
    repair = damage(log, served)
    told = served.decide("Carbon monoxide level is high in the bedroom.", user="ada", event_id="e1")
    assert (told.decision, told.urgent, told.logged, served.health().status) == ("ACT", True, False, "failing")
    for text in ("Carbon monoxide level is high in the bedroom.", "Reminder: rent"):
        with pytest.raises(ise.IseError, match="log"):
            served.decide(text, user="ada")
    if repair:
        repair()
        assert served.health().status == "ok" and served.decide("Reminder: rent", user="ada").logged
    else:
        assert not served.decide(ROUTINE).logged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cooldown": "soon"}, "such as 30s"),
        ({"cooldown": -1}, "cooldown"),
        ({"quiet_hours": "night"}, "such as 22:00-07:00"),
        ({"quiet_hours": "7:00-07:00"}, "must differ"),
        ({"timezone": "../Paris"}, "such as Europe/Paris"),
        ({"explore": 2}, "explore"),
        ({"fallback": "screen"}, "Compile it with --screen"),
        ({"colldown": 1}, "Did you mean 'cooldown'"),
        ({"log": "nosuchdb://ada:hunter2@localhost/x"}, r"ada:\*\*\*@"),
        ({"log": "."}, "needs a file's name"),
    ],
)
def test_a_bad_option_is_refused_at_the_start(service, serve, options, message):
    with pytest.raises(ise.InputError, match=message):
        service("direct", **serve().options | options)


def test_a_bad_event_is_refused_though_there_is_a_fallback(service, screen_only, logged):
    served = service(screen_only, fallback="abstain")
    users, thresholds = ["a\0", "a" * 201, {}, True], [2, True, float("nan")]
    others = [{"scenario": " "}, {"scenario": 5}, {"urgent": "no"}, {"timezone": "Mars"}, {"event_id": 1.5}]
    for bad in [{"user": one} for one in users] + [{"threshold": one} for one in thresholds] + others:
        with pytest.raises(ise.InputError):
            served.decide(**{"scenario": NOTABLE} | bad)
    assert logged() == []


def test_half_an_emoji_and_any_ordinary_name_get_a_verdict(direct, logged):
    served = direct()
    for scenario in ("Flight \ud83d", {"event": "Flight \ud83d"}):
        assert served.decide(scenario, user="山田\u3000太郎 👩\u200d💻", urgent=True).probability == 0.95
    assert logged()[0].scenario == "Flight \ufffd"
