"""Each optimiser, on a simulated model that judges better when its prompt states or shows a hidden rule."""

import re
from itertools import cycle

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.optimise.compile import run_compile
from ise_dspy.optimise.estimate import estimate
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.program import file_of
from tests.simulated.judge import Judge
from tests.simulated.replies import schema_of, scripted
from tests.simulated.server import text_of
from tests.simulated.world import RULES, scenarios

POLICY = 'Never mention "surprises" {ever}.\n夜里不要打扰。'
SMALL = {
    "bootstrap": {"sets": 1},
    "random-search": {"num_candidate_programs": 1, "validation_rows": 4, "finalists": 1},
    "mipro": {"num_candidates": 2, "num_trials": 2, "validation_rows": 4, "finalists": 1},
    "gepa": {"max_metric_calls": 18, "training_rows": 6, "patience": 1, "finalists": 1},
    "simba": {"bsize": 4, "num_candidates": 2, "max_steps": 1, "training_rows": 4, "finalists": 1},
    "copro": {"breadth": 2, "validation_rows": 2, "finalists": 1},
}


def is_a_stage(request):
    return text_of(request["messages"][-1]).startswith("<")


@pytest.mark.parametrize("optimiser", ["random-search", "mipro", "gepa"])
def test_a_search_lifts_held_out_f1_above_calibration_alone(serve, optimiser):
    server = serve(Judge(logprobs=False), keep_requests=False)
    job = split("direct", scenarios("exception", 200), Options(optimiser=optimiser, threads=2, **server.options))
    expected, result = estimate(job), run_compile(job).result
    assert result.test["compiled"].f1 > result.test["calibrated"].f1
    assert expected.expected_calls / 2 <= server.count <= min(2 * expected.expected_calls, expected.max_calls)


@pytest.mark.parametrize("optimiser", ["simba", "copro"])
def test_what_the_other_searches_make_is_adopted_where_it_is_better(serve, optimiser):
    weak, strong = Judge(), Judge(noise=0.2)
    untuned = ise.load("direct").module.decide.signature.instructions

    def better_for_any_change(request):
        first = request["messages"][0]
        if not is_a_stage(request) or (text_of(first).startswith(f"{untuned}\n\n") and len(request["messages"]) == 2):
            return weak(request)
        knowing = {"role": first["role"], "content": f"{RULES['exception'].statement} {text_of(first)}"}
        return strong(request | {"messages": [knowing, *request["messages"][1:]]})

    server = serve(better_for_any_change)
    results = ise.compile("direct", scenarios("exception", 60), optimiser=optimiser, **server.options).results
    assert not results["finalists"][0]["chosen"]
    assert any(change["before"] != change["after"] or change["demos"] for change in results["changes"])


def assert_the_policy_was_seen_by_every_call_and_is_unchanged(program, server):
    assert file_of(program).deliberator.policy == POLICY
    assert all(POLICY in text_of(request["messages"][0]) for request in server.requests if is_a_stage(request))


@pytest.mark.parametrize("optimiser", sorted(OPTIMISERS.keys() - SMALL.keys()))
def test_an_optimiser_that_calls_no_teacher_is_quiet_and_keeps_a_policy(serve, optimiser, capfd):
    server = serve()
    program = ise.compile(
        "ise-compressed", "pidb-synth", limit=24, optimiser=optimiser, policy=POLICY, **server.options
    )
    assert_the_policy_was_seen_by_every_call_and_is_unchanged(program, server)
    assert capfd.readouterr() == ("", "")


BRANCHING = ["ise-gated", "self-refine", "reflexion", "cognitive-tools"]


@pytest.mark.parametrize(
    ("optimiser", "variant"),
    [*(("gepa", variant) for variant in BRANCHING), *zip(sorted(SMALL.keys() - {"gepa"}), cycle(BRANCHING))],
)
def test_every_search_works_quietly_under_a_policy_on_the_variants_that_branch(serve, optimiser, variant, capfd):
    server, settings = serve(Judge(logprobs=False)), SMALL[optimiser]
    options = Options(optimiser=optimiser, optimiser_settings=settings, policy=POLICY, threads=2, **server.options)
    job = split(variant, scenarios("exception", 20), options)
    done = run_compile(job)
    assert done.result.search.tried > 0
    assert [change.stage for change in done.result.changes] == list(VARIANTS[variant].stages)
    assert server.count <= estimate(job).max_calls
    assert_the_policy_was_seen_by_every_call_and_is_unchanged(done.program, server)
    assert capfd.readouterr() == ("", "")


def test_one_guide_serves_every_stage_and_is_revised_from_feedback_in_words(serve):
    server = serve(Judge(logprobs=False))
    options = {"optimiser_settings": {"patience": 1, "max_metric_calls": 96}, **server.options}
    results = ise.compile("ise-compressed", scenarios("exception", 140), **options).results
    assert all(change["after"].endswith(results["guide"]) for change in results["changes"])
    reflections = " ".join(text_of(request["messages"][-1]) for request in server.requests if not is_a_stage(request))
    assert re.search(r"A (miss|false alarm)[^\"]*category is (ambiguous|clear_\w+)[^\"]*went wrong in `", reflections)


@pytest.mark.parametrize("optimiser", ["bootstrap", "gepa"])
def test_a_teacher_proposes_and_bootstraps_on_its_own_server_with_its_own_key(serve, monkeypatch, optimiser):
    target, teacher = serve(), serve(Judge(noise=0.2))
    monkeypatch.setenv("TEACHER_KEY", "sk-teacher")
    theirs = {"teacher": "openai/large", "teacher_api_base": teacher.url, "teacher_api_key_env": "TEACHER_KEY"}
    options = Options(optimiser=optimiser, **theirs, **target.options)
    done = run_compile(split("cot", scenarios("exception", 40), options))

    assert all(map(is_a_stage, target.requests))
    assert {is_a_stage(request) for request in teacher.requests} == {optimiser == "bootstrap"}
    assert {headers["Authorization"] for headers in teacher.headers} == {"Bearer sk-teacher"}
    assert not any("sk-teacher" in str(headers) for headers in target.headers)
    assert done.result.usage.calls == target.count + teacher.count


def test_a_teacher_that_the_optimiser_never_calls_is_pointed_out(serve):
    options = {"optimiser": "labeled", "teacher": "openai/large", **serve().options}
    (warning,) = ise.compile("direct", scenarios("exception", 24), **options).results["warnings"]
    assert "--teacher has no effect" in warning


def test_a_search_can_rescue_a_prompt_that_gets_one_answer_for_every_row(serve):
    judge, untuned = Judge(), ise.load("direct").module.decide.signature.instructions

    def stuck_until_reworded(request):
        stuck = text_of(request["messages"][0]).startswith(f"{untuned}\n\n")
        return scripted(decision="ACT", probability=0.9)(request) if stuck else judge(request)

    results = ise.compile("direct", scenarios("exception", 100), **serve(stuck_until_reworded).options).results
    assert results["test"]["calibrated"]["fpr"] == 1
    assert results["test"]["compiled"]["f1"] > results["test"]["calibrated"]["f1"]


def test_a_teacher_that_cannot_answer_ends_the_search_and_says_so(serve):
    judge = Judge()
    server = serve(lambda request: judge(request) if "decision" in schema_of(request)["properties"] else "No idea.")
    for optimiser in ("copro", "mipro", "gepa"):
        results = ise.compile("direct", scenarios("exception", 40), optimiser=optimiser, **server.options).results
        assert "teacher" in results["search"]["ended"]
        assert results["test"]["compiled"] == results["test"]["calibrated"]


def test_a_program_file_moves_to_a_new_model_with_its_tuned_state_and_goal(serve, tmp_path):
    old, new, data = serve(), serve(Judge(seed=1)), scenarios("exception", 120)
    first = ise.compile("direct", data, optimiser="gepa", max_fpr=0.3, **old.options)
    first.save(tmp_path / "old.json")
    moved = ise.compile(tmp_path / "old.json", data, optimiser="none", model="openai/new", api_base=new.url)

    before, after = file_of(first), file_of(moved)
    assert before.deliberator.stages != file_of(ise.load("direct")).deliberator.stages
    assert after.deliberator.stages == before.deliberator.stages
    assert after.deliberator.calibration != before.deliberator.calibration
    assert (after.models["target"].name, after.goal.max_fpr) == ("openai/new", 0.3)

    resplit = ise.compile(first, data, optimiser="none", split_seed=1)
    assert "fitted on" in str(resplit.results["notices"])


def test_the_result_shows_instructions_demos_finalists_and_why_the_search_ended(serve, ise_cli, sim_file, tmp_path):
    flags = ["--data", sim_file(120), "--out", tmp_path / "p.json", *serve().flags]
    rewritten = ise_cli("compile", "direct", "--optimiser", "gepa", "--verbose", *flags).stdout
    assert re.search(r"The guide that won\n+ +\w", rewritten)
    assert re.search(r"starting prompt +guide 1 did better +0\.\d+.*\nguide 1 ", rewritten)

    starved = ise_cli("compile", "direct", "--optimiser", "gepa", "--set", "max_metric_calls=1", *flags).stdout
    assert "Candidates tried: 1. The search ended because its budget of 1 judged rows was spent." in starved

    sim_file(24)
    shown = ise_cli("compile", "direct", "--optimiser", "labeled", "--require-demos", "--verbose", *flags).stdout
    assert re.search(r"Demos of `decide`: rows exception-0-\d+ \(A", shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["direct", "--optimiser", "gpea"], "Unknown optimiser 'gpea'. Did you mean 'gepa'?"),
        (["direct", "--optimiser", "mipro", "--set", "num_trails=3"], "Did you mean 'num_trials'?"),
        (["direct", "--optimiser", "mipro", "--set", "num_trials=many"], "num_trials: Input should be a valid integer"),
        (["direct", "--optimiser", "none", "--set", "depth=1"], "has no settings"),
        (["direct", "--set", "depth"], "NAME=VALUE"),
        (["direct", "--effort", "huge"], "'light', 'medium' or 'heavy'"),
        (["direct", "--max-fpr", "15"], "max_fpr: Input should be less than or equal to 1"),
        (["direct", "--max-mean-calls", "2"], "direct has no gate"),
        (["direct", "--optimiser", "gepa", "--require-demos"], "needs an optimiser that makes demos"),
        (["ise-minimal", "--optimiser", "labeled"], "`worked` column gives objections, questions, rationale"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(serve, ise_cli, sim_file, tmp_path, arguments, message):
    server = serve()
    result = ise_cli("compile", *arguments, "--data", sim_file(), "--out", tmp_path / "p.json", *server.flags)
    assert (result.exit_code, server.count) == (2, 0)
    assert message in result.stderr


@pytest.mark.parametrize("optimiser", ["labeled", *SMALL])
def test_a_search_is_refused_before_any_call_where_the_training_rows_lack_a_label(serve, optimiser):
    server, rows = serve(), scenarios("exception", 24)
    for index, row in enumerate(rows):
        row["split"] = "test" if index < 8 else "train" if row["label"] == "ACT" else "validation"
    with pytest.raises(ise.InputError, match="there is no ABSTAIN row"):
        ise.compile("direct", rows, optimiser=optimiser, **server.options)
    assert server.count == 0


def test_a_program_whose_demos_took_every_training_row_can_be_calibrated_again_but_not_searched(serve):
    rows = scenarios("exception", 6)
    program = ise.compile("direct", rows, optimiser="labeled", require_demos=True, **serve().options)
    with pytest.raises(ise.InputError, match="outside the groups of the program's demos"):
        ise.compile(program, rows, optimiser="gepa")
    again = ise.compile(program, rows, optimiser="none")
    assert file_of(again).deliberator.stages == file_of(program).deliberator.stages


def test_a_proposal_of_blank_instructions_leaves_the_old_ones(serve):
    judge, blank = Judge(), scripted(proposed_instruction=" \n ")
    server = serve(lambda request: (judge if is_a_stage(request) else blank)(request))
    options = {"optimiser": "mipro", "optimiser_settings": SMALL["mipro"]}
    results = ise.compile("direct", scenarios("exception", 24), **options, **server.options).results
    assert results["changes"][0]["after"] == results["changes"][0]["before"]


def test_a_compiled_program_s_cost_does_not_depend_on_its_teacher_s_price(serve):
    rows, options = scenarios("exception", 12), {"optimiser": "bootstrap", "teacher": "openai/large", "price": (1, 2)}
    program = ise.compile("direct", rows, **options, **serve().options)
    assert ise.evaluate(program, scenarios("exception", 4, seed=1)).usage.cost > 0


def test_gepa_does_not_blame_its_budget_where_it_had_no_mistake_to_learn_from(serve):
    rows = scenarios("exception", 24)

    def knowing(request):
        label = next(row["label"] for row in rows if row["scenario"] in text_of(request["messages"][-1]))
        return scripted(decision=label, probability=0.9 if label == "ACT" else 0.1)(request)

    search = ise.compile("direct", rows, optimiser="gepa", **serve(knowing).options).results["search"]
    assert (search["tried"], search["mistakes_found"]) == (0, 0)
    assert search["ended"] == "the starting prompt made no mistake on the held-out rows"
