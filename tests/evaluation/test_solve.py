"""`ise solve`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ise_dspy as ise
from ise_dspy.evaluation.solve import canonical
from tests.simulated.replies import scripted
from tests.simulated.server import Fault

METHODS = ["flat", "cot", "cognitive-prompting", "cognitive-tools"]


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12))
def test_the_ways_to_write_a_number_are_one_answer(n):
    forms = [f"{n:,}", f"${n}", f"{n}.0", f"{n} eggs.", f"{n}km", f"{n}元", f"2 + 2 = 4\n#### {n:,}"]
    assert {canonical(form) for form in forms} == {canonical(str(n))} != {canonical(str(n + 1))}


@pytest.mark.parametrize(
    ("one", "other"),
    [("1,5", "15"), ("-3", "3"), ("1/2", "1"), ("3 or 4", "3"), ("3 million", "3"), ("3万", "3"), ("2x", "2y")],
)
def test_different_answers_stay_different(one, other):
    assert canonical(one) != canonical(other)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_answers(serve, method, language):
    assert ise.solve("What is 17 * 3?", method=method, language=language, **serve().options).answer == "51"


def test_the_cap_leaves_an_answer_and_written_code_stays_text(serve, ise_cli, tmp_path):
    code = "open('ran', 'w')"
    flags = serve(scripted(action="examine_answer", request=code, answer=code)).flags
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        result = json.loads(ise_cli("solve", "Why?", "--max-steps", 2, "--json", *flags).stdout)
        shown = ise_cli("solve", "Why?", *flags).stdout
    assert (result["answer"], result["calls"]) == (code, 5)
    assert "Examine answer" in shown and shown.endswith(f"Answer: {code}\n")
    assert not (tmp_path / "ran").exists()


def test_the_methods_are_scored_side_by_side(serve, sim_file, ise_cli):
    pairs = [("500 * 2", "So #### 1,000"), ("7 + 5", 12), ("The capital of Peru?", "Lima")]
    command = ["solve", "--data", sim_file([{"question": q, "answer": a} for q, a in pairs]), *serve().flags]
    methods = json.loads(ise_cli(*command, "--json").stdout)["methods"]
    assert {name: (one["correct"], one["rows"]) for name, one in methods.items()} == dict.fromkeys(METHODS, (2, 3))
    assert methods["flat"]["mean_calls"] == 1 < methods["cognitive-tools"]["mean_calls"]
    shown = ise_cli(*command, "--method", "cot", "--limit", 2).stdout
    assert "2 of 2" in shown and "flat" not in shown


def test_a_bad_reply_is_counted_apart_from_a_wrong_answer(serve, sim_file, ise_cli):
    data, flags = sim_file([{"question": "Why?", "answer": "So."}]), serve(lambda _: "No.").flags
    flat = json.loads(ise_cli("solve", "--data", data, "--json", *flags).stdout)["methods"]["flat"]
    assert (flat["correct"], flat["bad_replies"]) == (0, 1)
    assert ise_cli("solve", "Why?", *flags).exit_code == 1


def test_one_question_that_is_too_long_does_not_stop_the_rest(serve, sim_file, ise_cli):
    flags = serve(fault=lambda index, body: "Why?" in str(body) and Fault(400, "prompt is too long")).flags
    rows = [{"question": "Why?", "answer": "So."}, {"question": "7 + 5", "answer": 12}]
    flat = json.loads(ise_cli("solve", "--data", sim_file(rows), "--json", *flags).stdout)["methods"]["flat"]
    assert (flat["correct"], flat["bad_replies"]) == (1, 1)
    assert ise_cli("solve", "--data", sim_file(rows[:1]), *flags).exit_code == 2
