import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.errors import BudgetError, InputError
from ise_dspy.models.connect import connect
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.models.options import LimitOptions
from tests.models.calls import echo, in_threads, metered, rows
from tests.simulated.server import Fault, Server


def test_max_calls_holds_over_threads_retries_and_the_teacher():
    def flaky(index, body):
        return Fault(429) if index % 5 == 2 else None

    with Server(echo, delay=0.005, fault=flaky) as small, Server(echo) as large:
        target, meter = metered(small, limits={"max_calls": 50})
        teacher = connect("openai/large", api_base=large.url).bound(meter)
        in_threads(lambda row: (teacher if row.endswith("3") else target.copy(rollout_id=1))(row), rows(100))
    assert small.count + large.count == meter.usage.calls == 50 and large.count
    with pytest.raises(BudgetError, match=r"--max-calls 50.*higher cap"):
        meter.raise_if_stopped()


def test_a_capped_run_goes_on_without_paying_twice():
    with Server(echo) as server:
        in_threads(metered(server, limits={"max_calls": 12})[0], rows(30))
        assert in_threads(metered(server, limits={"max_calls": 18})[0], rows(30)) == [[row] for row in rows(30)]
        model, meter = metered(server, limits={"max_calls": 0})
        assert in_threads(model, rows(30)) == [[row] for row in rows(30)]
    assert (server.count, meter.usage) == (30, Usage(cached_calls=30, cost=None))


def test_max_cost_holds_when_every_reply_runs_to_the_limit():
    with Server(lambda body: "abcd" * body["max_tokens"], delay=0.005) as server:
        model, meter = metered(server, limits={"max_cost": 0.02}, price="1,10", max_tokens=100)
        outcomes = in_threads(model, rows(60))
    billed = (server.input_tokens + 10 * server.output_tokens) / 1e6
    assert 0.018 < billed <= 0.02 and meter.usage.cost == pytest.approx(billed)
    assert isinstance(outcomes[-1], BudgetError) and "--max-cost 0.02" in str(outcomes[-1])


def test_what_is_held_for_open_requests_does_not_stop_a_run_that_fits():
    with Server(echo, delay=0.005) as server:
        model, _ = metered(server, limits={"max_cost": 0.05}, price="1,10")  # Two worst cases at a time.
        assert in_threads(model, rows(30)) == [[row] for row in rows(30)]


def test_a_reply_with_no_count_of_tokens_is_held_at_its_worst():
    with Server(echo, fault=lambda index, body: Fault(200, {"choices": [{"message": {"content": "ok"}}]})) as server:
        in_threads(metered(server, limits={"max_cost": 0.05}, price="1,10")[0], rows(30))
    assert server.count == 2


def test_max_cost_needs_a_price():
    with pytest.raises(InputError, match="--price"):
        connect("ollama/x").bound(Meter(LimitOptions(max_cost=1)))


def test_rpm_spaces_requests_and_spares_cached_calls():
    with Server(echo) as server:
        model, meter = metered(server, limits={"rpm": 600})
        began = time.monotonic()
        in_threads(model, rows(4) * 2)
        assert time.monotonic() - began >= 0.3 and meter.usage.calls == 4
        slow, _ = metered(server, limits={"rpm": 0.01})
        assert in_threads(slow, rows(5)) == [[row] for row in rows(5)]


def test_32_threads_make_32_requests_at_once():
    together, replies = threading.Barrier(32, timeout=60), []
    with Server(lambda body: "first" if echo(body) == "hello" else str(together.wait())) as server:
        model, meter = metered(server)
        meter.on_call = lambda: replies.append(1)
        model("hello")
        assert len({text for (text,) in in_threads(model, rows(32), threads=32)}) == 32
    assert len(replies) == 33


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 500), st.floats(0, 1)), max_size=30), st.floats(0, 0.005), st.integers(0, 30))
def test_no_mix_of_requests_passes_a_cap(requests, max_cost, max_calls):
    meter = Meter(LimitOptions(max_cost=max_cost, max_calls=max_calls))

    def send(request):
        most, share = request
        with meter.request((1, 1), 0, most) as charge:
            charge.output_tokens = int(most * share)

    outcomes = in_threads(send, requests, threads=4)
    assert meter.usage.cost <= max_cost + 1e-12
    assert meter.usage.calls == outcomes.count(None) <= max_calls


def test_usage_adds_and_subtracts():
    some, more = Usage(calls=1, input_tokens=5, cost=0.5), Usage(calls=2, cached_calls=1, output_tokens=3, cost=0.25)
    assert some + more == Usage(calls=3, cached_calls=1, input_tokens=5, output_tokens=3, cost=0.75)
    assert some + more - more == some
    assert (some + Usage(cost=None)).cost is None
