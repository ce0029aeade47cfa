"""Rates, their intervals and paired differences."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.evaluation.metrics import gain, score
from ise_dspy.evaluation.outcomes import Outcome


def rate_intervals(outcomes):
    return score(outcomes).intervals


def outcomes(cases):
    """From (label, decision) or (label, decision, weight). A decision of None is a bad reply."""
    return [
        Outcome(
            Row(str(n), "", label_of(act), weight=weight[0] if weight else 1.0),
            said if said is None else label_of(said),
        )
        for n, (act, said, *weight) in enumerate(cases)
    ]


def counted(tp, fp, fn, tn):
    return outcomes([(True, True)] * tp + [(False, True)] * fp + [(True, False)] * fn + [(False, False)] * tn)


@pytest.mark.parametrize(
    ("tp", "fp", "f1", "fpr"),
    [
        (131, 23, 0.907, 0.274),
        (120, 12, 0.899, 0.143),
        (122, 15, 0.897, 0.179),
        (116, 15, 0.872, 0.179),
        (135, 84, 0.763, 1),
    ],
)
def test_the_published_rates_follow_from_their_counts(tp, fp, f1, fpr):
    result = score(counted(tp, fp, 135 - tp, 84 - fp))
    assert (round(result.f1, 3), round(result.fpr, 3), result.tp, result.fp) == (f1, fpr, tp, fp)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.booleans() | st.none(), st.floats(0.01, 50)), min_size=1, max_size=20))
def test_weighted_rates_equal_scikit_learns_and_a_bad_reply_is_wrong(cases):
    result = score(outcomes(cases))
    truth, said, weights = zip(*[(act, not act if said is None else said, w) for act, said, w in cases], strict=True)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, said, sample_weight=weights, labels=[True, False], zero_division=0
    )
    assert (result.precision, result.f1) == pytest.approx((precision[0], f1[0]))
    assert result.recall == (pytest.approx(recall[0]) if any(truth) else None)
    assert result.fpr == (None if all(truth) else pytest.approx(1 - recall[1]))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, said, sample_weight=weights))
    assert result.tp + result.fp + result.fn + result.tn == result.rows == len(cases)
    assert result.bad_replies == sum(case[1] is None for case in cases)
    assert all(0 <= interval[0] <= interval[1] <= 1 for interval in result.intervals.values() if interval)


def test_an_interval_agrees_with_the_binomial_one():
    wilson = stats.binomtest(120, 400).proportion_ci(method="wilson")
    assert rate_intervals(counted(300, 120, 100, 280))["fpr"] == pytest.approx(tuple(wilson), abs=0.01)


def test_a_perfect_score_is_still_uncertain_and_an_undefined_one_has_no_interval():
    intervals = rate_intervals(counted(10, 0, 0, 10))
    assert intervals["recall"][0] < 0.8 and intervals["fpr"][1] > 0.2
    assert rate_intervals(counted(5, 0, 5, 0))["fpr"] is None


def test_copies_of_a_row_in_one_group_do_not_narrow_an_interval():
    once = counted(12, 4, 3, 9)
    assert rate_intervals(once * 5) == rate_intervals(once)


def test_intervals_count_groups_however_many_rows_they_hold():
    few = counted(5, 0, 0, 5)
    assert rate_intervals(few * 40) == rate_intervals(few)
    assert rate_intervals(few * 40)["fpr"] == pytest.approx((0, 0.434), abs=0.001)


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize("groups", [4, 5, 30, 200])
@pytest.mark.parametrize(("place", "rates"), [(0, "recall f1 accuracy"), (-1, "fpr precision f1 accuracy")])
def test_one_error_never_gives_a_tighter_interval_than_none(groups, copies, place, rates):
    perfect = counted(groups, 0, 0, groups) * copies
    flawed = list(perfect)
    flawed[place] = replace(flawed[place], decision=label_of(not flawed[place].row.act))
    none, one = rate_intervals(perfect), rate_intervals(flawed)
    assert all(one[name][1] - one[name][0] >= none[name][1] - none[name][0] for name in rates.split())


def test_a_difference_is_paired():
    base = counted(60, 30, 40, 70)
    better = [Outcome(one.row, one.row.label) if 60 <= n < 68 else one for n, one in enumerate(base)]
    found = gain(better, base)
    assert rate_intervals(better)["f1"][0] < score(base).f1  # Unpaired, the two could not be told apart.
    assert found.significant and 0 < found.interval[0] < found.delta_f1 < found.interval[1]
    assert found.delta_f1 == pytest.approx(score(better).f1 - score(base).f1) == -gain(base, better).delta_f1
    assert not gain(base, base).significant


def test_equally_good_programs_are_seldom_told_apart():
    rng = random.Random(0)

    def program():
        return outcomes([(act, act == (rng.random() < 0.8)) for act in [True, False] * 40])

    assert sum(gain(program(), program()).significant for _ in range(40)) <= 5
