"""Readouts, thresholds and a gate's band, through whole compiles."""

import json

import pytest

import ise_dspy as ise
from tests.simulated.engine import in_process
from tests.simulated.judge import Judge
from tests.simulated.replies import scripted
from tests.simulated.world import scenarios


def test_compiling_beats_a_model_that_runs_high_and_its_cap_holds_on_fresh_rows():
    model, data = in_process(Judge(bias=3)) | {"cache": False}, scenarios("exception", 700)
    plain = ise.compile("direct", data, optimiser="none", **model)
    assert plain.results["gains"]["untuned"]["delta_f1"] > 0.03

    capped = ise.compile("direct", data, optimiser="none", max_fpr=0.15, **model)
    fresh = ise.evaluate(capped, scenarios("exception", 1000, seed=1))
    assert fresh.intervals["fpr"][0] <= 0.15
    assert fresh.recall > 2 * fresh.fpr
    assert capped.results["threshold"] > plain.results["threshold"]


def test_a_floor_on_precision_raises_the_threshold(serve):
    server, data = serve(Judge("house-rules")), scenarios("house-rules", 200)
    plain, floored = (
        ise.compile("direct", data, optimiser="none", **goal, **server.options).results
        for goal in ({}, {"min_precision": 0.85, "confidence": 0.5})
    )
    assert floored["threshold"] > plain["threshold"]
    assert floored["goal"]["min_precision"] == 0.85


def test_a_goal_that_only_silence_meets_is_an_error_with_the_best_reachable(serve, ise_cli, sim_file, tmp_path):
    server, out = serve(scripted(decision="ACT", probability=0.9)), tmp_path / "p.json"
    flags = ["--data", sim_file(), "--optimiser", "none", "--max-fpr", 0.1, "--out", out, *server.flags]
    result = ise_cli("compile", "direct", *flags)
    assert result.exit_code == 1
    assert "Only never acting can meet --max-fpr 0.1" in result.stderr
    assert "best reachable is FPR 1.000" in result.stderr
    assert not out.exists()


def test_a_goal_that_bad_replies_put_out_of_reach_names_them(serve):
    judge, rows = Judge(), scenarios("exception", 24)
    spoilt = [row["scenario"] for row in rows if row["label"] == "ABSTAIN"][:8]
    server = serve(lambda request: "?" if any(text in str(request) for text in spoilt) else judge(request))
    with pytest.raises(ise.IseError, match=r"Only never acting .* Bad replies count as wrong, and there were \d"):
        ise.compile("direct", rows, optimiser="none", max_fpr=0.1, confidence=0.5, **server.options)


def test_a_model_whose_every_reply_is_bad_is_given_up_on_early(serve):
    server = serve(lambda request: json.dumps({"mood": "fine"}))
    with pytest.raises(ise.BadReplyError, match="Every reply was a bad reply"):
        ise.compile("direct", scenarios("exception", 1000), optimiser="none", threads=2, **server.options)
    assert server.count < 200


def gated(server, rows=120, **options):
    return ise.compile("ise-gated", scenarios("exception", rows), optimiser="none", **server.options, **options).results


def test_a_gate_deliberates_where_that_helps_and_keeps_to_a_cap_on_calls(serve):
    gate, target = serve(Judge(noise=4, seed=1)), serve(Judge(noise=0.3))
    on_its_own_model = {"gate_model": "openai/small", "gate_api_base": gate.url}
    free = gated(target, gate_tolerance=0, **on_its_own_model)
    capped = gated(target, max_mean_calls=1.6, **on_its_own_model)
    never = gated(target, max_mean_calls=1, **on_its_own_model)

    shares = [results["test"]["compiled"]["deliberated"] for results in (free, capped, never)]
    assert shares[0] > shares[1] >= shares[2] == 0
    assert free["development_f1"]["compiled"] > never["development_f1"]["compiled"]
    assert {request["model"] for request in gate.requests} == {"small"}
    assert not any("quick first verdict" in request["messages"][0]["content"] for request in target.requests)


def test_a_gate_that_does_as_well_alone_saves_every_deliberation(serve):
    results = gated(serve(), rows=40, gate_tolerance=0.5)
    assert results["test"]["compiled"]["per_decision"]["calls"] == 1
