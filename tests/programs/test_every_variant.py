"""Every variant compiles, saves, loads, evaluates, decides and can be awaited, in both languages."""

import asyncio
import re
import threading

import dspy
import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN
from tests.simulated.judge import Judge
from tests.simulated.replies import in_turn, scripted
from tests.simulated.server import Fault, text_of
from tests.simulated.world import scenarios


@pytest.fixture(scope="module")
def data():
    return ise.load_dataset(scenarios("exception", 16))


def held(model):
    """A model that answers only once `release` is set, and says when it has been asked."""

    def answer(request):
        answer.asked.set()
        assert answer.release.wait(30)
        return model(request)

    answer.asked, answer.release = threading.Event(), threading.Event()
    return answer


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("variant", BUILT_IN)
def test_a_variant_from_compile_to_verdict(serve, data, tmp_path, variant, language):
    model = held(Judge())
    model.release.set()
    server = serve(model)
    compiled = ise.compile(variant, data, optimiser="none", language=language, **server.options)
    compiled.save(tmp_path / "p.json")
    loaded = ise.load(tmp_path / "p.json", api_base=server.url)
    scored = ise.evaluate(loaded, data).model_dump(mode="json")
    saved = loaded.results["test"]["compiled"]
    assert {key: scored[key] for key in saved} == saved
    assert scored["bad_replies"] == 0
    for request in server.requests:
        assert bool(re.search("[\u4e00-\u9fff]", text_of(request["messages"][0])[:5])) == (language == "zh")

    async def while_the_loop_runs():
        model.asked.clear()
        model.release.clear()
        task = asyncio.create_task(loaded.adecide("Rain is due."))
        while not (model.asked.is_set() or task.done()):
            await asyncio.sleep(0.002)
        assert not task.done()
        model.release.set()
        return await task

    verdict = asyncio.run(while_the_loop_runs())
    assert verdict == compiled.decide("Rain is due.")
    assert verdict.calibrated and (verdict.decision == "ACT") == (verdict.probability >= verdict.threshold)


@pytest.mark.parametrize("awaited", [False, True])
def test_a_timeout_is_an_error_and_the_next_decision_is_unharmed(serve, awaited):
    model = held(Judge())
    program = ise.load("ise-full", **serve(model).options)
    with pytest.raises(ise.OutageError, match=r"within 0\.05 seconds") as caught:
        if awaited:
            asyncio.run(program.adecide("Rain is due.", timeout=0.05))
        else:
            program.decide("Rain is due.", timeout=0.05)
    assert isinstance(caught.value, TimeoutError)
    model.release.set()
    assert program.decide("Snow is due.", timeout=30).calls == 4


def test_an_outage_is_no_verdict_and_does_not_outlast_its_decision(serve):
    server = serve(fault=lambda index, _: Fault(503) if index == 0 else None)
    program = ise.load("direct", retry_for=0, **server.options)
    with pytest.raises(ise.OutageError):
        program.decide("Rain is due.")
    assert program.decide("Rain is due.").calls == 1


def test_the_plain_module_runs_on_the_users_own_lm(serve):
    server = serve(in_turn(scripted(decision="ABSTAIN", probability=0.2)))
    lm = dspy.LM("openai/simulated", api_base=server.url, api_key="none", model_type="chat", cache=False)
    module = ise.load("cot").module
    with dspy.context(lm=lm):
        results = [module(scenario="Rain is due."), asyncio.run(module.acall(scenario={"event": "Rain"}))]
    assert [(result.decision, result.probability) for result in results] == [("ABSTAIN", 0.2)] * 2


def test_python_is_quiet_and_leaves_dspys_settings_alone(serve, data, capfd):
    server = serve()
    before = {name: list(value) if isinstance(value, list) else value for name, value in dspy.settings.config.items()}
    program = ise.compile("direct", data, optimiser="bootstrap", **server.options)
    program.decide("Rain is due.")
    ise.evaluate(program, data)
    ise.solve("What is 2 + 2?", **server.options)
    assert dict(dspy.settings.config) == before
    assert capfd.readouterr() == ("", "")


def test_the_users_dspy_settings_do_not_change_what_is_sent(serve):
    server, other = serve(), serve()
    program = ise.load("ise-minimal", cache=False, **server.options)
    program.decide("Rain is due.")
    with dspy.context(adapter=dspy.ChatAdapter(), lm=ise.connect("openai/other", api_base=other.url)):
        program.decide("Rain is due.")
    assert server.requests[0] == server.requests[1]
    assert other.count == 0


@pytest.mark.parametrize(("scenario", "cause"), [(None, "NoneType"), ({"a": ""}, "empty"), ("caf\udce9", "UTF-8")])
def test_what_is_no_scenario_is_refused_before_any_call(serve, scenario, cause):
    server = serve()
    with pytest.raises(ise.InputError, match=cause):
        ise.load("direct", **server.options).decide(scenario)
    assert server.count == 0
