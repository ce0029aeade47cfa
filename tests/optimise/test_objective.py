"""The search and the selection pursue F1, and learn nothing from the test rows."""

import json
import random
from statistics import fmean

import pytest

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.readout import Readout
from ise_dspy.optimise.reward import Reward
from ise_dspy.programs.program import file_of, models_of
from tests.simulated.replies import scripted
from tests.simulated.server import text_of
from tests.simulated.world import scenarios

AS_STATED = Cascade(tiers=[Readout(bias=0, weights={"probability_logit": 1})])
SHORT = {"mipro": {"num_trials": 2}, "random-search": {"num_candidate_programs": 1}}


def with_splits(rows):
    return [row | {"split": ("train", "train", "validation", "test")[index % 4]} for index, row in enumerate(rows)]


def deliberation(serve, variant, **fields):
    program = ise.load(variant, **serve(scripted(**fields)).options)
    with models_of(program).in_use():
        return program.module(scenario="A parcel is late.")


def test_the_reward_is_one_or_half_of_f_or_its_complement(serve):
    acts = deliberation(serve, "direct", decision="ACT", probability=0.9)
    abstains = deliberation(serve, "direct", decision="ABSTAIN", probability=0.1)
    rescued = deliberation(serve, "direct", decision="ACT", probability=0.1)
    act, abstain = Row("1", "x", "ACT"), Row("2", "x", "ABSTAIN")
    reward = Reward(AS_STATED, price=0.4)
    assert [reward(act, acts), reward(abstain, abstains)] == [1, 1]
    assert reward(act, abstains) == reward(act, rescued) == pytest.approx(0.4)  # Through the threshold.
    assert reward(abstain, acts) == pytest.approx(0.6)
    assert reward(abstain, acts) < reward(abstain, rescued) < 1


@pytest.mark.parametrize(
    ("score", "label", "expected"),
    [
        (0.9, "ABSTAIN", ["A false alarm", "went wrong in `argue` (this stage)"]),
        (0.1, "ABSTAIN", ["A false alarm", "went wrong in `decide` (another stage)", "arguments leaned the right way"]),
        (0.9, "ACT", ["Correct"]),
    ],
)
def test_feedback_names_the_mistake_the_category_and_the_stage(serve, score, label, expected):
    answers = {f"q{number}": {"for_acting": "a", "against_acting": "b", "score": score} for number in range(1, 6)}
    result = deliberation(serve, "ise-full", answers=answers, decision="ACT", probability=0.9)
    feedback = Reward(AS_STATED, price=0.4).feedback(Row("1", "x", label, "ambiguous"), result, "argue")
    assert all(part in feedback for part in [*expected, "ambiguous"])


@pytest.mark.parametrize("optimiser", ["bootstrap", "mipro", "gepa"])
def test_changing_only_the_test_labels_changes_nothing_in_the_program(serve, optimiser):
    server, rows = serve(), with_splits(scenarios("exception", 80))
    other = {"ACT": "ABSTAIN", "ABSTAIN": "ACT"}
    flipped = [row | {"label": other[row["label"]]} if row["split"] == "test" else row for row in rows]
    options = {"optimiser": optimiser, "optimiser_settings": SHORT.get(optimiser), **server.options}
    first, second = (ise.compile("direct", data, **options) for data in (rows, flipped))
    assert file_of(first).deliberator == file_of(second).deliberator
    assert first.results["test"] != second.results["test"]

    test_texts = [row["scenario"] for row in rows if row["split"] == "test"]
    for request in server.requests:
        *context, last = map(text_of, request["messages"])
        assert not any(text in part for text in test_texts for part in context)
        assert last.startswith("<scenario>") or not any(text in last for text in test_texts)
    assert not any(text in file_of(first).model_dump_json() for text in test_texts)


def test_no_gain_is_claimed_on_random_labels(serve, ise_cli, sim_file, tmp_path):
    rng = random.Random(0)
    rows = [row | {"label": rng.choice(["ACT", "ABSTAIN"])} for row in scenarios("exception", 200)]
    result = ise_cli("compile", "direct", "--data", sim_file(rows), "--out", tmp_path / "p.json", *serve().flags)
    assert "Where the interval includes zero, no gain is shown." in result.stdout
    assert "at chance" in result.stderr


@pytest.mark.parametrize("optimiser", ["labeled", "bootstrap", "random-search", "mipro"])
def test_demos_hold_both_labels_on_lopsided_data(serve, optimiser):
    data = scenarios("exception", 400, act_share=0.05)
    options = {"optimiser": optimiser, "optimiser_settings": SHORT.get(optimiser), **serve().options}
    program = ise.compile("direct", data, limit=100, require_demos=True, **options)
    demos = file_of(program).deliberator.stages["decide"].demos
    assert {demo.fields["decision"] for demo in demos} == {"ACT", "ABSTAIN"}
    labels = {row["scenario"]: row["label"] for row in data}
    assert all(demo.fields["decision"] == labels[demo.fields["scenario"]] for demo in demos)
    tested = ise.load_dataset(data)["test"]["label"]  # Before the limit, which keeps more than that share of ACT.
    assert program.results["test"]["always-act"]["precision"] == pytest.approx(fmean(tested))


def test_a_label_that_the_model_never_gives_is_bootstrapped_with_a_hint_that_is_then_stripped(serve):
    def eager(request):
        hinted = "<hint>" in text_of(request["messages"][-1]) and "ABSTAIN" in text_of(request["messages"][-1])
        return scripted(decision="ABSTAIN" if hinted else "ACT", probability=0.1 if hinted else 0.9)(request)

    program = ise.compile(
        "cot", scenarios("exception", 40), optimiser="bootstrap", require_demos=True, **serve(eager).options
    )
    state = file_of(program).deliberator
    assert {demo.fields["decision"] for demo in state.stages["decide"].demos} == {"ACT", "ABSTAIN"}
    assert "hint" not in state.model_dump_json()


def test_one_class_data_is_refused_by_name(serve):
    server, rows = serve(), [row for row in scenarios("exception", 60) if row["label"] == "ACT"]
    with pytest.raises(ise.InputError, match="ABSTAIN"):
        ise.compile("direct", rows, **server.options)
    assert server.count == 0


def test_the_json_result_has_five_rows_and_four_gains(serve, ise_cli, sim_file, tmp_path):
    flags = ["--data", sim_file(), "--out", tmp_path / "p.json", "--json", *serve().flags]
    result = json.loads(ise_cli("compile", "direct", "--optimiser", "mipro", "--set", "num_trials=2", *flags).stdout)
    assert list(result["test"]) == ["always-act", "tfidf", "untuned", "calibrated", "compiled"]
    for name, gain in result["gains"].items():
        assert gain["delta_f1"] == pytest.approx(result["test"]["compiled"]["f1"] - result["test"][name]["f1"])
        assert gain["significant"] != (gain["interval"][0] <= 0 <= gain["interval"][1])
    rivals = {name: f1 for name, f1 in result["development_f1"].items() if name in result["gains"]}
    assert len(rivals) == 4
    assert rivals[result["strongest_baseline"]] == max(rivals.values())


def test_a_stage_that_mentions_the_hint_is_not_shown_as_a_later_stage_s_input(serve):
    def blurting(request):
        if "<hint>" not in text_of(request["messages"][-1]):
            return scripted(decision="ACT", probability=0.9)(request)
        reply = scripted(decision="ABSTAIN", probability=0.1)(request)
        return reply if '"decision"' in reply else reply.replace('"text', '"the hint says')

    server = serve(blurting)
    ise.compile("ise-full", scenarios("exception", 12), optimiser="bootstrap", **server.options)
    assert any("the hint says" in text_of(request["messages"][-1]) for request in server.requests)
    assert not any("hint says" in text_of(shown) for request in server.requests for shown in request["messages"][:-1])
