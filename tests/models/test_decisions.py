"""Decision models, on a simulated server."""

import asyncio
import json
import socket

import dspy
import pytest

import ise_dspy as ise
from ise_dspy.deliberators.stages.signature import SignatureSpec
from ise_dspy.deliberators.stages.stage import Stage
from ise_dspy.errors import TooLongError
from ise_dspy.programs.program import acall_stage, models_of
from tests.simulated.decisions import DecisionServer
from tests.simulated.server import Fault
from tests.simulated.world import scenarios

JEV = "typesafe/jev-latest"


@pytest.fixture
def server(monkeypatch):
    """Every test here also shows that no other host is looked up."""
    hosts, look_up = set(), socket.getaddrinfo
    monkeypatch.delenv("LITELLM_LOCAL_MODEL_COST_MAP")

    def loopback_only(host, *rest, **options):
        hosts.add(host)
        return look_up("127.0.0.1", *rest, **options) if host == "127.0.0.1" else []

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    with DecisionServer() as running:
        running.options = {"model": JEV, "api_base": running.url}
        yield running
    assert hosts <= {"127.0.0.1"}


@pytest.mark.parametrize("name", [JEV, "jev-latest", "typesafe/mine", dspy.LM("jev-latest"), dspy.LM("typesafe:mine")])
def test_it_decides_by_any_name_with_the_scenario_apart_from_the_policy(server, name):
    server.probability = lambda state, question: 0.83
    program = ise.load("direct", model=name, api_base=server.url, policy="No jokes.")
    verdicts = [program.decide("Rain is due."), asyncio.run(program.adecide("Rain is due."))]
    assert [(one.decision, one.probability, one.calls) for one in verdicts] == [("ACT", 0.83, 1)] * 2
    (sent,) = server.requests
    assert (server.paths, sent["state"]) == (["/v1/systemone"], {"scenario": "Rain is due."})
    assert "No jokes." in sent["questions"]["decision"]["instructions"]


def test_typesafes_key_and_price_go_only_with_its_own_models(server, monkeypatch):
    assert ise.connect(JEV).price == (0.042, 0)
    with pytest.raises(ise.InputError, match="TYPESAFE_API_KEY"):
        ise.load("direct", model=JEV).decide("Rain.")
    monkeypatch.setenv("TYPESAFE_API_KEY", "secret")
    for name in (JEV, "typesafe/mine"):
        ise.load("direct", model=name, api_base=server.url).decide("Rain.")
    assert ["secret" in headers["Authorization"] for headers in server.headers] == [True, False]


def test_it_compiles_alone_and_searches_with_a_teacher(server, serve, tmp_path):
    rows, teacher = scenarios("exception", 80), serve()
    ise.compile("direct", rows, **server.options).save(tmp_path / "p.json")
    assert ise.load(tmp_path / "p.json", api_base=server.url).decide("Rain.").calibrated
    first_prompt = server.requests[0]["questions"]

    ise.compile("direct", rows, teacher="openai/teacher", teacher_api_base=teacher.url, **server.options)
    assert teacher.count and any(sent["questions"] != first_prompt for sent in server.requests)
    ise.compile("direct", rows, optimiser="bootstrap", **server.options)
    assert "An example of another state" in json.dumps(server.requests)
    with pytest.raises(ise.InputError, match="--format dspy"):
        ise.export(tmp_path / "p.json", tmp_path / "out", format="prompts")


def test_its_module_also_runs_on_dspys_own_client(server, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    server.probability = lambda state, question: 0.2
    lm = dspy.LM("jev-latest", api_base=server.url.removesuffix("/v1"), api_key="none", cache=False)
    with dspy.context(lm=lm):
        verdict = ise.load("direct").module(scenario="Rain.")
    assert (verdict.decision, verdict.probability) == ("ABSTAIN", 0.2)


def test_it_labels_within_the_caps(server, sim_file, tmp_path):
    data = sim_file([{"scenario": row["scenario"]} for row in scenarios("exception", 12)])
    with pytest.raises(ise.BudgetError):
        ise.label(data, out=tmp_path / "labels.jsonl", max_calls=5, **server.options)
    ise.label(data, out=tmp_path / "labels.jsonl", **server.options)
    assert server.count == 12


def test_a_stage_of_booleans_is_one_request(server):
    server.probability = lambda state, question: float(question.endswith("Is it urgent?"))
    outputs = {name: {"type": "boolean", "description": f"Is it {name}?"} for name in ("urgent", "stale")}
    spec = SignatureSpec(instructions="Ask.", inputs={"scenario": {"type": "text", "description": ""}}, outputs=outputs)
    models = models_of(ise.load("direct", **server.options))
    answer = asyncio.run(acall_stage(Stage("ask", spec, "", "en"), models, 60, scenario="Fire."))
    assert (dict(answer), server.count) == ({"urgent": True, "stale": False}, 1)


def test_what_needs_generated_text_is_refused_before_any_call(server, serve):
    rows = scenarios("exception", 40)
    for refused, words in [
        (lambda: ise.load("cot", **server.options), r"yes/no questions, and cot needs generated text.*`direct`"),
        (lambda: ise.compile("ise-full", rows, **server.options), "needs generated text"),
        (lambda: ise.compile("direct", rows, optimiser="gepa", **server.options), "Name a --teacher"),
        (lambda: ise.compile("direct", rows, teacher=JEV, **serve().options), "cannot teach"),
        (lambda: ise.connect(**server.options)("Hello."), "a model that writes text"),
    ]:
        with pytest.raises(ise.InputError, match=words):
            refused()
    assert server.count == 0


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (Fault(400, {"detail": {"error_type": "max_tokens_exceeded"}}), TooLongError, "too long"),
        (Fault(400, {"detail": {"message": "Unknown model: x"}}), ise.InputError, "does not know the model"),
        (Fault(401, {"detail": {"error_type": "authentication_error"}}), ise.OutageError, "key"),
        (Fault(529, {"detail": "Overloaded"}), ise.OutageError, "after 10 attempts"),
        (Fault(200, {"answers": {"decision": {"type": "noul", "noul": 7}}}), ise.OutageError, "not a model's reply"),
    ],
)
def test_its_faults_are_sorted_like_any_others(server, fault, error, words):
    program, server.fault = ise.load("direct", **server.options), lambda index, body: fault
    with pytest.raises(error, match=words):
        program.decide("Rain.")
    server.fault = lambda index, body: "ODD" in body["state"]["scenario"] and Fault(400, {"detail": "E-1742"})
    with pytest.raises(ise.BadReplyError, match="answers other texts"):
        program.decide("An ODD text.")


def test_a_service_asks_it_the_second_question_too(server, tmp_path):
    server.probability = lambda state, question: 0.9 if "recent" not in state or "Fire" in state["scenario"] else 0.1
    with ise.Service("direct", log=tmp_path / "log.db", cooldown="10m", **server.options) as service:
        held = [service.decide(text, user="ada").held for text in ("Rain is due.", "A parcel came.", "Fire!")]
    assert held == [None, "cooldown", None]
    assert server.requests[-1]["questions"].keys() == {"urgent", "repeat"}
