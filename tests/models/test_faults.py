import random
import threading

import dspy
import pytest

from ise_dspy.errors import InputError, IseError, OutageError, TooLongError
from ise_dspy.models import attempts
from ise_dspy.models.connect import connect
from ise_dspy.models.meter import Meter
from tests.models.calls import deaf_socket, echo, in_threads, metered, rows
from tests.simulated.server import Fault, Server

QUOTA = {"error": {"code": "insufficient_quota", "message": "You exceeded your current quota."}}


def first(count, fault):
    return lambda index, body: fault if index < count else None


def test_transient_faults_change_nothing_and_are_counted():
    faults = {1: Fault(429), 4: Fault(500), 7: Fault(200, b"{broken"), 9: Fault(200, {}), 12: Fault(502, b"<html>")}
    state = random.getstate()
    with Server(echo, fault=lambda index, body: faults.get(index % 25)) as server:
        model, meter = metered(server)
        assert in_threads(model, rows(60)) == [[row] for row in rows(60)]
    usage = meter.usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (
        server.count,
        server.input_tokens,
        server.output_tokens,
    )
    assert server.count > 70 and random.getstate() == state


def test_a_hung_request_is_sent_again():
    with Server(echo, fault=first(1, Fault(hang=30))) as server:
        assert metered(server, request_timeout=0.3)[0]("hello") == ["hello"]
    assert server.count >= 2


def test_the_timeout_covers_a_request_that_queues_behind_blank_lines():
    late = {"choices": [{"message": {"content": "late"}}]}
    with Server(echo, fault=first(1, Fault(200, late, queue=30))) as server:
        with pytest.raises(OutageError, match="no reply within --request-timeout"):
            metered(server, request_timeout=0.3, limits={"retry_for": 0})[0]("hello")
        server.fault = lambda index, body: Fault(200, late, queue=0.2)
        assert metered(server)[0]("hello") == ["late"]


@pytest.mark.parametrize(("header", "wait"), [("7", 7), ("86400", attempts.LONGEST_RETRY_AFTER)])
def test_retry_after_is_honoured_up_to_a_limit(header, wait):
    waits = []
    with Server(echo, fault=first(1, Fault(429, headers={"Retry-After": header}))) as server:
        model, meter = metered(server)
        meter.wait = waits.append
        assert model("hello") == ["hello"]
    assert waits == [wait]


def test_ten_attempts_span_about_a_minute(monkeypatch):
    monkeypatch.undo()
    assert 40 < sum(map(attempts.back_off, range(1, attempts.ATTEMPTS))) < 62
    assert attempts.back_off(10_000) < 40


def test_a_lasting_outage_stops_the_run_after_ten_attempts():
    with Server(echo, fault=lambda index, body: Fault(503, "down")) as server:
        model, meter = metered(server)
        assert {type(outcome) for outcome in in_threads(model, rows(20))} == {OutageError}
    assert meter.usage.calls == server.count == 10
    with pytest.raises(OutageError, match=r"after 10 attempts: HTTP 503, down.*--retry-for"):
        meter.raise_if_stopped()


def test_retry_for_replaces_the_count_of_attempts(monkeypatch):
    monkeypatch.setattr(attempts, "LONGEST_WAIT", 0.001)
    with Server(echo, fault=first(15, Fault(500))) as server:
        with pytest.raises(OutageError, match="after 1 attempt:"):
            metered(server, limits={"retry_for": 0})[0]("hello")
        assert metered(server, limits={"retry_for": 600})[0]("hello") == ["hello"]


def test_an_outage_that_dspy_scores_as_zero_is_remembered():
    examples = [dspy.Example(question=row).with_inputs("question") for row in rows(3)]
    with Server(echo, fault=lambda index, body: Fault(500)) as server:
        model, meter = metered(server)
        with dspy.context(lm=model):
            result = dspy.Evaluate(devset=examples, metric=lambda *_: 1)(dspy.Predict("question -> answer"))
    assert result.score == 0
    with pytest.raises(OutageError):
        meter.raise_if_stopped()


@pytest.mark.parametrize(
    ("fault", "error", "fix"),
    [
        (Fault(401, "Bad key"), OutageError, "--api-key-env"),
        (Fault(429, QUOTA), OutageError, "out of credit"),
        (Fault(404, "The model `sim` does not exist"), InputError, "--model"),
        (Fault(400, "Invalid model name passed in"), InputError, "--model"),
        (Fault(404, b"Not Found"), InputError, "ends in /v1"),
        (Fault(301, b"", {"Location": "/elsewhere"}), InputError, "--api-base"),
        (Fault(200, b"<!doctype html>"), InputError, "a web page"),
    ],
)
def test_a_wrong_key_name_or_address_costs_one_request(fault, error, fix):
    with Server(echo, fault=lambda index, body: fault) as server:
        model, meter = metered(server)
        outcomes = in_threads(model, rows(32))
    assert all(type(outcome) is error and fix in str(outcome) for outcome in outcomes)
    assert meter.usage.calls == server.count == 1


def test_an_address_that_never_answered_fails_without_waiting():
    meter, waits = Meter(), []
    meter.wait = waits.append
    with deaf_socket() as holder, pytest.raises(OutageError, match="server is running"):
        connect("openai/x", api_base=f"http://127.0.0.1:{holder.getsockname()[1]}").bound(meter)("hello")
    assert (waits, meter.usage.calls) == ([], 0)


def test_a_server_that_goes_away_is_waited_for():
    with Server(echo) as server:
        model, _ = metered(server)
        model("hello")
    with pytest.raises(OutageError, match="after 10 attempts"):
        model("again")


def test_a_prompt_too_long_fails_that_call_alone():
    with Server(echo, fault=first(1, Fault(400, "maximum context length is 8 tokens"))) as server:
        model, _ = metered(server)
        with pytest.raises(TooLongError, match="Shorten the scenario"):
            model("long")
        assert model("short") == ["short"]


def test_a_failure_does_not_poison_an_unbound_model():
    with Server(echo, fault=first(1, Fault(401))) as server:
        model = connect("openai/x", api_base=server.url)
        with pytest.raises(OutageError):
            model("hello")
        assert model("hello") == ["hello"]


def test_broken_unicode_is_named():
    with Server(echo) as server, pytest.raises(InputError, match="not valid Unicode"):
        metered(server)[0]("half a pair: \ud83d")


@pytest.mark.parametrize("limits", [{}, {"rpm": 0.01}])
def test_stopping_wakes_threads_that_wait(limits):
    error = IseError("Out of time.")
    with Server(echo, fault=lambda index, body: index and Fault(429, headers={"Retry-After": "60"})) as server:
        model, meter = metered(server, limits=limits)
        model("hello")
        threading.Timer(0.1, meter.stop, [error]).start()
        assert in_threads(model, rows(4)) == [error] * 4
    assert meter.usage.calls == server.count <= 5


def test_a_stopped_run_that_hangs_holds_up_no_other():
    arrived, release = threading.Event(), threading.Event()

    def hang_once(index, body):
        if index == 0:
            arrived.set()
            release.wait()

    with Server(echo, fault=hang_once) as server:
        model, meter = metered(server)
        stuck = threading.Thread(target=model, args=["hello"])
        stuck.start()
        arrived.wait()
        meter.stop(IseError("Out of time."))
        assert model.bound(Meter())("hello") == ["hello"]
        release.set()
        stuck.join()
