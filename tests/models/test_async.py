"""A decision from a task is the same as one from a thread, and takes no thread of its own."""

import asyncio
import threading

import dspy
import pytest
from dspy.utils.callback import BaseCallback

import ise_dspy as ise
from ise_dspy.models.meter import Meter
from ise_dspy.programs.program import averdict_within, models_of
from ise_dspy.programs.variants import BUILT_IN
from ise_dspy.programs.verdict import screen
from tests.exports.programs import calibrated, texts
from tests.models.calls import deaf_socket, rows
from tests.simulated.judge import Judge
from tests.simulated.server import Fault


class Threads(BaseCallback):
    def __init__(self):
        self.seen = set()

    def on_lm_start(self, call_id, instance, inputs):
        self.seen.add(threading.current_thread())


def at_once(program, scenarios, **options):
    async def decide_all():
        return await asyncio.gather(*(program.adecide(one, **options) for one in scenarios), return_exceptions=True)

    return asyncio.run(decide_all())


@pytest.mark.parametrize("variant", BUILT_IN)
def test_it_sends_the_requests_and_gives_the_verdicts_of_the_dspy_module(serve, variant, tmp_path):
    path, server, threads = calibrated(variant, tmp_path / "p.json"), serve(), Threads()
    program = ise.load(path, api_base=server.url, cache=False)
    with dspy.context(lm=ise.connect(**server.options, cache=False)):
        expected = [program.module(scenario=text) for text in texts(3)]
    sent = server.count
    with dspy.context(callbacks=[threads]):
        verdicts = at_once(program, texts(3))
    assert [(one.decision, one.probability, one.trace) for one in verdicts] == [
        (one.decision, one.probability, one.trace) for one in expected
    ]
    assert sorted(map(str, server.requests[sent:])) == sorted(map(str, server.requests[:sent]))
    assert threads.seen == {threading.current_thread()}


def test_a_users_module_that_blocks_holds_up_no_other_decision(serve):
    together = threading.Barrier(3, timeout=60)

    class Blocks(dspy.Module):
        def __init__(self):
            self.ask = dspy.Predict("scenario -> decision: bool")

        def forward(self, scenario):
            together.wait()
            return self.ask(scenario=scenario)

    assert [verdict.calls for verdict in at_once(ise.load(Blocks(), **serve().options), rows(3))] == [1] * 3


def test_tasks_share_retries_identical_requests_and_the_limit_on_open_ones(serve):
    judge, open_now, seen = Judge(), [], []

    def counting(body):
        open_now.append(body)
        seen.append(len(open_now))
        threading.Event().wait(0.02)
        open_now.pop()
        return judge(body)

    server = serve(counting, fault=lambda index, body: index % 4 == 1 and Fault(429))
    verdicts = at_once(ise.load("direct", threads=2, **server.options), rows(8) * 2)
    assert verdicts[:8] == verdicts[8:] and {one.calls for one in verdicts} == {1}
    assert len(seen) == 8 < server.count and max(seen) <= 2


def test_a_deadline_ends_the_request_and_holds_its_worst_case(serve):
    server, meter = serve(fault=lambda index, body: index == 0 and Fault(hang=60)), Meter()
    program = ise.load("direct", price="1,1", threads=1, **server.options)
    with pytest.raises(ise.OutageError, match=r"within 0\.5 seconds"):
        asyncio.run(averdict_within(program, models_of(program, meter), screen(program.module, "Rain."), 0.5, None))
    assert meter.usage.calls == 1 and meter.charged > 0
    assert at_once(program, ["Rain."], timeout=60)[0].calls == 1


def test_a_slow_server_and_a_missing_one_fail_as_they_do_in_a_thread(serve):
    slow = serve(fault=lambda index, body: Fault(200, {}, queue=30))
    (error,) = at_once(ise.load("direct", request_timeout=0.2, retry_for=0, **slow.options), ["Rain."])
    assert "no reply within --request-timeout" in str(error)
    with deaf_socket() as holder:
        program = ise.load("direct", model="openai/x", api_base=f"http://127.0.0.1:{holder.getsockname()[1]}")
        assert "server is running" in str(at_once(program, ["Rain."])[0])
