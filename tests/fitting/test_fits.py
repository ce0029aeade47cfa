"""Folds, readouts, thresholds and bands, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.stages.evidence import Evidence
from ise_dspy.deliberators.tiers.readout import MissingEvidenceError
from ise_dspy.deliberators.tiers.tier import NO_ROW
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.crossfit import CrossFit
from ise_dspy.fitting.goal import CallBudget, Goal, Groups
from ise_dspy.fitting.table import Labels, Method, Scores
from ise_dspy.fitting.thresholds import best_threshold, point_at
from ise_dspy.fitting.tiers import fit_readout

graded_rows = st.lists(
    st.tuples(st.booleans(), st.integers(0, 20).map(lambda step: step / 20), st.integers(1, 3)), min_size=2, max_size=40
).filter(lambda rows: len({act for act, _, _ in rows}) == 2)


def labels_for(acts, groups=None):
    return Labels.of(
        [
            Row(
                str(index), f"scenario {index}", "ACT" if act else "ABSTAIN", group=str(groups[index]) if groups else ""
            )
            for index, act in enumerate(acts)
        ]
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(graded_rows, st.sampled_from([None, 0.0, 0.2, 0.5]))
def test_the_threshold_keeps_its_cap_wherever_one_can(rows, cap):
    acts, probabilities, weights = map(np.array, zip(*rows, strict=True))
    cut = best_threshold(labels_for(acts).but(weight=weights), method_of(probabilities), {}, Goal(max_fpr=cap))

    def f1(threshold):
        return f1_score(acts, probabilities >= threshold, sample_weight=weights)

    def allowed(threshold):
        said = probabilities >= threshold
        return (said & acts).any() and (cap is None or np.average(said[~acts], weights=weights[~acts]) <= cap + 1e-9)

    reachable = [f1(threshold) for threshold in set(probabilities) if allowed(threshold)]
    assert cut.meets_goal == bool(reachable)
    assert cut.rate("f1") == pytest.approx(f1(cut.threshold))
    if reachable:
        assert allowed(cut.threshold)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12)), min_size=2, max_size=50))
def test_a_group_is_never_split_between_folds(rows):
    acts, groups = zip(*rows, strict=True)
    folds = CrossFit(labels_for(acts, groups), seed=0).fold_of
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def test_a_hidden_state_of_noise_is_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    acts = rng.random(80) < 0.5
    evidence = [Evidence(True, 0.5, None, rng.normal(size=300).tolist()) for _ in acts]
    scores = fit_readout(labels_for(acts), evidence, hidden=True, seed=0)
    assert np.mean((scores.out_of_fold > 0) == acts) < 0.65


def test_a_hidden_state_is_read_when_it_knows_more_and_the_stored_weights_agree():
    rng = np.random.default_rng(0)
    acts = rng.random(120) < 0.5
    evidence = [Evidence(True, 0.5, None, (rng.normal(size=40) * 5 + 4 * act + 100).tolist()) for act in acts]
    scores = fit_readout(labels_for(acts), evidence, hidden=True, seed=0)
    assert np.mean((scores.out_of_fold > 0) == acts) > 0.9
    assert [scores.tier.score(one).logit for one in evidence] == pytest.approx(scores.refitted, abs=1e-5)
    assert not fit_readout(labels_for(acts), evidence, hidden=False, seed=0).tier.hidden_weights


def test_rows_with_the_same_evidence_get_the_same_probability():
    acts = [True] * 30 + [False] * 30
    evidence = [Evidence(sure, 0.9 if sure else 0.1) for sure in [True] * 26 + [False] * 25 + [True] * 9]
    evidence[0] = replace(evidence[0], token_logit=None)
    scores = fit_readout(labels_for(acts), evidence, hidden=False, seed=0)
    assert len(set(scores.out_of_fold)) == 2


@pytest.mark.parametrize("telling", [True, False])
def test_the_arguments_scores_are_weighed_only_where_they_help(telling):
    rng = np.random.default_rng(0)
    acts = rng.random(200) < 0.5
    stated, argued = expit(rng.normal(acts * 1.0)), expit(rng.normal(acts * 2.0 * telling))
    evidence = [Evidence(p > 0.5, p, speech={"argument_score": a}) for p, a in zip(stated, argued, strict=True)]
    assert ("argument_score" in fit_readout(labels_for(acts), evidence, hidden=False, seed=0).tier.weights) == telling


def method_of(probabilities):
    return Method(tiers={"final": Scores(out_of_fold=probabilities)})


def test_log_probabilities_are_used_only_if_every_reply_has_them_and_are_then_required():
    acts = [True, False] * 20
    evidence = [Evidence(True, 0.5, 3.0 if act else -3.0) for act in acts]
    readout = fit_readout(labels_for(acts), evidence, hidden=False, seed=0).tier
    with pytest.raises(MissingEvidenceError):
        readout.score(Evidence(True, 0.5))
    evidence[0] = Evidence(True, 0.5)
    assert "token_logit" not in fit_readout(labels_for(acts), evidence, hidden=False, seed=0).tier.weights


@pytest.mark.parametrize("goal", [Goal(), Goal(false_alarm_cost=0.2), Goal(false_alarm_cost=4)], ids=str)
def test_a_threshold_is_near_the_best_on_new_rows_and_is_never_a_lucky_far_one(goal):
    rng = np.random.default_rng(0)

    def rows(count):
        probability = expit(rng.normal(-0.5, 2, count))
        return Labels(act=rng.random(count) < probability, weight=np.ones(count), group=np.arange(count)), method_of(
            probability
        )

    fresh = rows(20_000)
    chosen = (best_threshold(*rows(300), {}, goal).threshold for _ in range(60))
    lost = best_threshold(*fresh, {}, goal).merit - np.array([point_at(*fresh, {}, one, goal).merit for one in chosen])
    lost /= max(1, goal.false_alarm_cost or 1)  # Dear false alarms stretch the scale of the merit.
    assert lost.mean() < 0.015 and lost.max() < 0.06


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("cap", [{"max_fpr": 0.05}, {"min_recall": 0.95}])
def test_a_cap_holds_on_new_rows_on_average_or_with_the_confidence_asked_for(cap, copies):
    """The two labels' log odds are normal, so a threshold's true rates are known. Copies of a row add no evidence."""
    rng, acts = np.random.default_rng(0), np.repeat([True, False] * 150, copies)
    labels = labels_for(acts, np.repeat(range(300), copies).tolist())

    def true_error(goal):
        logits = np.repeat(rng.normal([0.8, -0.8] * 150), copies)
        threshold = best_threshold(labels, method_of(expit(logits)), {}, goal).threshold
        logit = np.log(threshold / (1 - threshold))
        return norm.sf(logit, -0.8) if "max_fpr" in cap else norm.cdf(logit, 0.8)

    plain, sure = (np.array([true_error(Goal(**cap, confidence=level)) for _ in range(200)]) for level in (0.5, 0.9))
    assert 0.04 < plain.mean() <= (0.05 if copies == 1 else 0.06) and np.mean(plain > 0.05) > 0.25
    assert np.mean(sure > 0.05) <= 0.1 and sure.mean() > 0.02


def test_too_few_rows_for_a_confidence_are_counted():
    goal = Goal(max_fpr=0.05, confidence=0.9)
    goal.check_enough(Groups(act=3, abstain=45, all=48))
    with pytest.raises(
        ise.InputError,
        match=r"at least 45 independent ABSTAIN rows, and there are 30. Add at least 15.*--max-fpr 0.08, which",
    ):
        goal.check_enough(Groups(act=300, abstain=30, all=330))


def test_a_cap_pushes_the_price_of_a_false_alarm_its_own_way():
    assert Goal().price(f1=0.8, threshold=0.7) == 0.4
    assert Goal(max_fpr=0.1).price(f1=0.8, threshold=0.7) == 0.7
    assert Goal(min_recall=0.9).price(f1=0.8, threshold=0.1) == 0.1
    assert Goal(false_alarm_cost=3).price(f1=0.8, threshold=0.7) == 0.75


def two_tiers(rng, rows):
    """A fair screen, and a better model behind it."""
    acts = rng.random(rows) < 0.4
    text, model = (2 * skill * rng.normal(np.where(acts, skill, -skill)) for skill in (1.0, 1.6))
    tiers = {
        "words": Scores(out_of_fold=expit(text)),
        "final": Scores(out_of_fold=expit(text + model), spent={"calls": np.ones(rows)}),
    }
    return Labels(act=acts, weight=np.ones(rows), group=np.arange(rows)), Method(tiers=tiers)


@pytest.mark.parametrize("budget", [CallBudget(), CallBudget(max_mean_calls=0.3)], ids=["tolerance", "cap"])
def test_bands_hold_on_new_rows(budget):
    rng, goal = np.random.default_rng(0), Goal()
    fresh = two_tiers(rng, 20_000)
    chosen = [best_point(*two_tiers(rng, 600), goal, budget) for _ in range(15)]
    later = [point_at(*fresh, point.bands, point.threshold, goal) for point in chosen]
    assert np.mean([point.calls for point in later]) <= (budget.max_mean_calls or 0.7)
    if budget.max_mean_calls is None:
        assert np.mean([point.merit for point in later]) >= best_threshold(*fresh, {}, goal).merit - 0.02


def test_an_empty_band_passes_on_no_row_however_sure():
    _, method = two_tiers(np.random.default_rng(0), 3)
    sure = method.but(tiers=method.tiers | {"words": Scores(out_of_fold=[0, 0.5, 1])})
    assert not sure.exits({"words": NO_ROW}).any()
