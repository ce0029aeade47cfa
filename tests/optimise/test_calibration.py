"""Readouts and thresholds."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.readout import Evidence
from ise_dspy.optimise.crossfit import CrossFit
from ise_dspy.optimise.readouts import Scores, fit_readout
from ise_dspy.optimise.thresholds import Labels, best_cut
from ise_dspy.programs.file import Goal
from tests.simulated.judge import Judge
from tests.simulated.replies import scripted
from tests.simulated.world import scenarios

graded_rows = st.lists(
    st.tuples(st.booleans(), st.integers(0, 20).map(lambda step: step / 20), st.integers(1, 3)), min_size=2, max_size=40
).filter(lambda rows: len({act for act, _, _ in rows}) == 2)


def rows_for(acts, groups=None):
    return [
        Row(str(index), f"scenario {index}", "ACT" if act else "ABSTAIN", group=str(groups[index]) if groups else "")
        for index, act in enumerate(acts)
    ]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(graded_rows, st.sampled_from([None, 0.0, 0.2, 0.5]))
def test_the_threshold_is_the_best_that_meets_the_cap(rows, cap):
    acts, probabilities, weights = map(np.array, zip(*rows, strict=True))
    cut = best_cut(Labels(acts, weights), Scores(probabilities, probabilities), Goal(max_fpr=cap))

    def f1(threshold):
        return f1_score(acts, probabilities >= threshold, sample_weight=weights)

    def allowed(threshold):
        said = probabilities >= threshold
        return (said & acts).any() and (cap is None or np.average(said[~acts], weights=weights[~acts]) <= cap + 1e-9)

    reachable = [f1(threshold) for threshold in set(probabilities) if allowed(threshold)]
    assert cut.meets_goal == bool(reachable)
    assert cut.f1 == pytest.approx(f1(cut.threshold))
    if reachable:
        assert cut.f1 == pytest.approx(max(reachable))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12)), min_size=2, max_size=50))
def test_a_group_is_never_split_between_folds(rows):
    acts, groups = zip(*rows, strict=True)
    folds = CrossFit(rows_for(acts, groups), seed=0).fold_of
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def test_a_hidden_state_of_noise_is_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    acts = rng.random(80) < 0.5
    evidence = [Evidence(True, 0.5, None, rng.normal(size=300).tolist()) for _ in acts]
    _, scores = fit_readout(rows_for(acts), evidence, hidden=True, seed=0)
    assert np.mean((scores.out_of_fold > 0.5) == acts) < 0.65


def test_a_hidden_state_is_read_when_it_knows_more_and_the_stored_weights_agree():
    rng = np.random.default_rng(0)
    acts = rng.random(120) < 0.5
    evidence = [Evidence(True, 0.5, None, (rng.normal(size=40) * 5 + 4 * act + 100).tolist()) for act in acts]
    readout, scores = fit_readout(rows_for(acts), evidence, hidden=True, seed=0)
    assert np.mean((scores.out_of_fold > 0.5) == acts) > 0.9
    assert list(map(readout, evidence)) == pytest.approx(scores.refitted, abs=1e-5)
    assert not fit_readout(rows_for(acts), evidence, hidden=False, seed=0)[0].hidden_weights


def test_rows_with_the_same_evidence_get_the_same_probability():
    acts = [True] * 30 + [False] * 30
    evidence = [Evidence(sure, 0.9 if sure else 0.1) for sure in [True] * 26 + [False] * 25 + [True] * 9]
    evidence[0] = replace(evidence[0], token_logit=None)
    _, scores = fit_readout(rows_for(acts), evidence, hidden=False, seed=0)
    assert len(set(scores.out_of_fold)) == 2


def test_compiling_beats_a_model_that_runs_high_and_its_cap_holds_on_fresh_rows(serve):
    server = serve(Judge(bias=3), keep_requests=False)
    data = scenarios("exception", 700)
    plain = ise.compile("direct", data, optimiser="none", **server.options)
    assert plain.results["gains"]["untuned"]["delta_f1"] > 0.03

    capped = ise.compile("direct", data, optimiser="none", max_fpr=0.15, **server.options)
    fresh = ise.evaluate(capped, scenarios("exception", 1000, seed=1))
    assert fresh.intervals["fpr"][0] <= 0.15
    assert fresh.recall > 2 * fresh.fpr
    assert capped.results["threshold"] > plain.results["threshold"]


def test_a_floor_on_precision_raises_the_threshold(serve):
    server, data = serve(), scenarios("exception", 200)
    plain, floored = (
        ise.compile("direct", data, optimiser="none", **goal, **server.options).results
        for goal in ({}, {"min_precision": 0.7})
    )
    assert floored["threshold"] > plain["threshold"]
    assert floored["goal"]["min_precision"] == 0.7


def test_a_goal_that_only_silence_meets_is_an_error_with_the_best_reachable(serve, ise_cli, sim_file, tmp_path):
    server, out = serve(scripted(decision="ACT", probability=0.9)), tmp_path / "p.json"
    flags = ["--data", sim_file(), "--optimiser", "none", "--max-fpr", 0.1, "--out", out, *server.flags]
    result = ise_cli("compile", "direct", *flags)
    assert result.exit_code == 1
    assert "Only never acting can meet --max-fpr 0.1" in result.stderr
    assert "best reachable on the development rows is FPR 1.000" in result.stderr
    assert not out.exists()


def test_a_goal_that_bad_replies_put_out_of_reach_names_them(serve):
    judge, rows = Judge(), scenarios("exception", 24)
    spoilt = [row["scenario"] for row in rows if row["label"] == "ABSTAIN"][:8]
    server = serve(lambda request: "?" if any(text in str(request) for text in spoilt) else judge(request))
    with pytest.raises(ise.IseError, match=r"Only never acting .* Bad replies count as wrong, and there were \d"):
        ise.compile("direct", rows, optimiser="none", max_fpr=0.1, **server.options)


def test_a_model_whose_every_reply_is_bad_is_given_up_on_early(serve):
    server = serve(lambda request: json.dumps({"mood": "fine"}))
    with pytest.raises(ise.BadReplyError, match="Every reply was a bad reply"):
        ise.compile("direct", scenarios("exception", 1000), optimiser="none", threads=2, **server.options)
    assert server.count < 200


def gated(server, **options):
    return ise.compile("ise-gated", scenarios("exception", 120), optimiser="none", **server.options, **options).results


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
    results = gated(serve(), gate_tolerance=0.5)
    assert results["test"]["compiled"]["per_decision"]["calls"] == 1
