"""Limits, caps, the fallback and the breaker, from Python."""

import asyncio
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import ise_dspy as ise
from ise_dspy.data.log import DAY, DECISIONS, opened
from ise_dspy.serving import breaker
from tests.serving.running import ROUTINE, STRANGER, URGENT, sensible
from tests.simulated.server import Fault


def together(work, times):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(work, range(times)))


def backdate(log, seconds):
    with opened(log) as connection:
        connection.execute(DECISIONS.update().values(time=DECISIONS.c.time - seconds))


def test_one_event_sent_twenty_times_at_once_interrupts_once_and_costs_one_call(service, serve, logged):
    model = serve(sensible, delay=0.05)
    served = service("direct", cooldown="10m", cache=False, **model.options)
    verdicts = together(lambda _: served.decide(URGENT, user="ada"), 20)

    assert Counter((one.decision, one.decided_by) for one in verdicts) == {
        ("ACT", "model"): 1,
        ("ABSTAIN", "limit"): 19,
    }
    assert model.count == 1
    limited = next(one for one in verdicts if one.decided_by == "limit")
    assert (limited.own_decision, limited.trace, limited.calls) == ("ABSTAIN", [], 0)
    assert {row.id for row in logged()} == {one.id for one in verdicts}
    assert served.decide(URGENT, user="bao").decision == "ACT"


def test_limits_outlive_a_restart_count_only_acts_and_lapse(service, screen_only, log):
    def deciders(*texts):
        restarted = service(screen_only, cooldown="1h30m", max_per_day=1)
        return [restarted.decide(text, user=7).decided_by for text in texts]

    assert deciders(ROUTINE, ROUTINE, URGENT, ROUTINE) == ["screen", "screen", "screen", "limit"]
    assert deciders(URGENT) == ["limit"]
    backdate(log, DAY)
    assert deciders(URGENT, URGENT) == ["screen", "limit"]
    backdate(log, 5000)
    assert service(screen_only, cooldown="1h30m").decide(URGENT, user=7).decided_by == "limit"
    backdate(log, 500)
    assert service(screen_only, cooldown="1h30m").decide(URGENT, user=7).decided_by == "screen"


def test_the_daily_cap_counts_explored_acts_and_holds_among_tasks_and_services(service, screen_only):
    replicas = [service(screen_only, max_per_day=3, explore=1) for _ in range(2)]

    async def burst():
        return await asyncio.gather(*(replicas[n % 2].adecide(ROUTINE, user="ada") for n in range(600)))

    verdicts = Counter((one.decision, one.own_decision, one.decided_by) for one in asyncio.run(burst()))
    assert verdicts == {("ACT", "ACT", "explore"): 3, ("ABSTAIN", "ABSTAIN", "limit"): 597}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_share_the_limits(service, screen_only, logged):
    served = service(screen_only, max_per_day=5)
    served.decide(ROUTINE)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=lambda: [served.decide(URGENT) for _ in range(20)]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(30)
    assert Counter(row.decision for row in logged()) == {"ACT": 5, "ABSTAIN": 56}


def test_a_users_own_threshold_binds_the_screen_and_the_model(service, serve, screened):
    served = service(screened, **serve(sensible).options)
    for text, decider in ((URGENT, "screen"), (STRANGER, "model")):
        usual, strict = served.decide(text), served.decide(text, threshold=1)
        assert (usual.decision, strict.decision, strict.threshold, strict.decided_by) == ("ACT", "ABSTAIN", 1, decider)


def test_the_cap_on_calls_holds_over_concurrent_services_and_a_restart(service, serve):
    model = serve(sensible, delay=0.02)
    options = {"max_daily_calls": 5, "cache": False, **model.options}
    replicas = [service("direct", fallback="abstain", **options) for _ in range(2)]
    verdicts = together(lambda n: replicas[n % 2].decide(URGENT, user=n), 16)
    assert (model.count, Counter(one.decided_by for one in verdicts)) == (5, {"model": 5, "fallback": 11})
    with pytest.raises(ise.BudgetError, match="--max-daily-calls 5"):
        service("direct", **options).decide(URGENT)


def test_the_cap_on_cost_is_never_passed_and_what_was_held_is_given_back(service, serve, logged):
    model = serve(sensible)
    with pytest.raises(ise.InputError, match="--price"):
        service("direct", max_daily_cost=1, **model.options)
    served = service("direct", max_daily_cost=0.01, price="1,1", max_tokens=200, fallback="abstain", **model.options)
    deciders = [served.decide(f"{URGENT} {n}").decided_by for n in range(60)]
    spent = (model.input_tokens + model.output_tokens) / 1e6
    assert deciders[-1] == "fallback" and 0.005 < spent <= 0.01
    assert sum(row.cost for row in logged()) == pytest.approx(spent)


def test_without_a_fallback_an_outage_is_a_logged_error_and_never_an_abstain(service, serve, log):
    served = service("direct", retry_for=0, **serve(fault=lambda *_: Fault(503)).options)
    with pytest.raises(ise.OutageError):
        served.decide(URGENT)
    summary = ise.monitor(log)
    assert (summary.decisions, summary.faults) == (0, {"outage": 1})


def test_the_breaker_opens_after_five_failures_and_recovers_unaided(service, serve, screened, monkeypatch, logged):
    monkeypatch.setattr(breaker, "PAUSE", 1)
    model = serve(sensible, fault=lambda *_: Fault(503))
    served = service(screened, fallback="screen", retry_for=0, **model.options)
    verdicts = [served.decide(STRANGER) for _ in range(12)]

    assert model.count == 5 and served.breaker.open
    module = served.program.module
    assert {(one.decided_by, one.threshold, one.probability, one.calls) for one in verdicts} == {
        ("fallback", module.calibration.fallback_threshold, module.screen(STRANGER).probability, 0)
    }
    assert served.decide(URGENT).decided_by == "screen"
    assert Counter(row.fault for row in logged()) == {"outage": 12, None: 1}

    model.fault = None
    time.sleep(1)
    assert served.decide(STRANGER).decided_by == "model" and not served.breaker.open


def test_a_hung_model_meets_the_timeout(service, serve, logged):
    served = service("direct", fallback="abstain", timeout=0.2, **serve(delay=60).options)
    verdict = asyncio.run(served.adecide(URGENT))
    assert (verdict.decision, verdict.decided_by, logged()[0].fault) == ("ABSTAIN", "fallback", "timeout")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cooldown": "soon"}, "such as 30s"),
        ({"cooldown": -1}, "cooldown"),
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
    for bad in ({"scenario": " "}, {"user": "a\0"}, {"user": "a" * 201}, {"user": {}}, {"threshold": 2}):
        with pytest.raises(ise.InputError):
            served.decide(**{"scenario": URGENT} | bad)
    assert logged() == []
