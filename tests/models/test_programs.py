"""What a user of a whole program sees when its server misbehaves."""

import asyncio
import contextvars
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dspy
import pytest
from dspy.utils.callback import BaseCallback

import ise_dspy as ise
from tests.exports.programs import calibrated
from tests.simulated.judge import Judge
from tests.simulated.server import Fault, Reply, text_of
from tests.simulated.world import scenarios

TOO_LONG = Fault(400, "This model's maximum context length is 8192 tokens.")


def test_a_deadline_names_the_last_fault_also_for_a_decision_that_waited_its_turn(serve):
    server = serve(fault=lambda index, body: Fault(503, "Busy", {"Retry-After": "30"}, hang=30 if index else 0))
    program = ise.load("direct", **server.options)
    program.module  # noqa: B018  Built before the clock starts.
    with ThreadPoolExecutor(2) as pool:
        errors = [pool.submit(program.decide, text, timeout=wait) for text, wait in (("Rain.", 1), ("Snow.", 1.2))]
    assert all("HTTP 503, Busy" in str(error.exception()) for error in errors)


def test_rpm_and_threads_hold_across_decisions(serve):
    judge, lock, open_now, seen = Judge(), threading.Lock(), set(), []

    def counting(body):
        with lock:
            open_now.add(id(body))
            seen.append(len(open_now))
        time.sleep(0.1)
        open_now.remove(id(body))
        return judge(body)

    program = ise.load("direct", threads=2, **serve(counting).options)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(program.decide, map(str, range(8))))
    assert max(seen) <= 2

    server = serve()
    program = ise.load("direct", rpm=1, **server.options)
    program.decide("Rain.")
    with pytest.raises(ise.OutageError, match="--rpm"):
        program.decide("Snow.", timeout=0.2)
    assert server.count == 1


@pytest.mark.parametrize(
    "decide",
    [
        lambda program: program.decide("Rain.", timeout=60),
        lambda program: asyncio.run(program.adecide("Rain.")),
        lambda program: ise.evaluate(program, scenarios("exception", 2), split="all"),
    ],
)
def test_the_callers_context_travels(serve, decide):
    span, seen = contextvars.ContextVar("span"), []

    class Tracer(BaseCallback):
        def on_lm_start(self, call_id, instance, inputs):
            seen.append(span.get())

    span.set("request 7")
    with dspy.context(callbacks=[Tracer()]):
        decide(ise.load("direct", **serve().options))
    assert set(seen) == {"request 7"}


def test_decide_works_where_the_cache_cannot_be_written(serve, ise_cli, sim_file, isolated_home):
    isolated_home.write_text("a file, not a folder")
    result = ise_cli("decide", "direct", "--input", sim_file(3), "--json", *serve().flags)
    assert result.exit_code == 0 and all(verdict["decision"] for verdict in json.loads(result.stdout))
    assert result.stderr.count("Cannot write the cache") == 1


def test_a_readout_that_weighs_log_probabilities_gives_the_same_verdicts_or_none(serve, tmp_path):
    path, texts = calibrated("direct", tmp_path / "p.json"), [row["scenario"] for row in scenarios("exception", 6)]
    sound, flaky = serve(), serve(fault=lambda index, body: index < 4 and Fault(400, "Bad request"))
    program = ise.load(path, api_base=flaky.url)
    with suppress(ise.OutageError):
        program.decide(texts[0])
    assert list(map(program.decide, texts)) == list(map(ise.load(path, api_base=sound.url).decide, texts))

    bare = serve(lambda body: '{"decision": "ACT", "probability": 0.9}')
    with pytest.raises(ise.OutageError, match=r"without log probabilities.*--optimiser none"):
        ise.load(path, api_base=bare.url).decide(texts[0])


@pytest.mark.parametrize("command", [["decide", "direct", "Rain."], ["evaluate", "direct"], ["serve", "direct"]])
def test_a_command_asks_for_a_model_where_the_default_ones_own_verdict_would_be_used(
    ise_cli, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = ise_cli(*command)
    assert result.exit_code == 2 and "Name a model with --model" in result.stderr


def test_a_readout_is_used_only_with_the_sampling_that_it_was_fitted_on(serve, tmp_path):
    server, path = serve(), calibrated("direct", tmp_path / "p.json", settings={"temperature": 0.5})
    for options in ({"temperature": 0}, {"thinking": True}, {"model": dspy.LM("openai/simulated", temperature=1)}):
        with pytest.raises(ise.InputError, match=r"it was compiled (at temperature 0\.5|without --thinking)"):
            ise.load(path, api_base=server.url, **options).decide("Rain.")
    for options in ({"temperature": 0.5}, {"max_tokens": 999}, {"model": dspy.LM("openai/simulated")}):
        assert ise.load(path, api_base=server.url, cache=False, **options).decide("Rain.").calibrated
    assert [body["temperature"] for body in server.requests] == [0.5] * 3


def test_the_lms_of_a_users_own_optimiser_are_within_the_caps(serve):
    target, teacher, rows = serve(), serve(), scenarios("exception", 40)
    lm = dspy.LM("openai/teacher", api_base=teacher.url, api_key="none", model_type="chat", cache=False)
    holds = dspy.BootstrapFewShot(lambda *_: False, teacher_settings={"lm": lm})
    ise.compile("direct", rows, optimiser="none", **target.options)
    before = target.count
    with pytest.raises(ise.BudgetError):
        ise.compile("direct", rows, optimiser=holds, max_calls=3, **target.options)
    assert (target.count - before, teacher.count, holds.teacher_settings) == (0, 3, {"lm": lm})

    hides = dspy.BootstrapFewShot(lambda *_: lm("Was that right?"))
    with pytest.raises(ise.InputError, match="openai/teacher where no cap can reach"):
        ise.compile("direct", rows, optimiser=hides, max_calls=50, **target.options)
    assert teacher.count == 3


@pytest.mark.parametrize("status", [400, 403, 404, 422, 500, 502])
def test_a_fault_that_other_rows_do_not_get_is_that_rows_whatever_its_words(serve, status):
    server = serve(fault=lambda index, body: "ODD" in text_of(body["messages"][-1]) and Fault(status, "E-1742"))
    program = ise.load("direct", **server.options)
    if status in (404, 502):  # From a model that has never answered, these are taken at their word.
        program.decide("Rain.")
    with pytest.raises(ise.BadReplyError, match=r"answers other texts.*E-1742"):
        program.decide("An ODD text.")
    assert program.decide("Snow.").calls == 1

    server.fault = lambda index, body: Fault(status, "E-1742")
    with pytest.raises((ise.OutageError, ise.InputError), match="E-1742"):
        program.decide("Hail.")


@pytest.mark.parametrize(
    ("optimiser", "fault", "cause"),
    [
        ("bootstrap", TOO_LONG, "too long"),
        ("gepa", TOO_LONG, "too long"),
        ("bootstrap", Fault(403, "It was flagged"), "content filter"),
        ("gepa", Fault(400, "E-1742"), "answers other texts"),
    ],
)
def test_one_rows_fault_is_counted_and_named_and_the_run_goes_on(serve, optimiser, fault, cause):
    rows = [row | {"split": "train" if place < 30 else "test"} for place, row in enumerate(scenarios("exception", 40))]
    rows[3] |= {"id": "odd", "scenario": rows[3]["scenario"] + " ODD"}
    server = serve(fault=lambda index, body: "ODD" in text_of(body["messages"][-1]) and fault)

    compiled = ise.compile("direct", rows, optimiser=optimiser, **server.options).results
    evaluated = ise.evaluate("direct", rows, split="all", **server.options)

    assert evaluated.bad_replies == 1
    for warnings in (compiled["warnings"], evaluated.warnings):
        assert any("1 (odd)" in warning and cause in warning for warning in warnings)


@pytest.mark.parametrize("optimiser", ["gepa", "copro"])
def test_a_proposal_that_was_cut_off_is_never_run(serve, optimiser):
    def cut(body):
        fields = body["response_format"].get("json_schema", {}).get("schema", {}).get("properties", ["instruction"])
        return Reply(json.dumps(dict.fromkeys(fields, "Stay quiet, unless HALF"))[:-2], "length")

    target, teacher = serve(), serve(cut)
    taught = {"teacher": "openai/teacher", "teacher_api_base": teacher.url}
    program = ise.compile("direct", scenarios("exception", 60), optimiser=optimiser, **taught, **target.options)

    assert teacher.count and "HALF" not in json.dumps([target.requests, program.results])


def test_a_feature_dropped_during_a_search_is_told_after_it(serve):
    teacher = serve(fault=lambda index, body: "temperature" in body and Fault(400, "temperature is fixed"))
    taught = {"teacher": "openai/teacher", "teacher_api_base": teacher.url, "optimiser": "copro"}
    with pytest.warns(UserWarning, match="openai/teacher refused the temperature"):
        ise.compile("direct", scenarios("exception", 40), **taught, **serve().options)
