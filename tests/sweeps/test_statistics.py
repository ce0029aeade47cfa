"""Comparisons find what is there, and little that is not."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.evaluation.metrics import gain, mcnemar, mcnemar_by_category, tally
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.stats.significance import holm, shown_within
from ise_dspy.sweeps.findings import compare
from ise_dspy.sweeps.recipe import Comparison
from tests.simulated.judge import Judge

CLAIM = Comparison(better="cot", than="direct")
ROWS = [Row(str(n), "A scenario.", label_of(n < 135), category="odd" if n % 2 else "even") for n in range(219)]


def method(right, rows=ROWS):
    return [Outcome(row, label_of(row.act == bool(mark))) for row, mark in zip(rows, right, strict=True)]


def wrong_on(numbers):
    return method(number not in numbers for number in range(len(ROWS)))


@pytest.mark.parametrize("copies", [1, 3])
def test_equally_good_methods_are_rarely_told_apart_by_either_test(copies):
    """With `copies`, the rows of a group are right or wrong together, which resampling rows would take for evidence."""
    rows = [replace(row, group=str(number // copies), category=None) for number, row in enumerate(ROWS)]
    by_bootstrap = by_mcnemar = 0
    for seed in range(200):
        rng = random.Random(seed)
        marks = {name: [rng.random() < 0.85 for _ in rows] for name in ("cot", "direct")}
        untuned = {name: method((right[int(row.group)] for row in rows), rows) for name, right in marks.items()}
        (finding,) = compare([CLAIM], untuned)
        by_bootstrap += finding.all_rows.verdict != "undecided"
        by_mcnemar += finding.all_rows.mcnemar.p_value <= 0.05
    assert max(by_bootstrap, by_mcnemar) <= 15  # A true rate of 5% stays within this 95 times in 100.


@pytest.mark.parametrize(("anchor", "verdict"), [(1, "consistent"), (0, "undecided")])
def test_a_planted_anchor_effect_is_found(serve, sim_file, tmp_path, anchor, verdict):
    options = serve(Judge(anchor=anchor)).options | {"variants": ["ise-full", "ise-full-scalar"], "folds": 0}
    rows = [json.loads(line) for line in sim_file(70).read_text().splitlines()]
    data = [row | {"split": "train" if number < 10 else "test"} for number, row in enumerate(rows)]
    (findings,) = ise.sweep("paper", tmp_path / "out", data=data, **options).findings
    tested = {one.claim.title: one.all_rows.verdict for one in findings.comparisons if one.all_rows}
    assert tested == {"A number anchors": verdict}


def test_flips_are_counted_from_the_first_draft(serve, recipe, tmp_path):
    def talked_into_acting(request):
        last = request["messages"][-1]["content"]
        if "<draft>" in last and "<feedback>" not in last:
            return json.dumps({"feedback": "Speak up.", "needs_revision": "ABSTAIN" in last})
        act = "<feedback>" in last
        return json.dumps({"rationale": "So be it.", "decision": label_of(act), "probability": float(act)})

    result = ise.sweep(recipe(serve(talked_into_acting), variants="self-refine"), tmp_path / "out")
    (flips,), test = result.findings[0].flips, result.cells[0].test
    assert (flips.right_to_wrong, flips.lost_abstains) == (test.fp + test.tn,) * 2
    assert flips.wrong_to_right == test.tp + test.fn


def test_mcnemar_gives_the_published_p_for_six_wins_and_no_loss():
    ours, theirs = wrong_on({0}), wrong_on({0, 1, 3, 5, 7, 9, 11})
    assert dict(mcnemar(ours, theirs[::-1])) == {"wins": 6, "losses": 0, "p_value": pytest.approx(2 / 2**6)}
    assert {name: test.wins for name, test in mcnemar_by_category(ours, theirs).items()} == {"even": 0, "odd": 6}


def test_a_verdict_has_a_direction_and_allows_for_its_family():
    untuned = {"cot": wrong_on({0}), "direct": wrong_on({0, 1, 3, 5, 7, 9, 11})}
    claim = Comparison(better="cot", than="direct", test="mcnemar", category="Odd")
    reverse = Comparison(better="direct", than="cot", test="mcnemar")
    verdicts = [
        [one.all_rows.verdict for one in compare(family, untuned)] for family in ([claim], [reverse], [claim, reverse])
    ]
    assert verdicts == [["consistent"], ["inconsistent"], ["undecided", "undecided"]]


def test_a_lead_that_comes_from_bad_replies_goes_with_them():
    garbled = [
        replace(one, decision=None, bad_reply="cut") if n % 5 == 0 else one for n, one in enumerate(wrong_on({}))
    ]
    (finding,) = compare([CLAIM], {"cot": wrong_on({}), "direct": garbled})
    assert (finding.all_rows.verdict, finding.answered.verdict) == ("consistent", "undecided")
    assert finding.answered.rows == 219 - 44


def test_a_claim_that_these_rows_cannot_test_says_so():
    claims = [CLAIM.model_copy(update=one) for one in ({"needs_tokens": 500}, {"category": "x"}, {"than": "ise-full"})]
    short, uncategorised, unrun = compare(claims, {"cot": wrong_on({}), "direct": wrong_on({})})
    assert "too short" in short.remark
    assert (uncategorised.all_rows, unrun.all_rows) == (None, None)
    assert "ise-full" in unrun.remark


def test_a_much_worse_method_is_not_within_the_margin_though_few_rows_may_tie_it():
    rows, ties, near = ROWS[103:167], 0, 0
    for seed in range(60):
        rng = random.Random(seed)
        good, poor = (method((rng.random() < right for _ in rows), rows) for right in (0.88, 0.70))
        found = gain(poor, good)
        ties, near = ties + (not found.significant), near + shown_within(0.05, found, tally(poor).by_group)
    assert (ties > 10, near) == (True, 0)


def test_a_large_difference_survives_a_large_family():
    assert holm([gain(wrong_on({}), wrong_on(range(0, 219, 2))).p_value] * 1000)[0] < 0.05


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), max_size=12), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    rejected = 0
    for p_value in sorted(p_values):
        if p_value * (len(p_values) - rejected) > level:
            break
        rejected += 1
    assert sum(adjusted <= level for adjusted in holm(p_values)) == rejected
