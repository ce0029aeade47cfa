"""`--format dspy`, run by a Python that has only DSPy."""

import json
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy import deliberators
from ise_dspy.programs.variants import BUILT_IN
from tests.exports.programs import calibrated, our_verdicts, texts
from tests.simulated.judge import Judge
from tests.simulated.server import Fault, Reply

THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
# Between them they have demos, two readouts with a band, and a memory.
REALLY_COMPILED = {"ise-internalized": "bootstrap", "ise-gated": "none", "cognitive-tools": "none"}
ACT = '{"decision": "ACT", "probability": 0.9}'


def vllm(server, **settings):
    return {"model": "hosted_vllm/simulated", "api_base": server.url, **settings}


def chat(server, **settings):
    return {"model": "openai/simulated", "api_base": server.url, "model_type": "chat", **settings}


def exported(program, folder):
    return ise.export(program, folder).parent


def test_every_variant_sends_the_same_requests_and_reaches_the_same_verdicts(compiled, elsewhere, serve, tmp_path):
    jobs, expected = [], []
    for variant in BUILT_IN:
        optimiser = REALLY_COMPILED.get(variant)
        program = compiled(variant, optimiser) if optimiser else calibrated(variant, tmp_path / f"{variant}.json")
        ours, theirs, cases = serve(), serve(), texts(50 if variant == "ise-internalized" else 4)
        jobs.append({"folder": exported(program, tmp_path / variant), "scenarios": cases, "lm": vllm(theirs)})
        expected.append((variant, ours, theirs, our_verdicts(program, ours, cases)))

    for verdicts, (variant, ours, theirs, wanted) in zip(elsewhere(*jobs), expected, strict=True):
        assert verdicts == wanted, variant
        # A plain dspy.LM has no way to send this switch.
        assert [body | THINKING_OFF for body in theirs.requests] == ours.requests, variant
    assert {verdict["decision"] for verdict in expected[0][3]} == {"ACT", "ABSTAIN"}


def test_the_source_is_a_copy_and_the_users_text_is_only_in_json(compiled, tmp_path):
    package = ise.export(compiled("ise-internalized"), tmp_path)

    root, written = Path(deliberators.__file__).parent, [path for path in package.rglob("*") if path.is_file()]
    for source in root.rglob("[!_]*.py"):
        assert (package / source.relative_to(root)).read_bytes() == source.read_bytes()
    assert {path.name for path in written if "别打扰我".encode() in path.read_bytes()} == {"state.json"}
    assert {path.suffix for path in written} == {".py", ".txt", ".json", ".md"}
    assert json.loads((package / "state.json").read_bytes())["deliberator"]["stages"]["decide"]["demos"]


def test_stored_settings_apply_where_the_lm_sets_none(elsewhere, serve, tmp_path):
    program = calibrated("direct", tmp_path / "p.json", settings={"temperature": 0.7, "max_tokens": 300})
    ours, plain, own, bound, registered = (serve() for _ in range(5))
    job = {"folder": exported(program, tmp_path), "scenarios": texts(3)}
    wanted = our_verdicts(program, ours, texts(3))

    results = elsewhere(
        job | {"lm": chat(plain), "awaited": True},
        job | {"lm": vllm(bound), "bind": True},
        job | {"lm": vllm(registered, model="local/simulated", **THINKING_OFF)},
        job | {"lm": vllm(own, temperature=0.0, max_tokens=99)},
    )

    assert results[:3] == [wanted] * 3
    assert registered.requests == ours.requests
    assert [body | THINKING_OFF for body in bound.requests] == ours.requests
    assert (plain.requests[0]["temperature"], plain.requests[0]["max_completion_tokens"]) == (0.7, 300)
    assert (own.requests[0]["temperature"], own.requests[0]["max_tokens"]) == (0.0, 99)


def test_a_providers_own_limits_on_a_schema_are_kept(elsewhere, serve, tmp_path):
    program = calibrated("cot", tmp_path / "p.json", model="openai/gpt-4.1-mini")
    ours, theirs = serve(), serve()
    wanted = our_verdicts(program, ours, texts(3))
    lm = chat(theirs, model="openai/gpt-4.1-mini")

    assert elsewhere({"folder": exported(program, tmp_path), "scenarios": texts(3), "lm": lm}) == [wanted]
    assert theirs.requests == ours.requests
    assert "maxLength" not in json.dumps(theirs.requests)


def test_the_gate_can_have_its_own_lm(elsewhere, serve, tmp_path):
    target, gate = serve(), serve(Judge(seed=1))
    folder = exported(calibrated("ise-gated", tmp_path / "p.json"), tmp_path)

    elsewhere({"folder": folder, "scenarios": texts(8), "lm": vllm(target), "gate_lm": vllm(gate)})

    glance = gate.requests[0]["messages"][0]
    assert gate.count == 8
    assert target.count and all(body["messages"][0] != glance for body in target.requests)


def test_a_server_may_refuse_the_schema(elsewhere, serve, tmp_path):
    def fussy(index, body):
        return Fault(400, "bad request") if "response_format" in body else None

    program = calibrated("direct", tmp_path / "p.json", readout={"bias": 0.1, "weights": {"decision": 0.3}})
    theirs = serve(lambda body: ACT, fault=fussy)
    with pytest.warns(UserWarning, match="refused"):
        wanted = our_verdicts(program, serve(lambda body: ACT, fault=fussy), texts(6))

    assert elsewhere({"folder": exported(program, tmp_path), "scenarios": texts(6), "lm": vllm(theirs)}) == [wanted]
    assert theirs.requests[-2].keys() == theirs.requests[-1].keys(), "the refusals are remembered"


def test_a_readout_that_weighs_log_probabilities_gives_no_verdict_without_them(elsewhere, serve, tmp_path):
    job = {"folder": exported(calibrated("direct", tmp_path / "p.json"), tmp_path), "scenarios": ["Rain."]}
    refusing = serve(fault=lambda index, body: body.get("logprobs") and Fault(400, "logprobs are not supported"))

    results = elsewhere(job | {"lm": vllm(refusing)}, job | {"lm": vllm(serve(lambda body: ACT))})

    assert all("--optimiser none" in result["message"] for (result,) in results) and refusing.count == 1


def test_a_failure_is_an_error_and_never_a_verdict(elsewhere, serve, tmp_path):
    program = calibrated("direct", tmp_path / "p.json", readout={"bias": -1, "weights": {"decision": 2}})
    job = {"folder": exported(program, tmp_path), "scenarios": ["Rain."]}
    repeated = serve(lambda body: '{"decision": "ABSTAIN", "probability": 0.1, "decision": "ACT"}')
    thinking = f'<think>{ACT}</think>{{"decision": "ABSTAIN", "probability": 0}}'
    moderated = Fault(403, "Your input was flagged")

    twice, cut, outage, responses, empty, foreign, thought, filtered, blank = elsewhere(
        job | {"lm": vllm(repeated, cache=True), "scenarios": ["Rain.", "Rain."]},
        job | {"lm": vllm(serve(lambda body: Reply(ACT, "length")))},
        job | {"lm": vllm(serve(fault=lambda index, body: Fault(503)))},
        job | {"lm": chat(serve(), model_type="auto")},
        job | {"lm": vllm(serve()), "scenarios": [" \n"]},
        job | {"lm": vllm(serve(), model="hosted_vllm/another")},
        job | {"lm": vllm(serve(lambda body: thinking))},
        job | {"lm": vllm(serve(fault=lambda index, body: moderated))},
        job | {"lm": vllm(serve(lambda body: ""))},
    )

    assert [one["error"] for one in twice] == ["BadReply", "BadReply"] and repeated.count == 2
    assert "cut off at the token limit" in cut[0]["message"]
    assert outage[0]["error"] == "LMServerError"
    assert 'model_type="chat"' in responses[0]["message"]
    assert "scenario is empty" in empty[0]["message"]
    assert "fitted to simulated, not hosted_vllm/another" in foreign[0]["warnings"][0]
    assert "content filter" in filtered[0]["message"] and blank[0]["error"] == "LMServerError"
    assert thought[0]["decision"] == "ABSTAIN"
