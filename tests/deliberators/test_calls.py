"""How many calls each variant makes, and what each call can and cannot see."""

import json
import re

import dspy
import pytest

import ise_dspy as ise
from tests.deliberators.wire import SCENARIO, asked_for, last, whole
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import in_turn, scripted
from tests.simulated.world import scenarios

TOOLS = ["understand_question", "recall_related", "examine_answer", "backtracking"]


def speech(scores, weights=(1, 1, 1, 1, 1)):
    arguments = [{"for_acting": "Useful.", "against_acting": "Noisy.", "score": score} for score in scores]
    return {
        "questions": [{"question": f"Point {number}?", "weight": weight} for number, weight in enumerate(weights)],
        "arguments": arguments,
        "answers": {f"q{number}": argument for number, argument in enumerate(arguments, 1)},
        "objections": [{"objection": "A guess.", "effect": "Less sure."}],
    }


def debate(*arguments, **fields):
    return scripted(**speech(*arguments), **fields)


MIXED = [0.9, 0.8, 0.7, 0.2, 0.1]


@pytest.mark.parametrize(
    ("variant", "model", "calls"),
    [
        ("ise-internalized", scripted(), 1),
        ("ise-minimal", scripted(), 1),
        ("ise-full", scripted(), 4),
        ("ise-full-scalar", scripted(), 4),
        ("ise-full-grounded", scripted(), 4),
        ("ise-no-challenge", scripted(), 3),
        ("ise-compressed", scripted(), 2),
        ("ise-gated", debate(MIXED, probability=0.9), 1),
        ("ise-gated", debate([0.9] * 5, probability=0.5), 4),
        ("ise-gated", debate(MIXED, probability=0.5), 5),
        ("direct", scripted(), 1),
        ("cot", scripted(), 1),
        ("self-refine", scripted(needs_revision=False), 2),
        ("self-refine", scripted(needs_revision=True), 5),
        ("reflexion", scripted(sound=True), 2),
        ("reflexion", scripted(sound=False), 7),
        ("cognitive-prompting", scripted(), 1),
        ("cognitive-tools", scripted(action="finish"), 1),
        ("cognitive-tools", scripted(action="backtracking"), 9),
    ],
)
def test_a_variant_makes_its_calls_and_each_has_the_policy(serve, variant, model, calls):
    server = serve(model)
    program = ise.load(variant, policy="Never before noon.", cache=False, **server.options)
    verdict = program.decide(SCENARIO)
    fewest, most = program.module.call_range()
    assert fewest <= server.count == verdict.calls == calls <= most
    assert all("Never before noon." in whole(request) for request in server.requests)
    assert {call["stage"] for call in verdict.trace} <= dict(program.module.named_predictors()).keys()


@pytest.mark.parametrize(
    ("variant", "scenario", "severity", "tally", "objections"),
    [
        ("ise-full", False, False, True, True),
        ("ise-full-scalar", False, True, False, True),
        ("ise-full-grounded", True, False, True, True),
        ("ise-no-challenge", False, False, True, False),
        ("ise-gated", False, False, True, True),
        ("ise-compressed", True, False, False, False),
    ],
)
def test_what_the_decider_sees(serve, variant, scenario, severity, tally, objections):
    server = serve(debate(MIXED, severity=0.37, probability=0.5))
    ise.load(variant, **server.options).decide(SCENARIO)
    *earlier, decider = map(whole, server.requests)
    assert all(SCENARIO in request for request in earlier)
    seen = [text in decider for text in ("zeppelin", "0.37", "3 of 5 favour acting", "A guess.")]
    assert seen == [scenario, severity, tally, objections]
    assert ("severity" in decider) == severity


@pytest.mark.parametrize(("weights", "expected"), [((1, 0, 0, 0.5, 0.5), "0.53"), ((0,) * 5, "0.54")])
def test_code_computes_the_weighted_score(serve, weights, expected):
    server = serve(debate([0.9, 0.8, 0.68, 0.2, 0.12], weights))
    ise.load("ise-full", **server.options).decide(SCENARIO)
    assert read_prompt(server.requests[-1]).inputs["weighted_score"] == expected


@pytest.mark.parametrize("optimiser", ["labeled", "bootstrap"])
@pytest.mark.parametrize(
    ("variant", "extra"),
    [("ise-full", {"tally"}), ("ise-full-scalar", {"severity"}), ("ise-full-grounded", {"tally", "scenario"})],
)
def test_the_deciders_demos_see_no_more_than_it_does(serve, tmp_path, variant, extra, optimiser):
    server = serve(debate(MIXED, severity=0.37)) if optimiser == "labeled" else serve()
    rows = scenarios("exception", 16)
    if optimiser == "labeled":
        rows = [row | {"worked": speech(MIXED) | {"severity": 0.37, "rationale": "So be it."}} for row in rows]
    ise.compile(variant, rows, optimiser=optimiser, require_demos=True, **server.options).save(tmp_path / "p.json")
    ise.load(tmp_path / "p.json", cache=False, **server.options).decide(SCENARIO)
    prompt = read_prompt(server.requests[-1])
    assert {json.loads(reply)["decision"] for _, reply in prompt.demos} == {"ACT", "ABSTAIN"}
    for inputs in [prompt.inputs, *(inputs for inputs, _ in prompt.demos)]:
        assert inputs.keys() == {"questions", "answers", "weighted_score", "objections", *extra}
    assert ("The assistant of" in whole(server.requests[-1])) == ("scenario" in extra)


def test_a_fresh_attempt_sees_the_lessons_and_not_the_old_answer(serve):
    server = serve(scripted(rationale="Old reason.", sound=False, evaluation="Too hasty.", lesson="Mind the hour."))
    ise.load("reflexion", **server.options).decide(SCENARIO)
    retry = whole(server.requests[3])
    assert "Old reason." in whole(server.requests[2])
    assert "Mind the hour." in retry
    assert "Old reason." not in retry and "Too hasty." not in retry


def test_the_revision_is_the_verdict(serve):
    first, revised = scripted(decision="ABSTAIN"), scripted(decision="ACT", needs_revision=False)
    server = serve(in_turn(first, scripted(needs_revision=True, feedback="Think again."), revised))
    assert ise.load("self-refine", **server.options).decide(SCENARIO).decision == "ACT"
    assert "Think again." in last(server.requests[2])


def test_the_model_picks_the_tools_and_none_sees_the_history(serve):
    turns = []
    for tool in reversed(TOOLS):
        turns += [scripted(action=tool, thought=f"Musing {tool}", request=f"Do {tool}"), scripted(result=f"Got {tool}")]
    server = serve(in_turn(*turns, scripted(action="finish")))
    verdict = ise.load("cognitive-tools", max_steps=9, **server.options).decide(SCENARIO)
    assert [call["stage"] for call in verdict.trace[1::2]] == TOOLS[::-1]
    for tool, request in zip(reversed(TOOLS), server.requests[1::2], strict=True):
        assert re.findall(r"(?:Musing|Do|Got) \w+_\w+|(?:Musing|Do|Got) backtracking", last(request)) == [f"Do {tool}"]
    assert all(f"Got {tool}" in last(server.requests[-1]) for tool in TOOLS)


@pytest.mark.parametrize("steps", [0, 2])
def test_the_step_cap_still_yields_an_answer(serve, steps):
    server = serve(scripted(action="examine_answer", decision="ABSTAIN"))
    verdict = ise.load("cognitive-tools", max_steps=steps, **server.options).decide(SCENARIO)
    assert (verdict.decision, verdict.calls) == ("ABSTAIN", 1 + 2 * steps)
    assert read_prompt(server.requests[-1]).inputs["steps_left"] == "0"


def test_a_tools_demos_hold_no_history(serve):
    server = serve()
    program = ise.compile(
        "cognitive-tools", scenarios("exception", 24), optimiser="bootstrap", require_demos=True, **server.options
    )
    with_demos = [
        request for request in server.requests if "result" in asked_for(request) and read_prompt(request).demos
    ]
    assert with_demos
    assert not any("steps so far" in whole(request) or "<steps" in whole(request) for request in with_demos)
    assert all(demo.related == [] for demo in program.module.recall_related.demos)


def test_only_the_first_look_goes_to_the_gate_model(serve):
    target, gate = serve(debate(MIXED)), serve(in_turn(scripted(probability=0.95), scripted(probability=0.5)))
    program = ise.load("ise-gated", gate_model="openai/small", gate_api_base=gate.url, **target.options)
    program.decide("A clear case.")
    assert (gate.count, target.count) == (1, 0)
    program.decide("A close call.")
    assert (gate.count, target.count) == (2, 4)


def test_a_demo_that_is_edited_in_place_is_rendered_anew(serve):
    server = serve()
    program = ise.load("direct", **server.options)
    program.module.decide.demos = [demo := dspy.Example(scenario="First.", decision="ACT", probability=0.9)]
    program.decide("Rain.")
    demo.scenario = "Second."
    program.decide("Rain.")
    assert ["Second." in str(body) for body in server.requests] == [False, True]
