"""The default search on models with awkward habits, and the race between finalists."""

import json
import re

import pytest

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.optimise.compile import run_compile
from ise_dspy.optimise.guide import guide_of, with_guide, without_quotations
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.moving import scorebook_of
from ise_dspy.programs.program import file_of
from tests.simulated.cues import read_facts
from tests.simulated.engine import in_process
from tests.simulated.habits import KINDS, Memorising, nearly_perfect, with_noisy_labels, with_rare_kinds
from tests.simulated.judge import Judge
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted
from tests.simulated.server import Fault, Reply, text_of
from tests.simulated.world import scenarios


def listening(model, lessons):
    def answer(request):
        lessons.append(read_prompt(request).inputs.get("examples_with_feedback", ""))
        return model(request)

    return answer


def split_rows(rows):
    return [row | {"split": "train"} for row in rows] + [row | {"split": "test"} for row in with_rare_kinds(20, 1, 0)]


def shown_in(lesson):
    return {record["Inputs"]["scenario"]: record["Feedback"] for record in json.loads(lesson)}


def test_the_teacher_reads_every_teaching_row_with_no_pass_of_the_model_and_the_result_says_why_its_guide_won():
    lessons = []
    job = split(
        "direct", split_rows(with_rare_kinds(150, seed=0)), Options(**in_process(listening(nearly_perfect, lessons)))
    )
    done = run_compile(job)
    result, first = done.result, next(place for place, lesson in enumerate(lessons) if lesson)
    assert first == len(job.held_out)
    assert shown_in(lessons[first]).keys() == {row.scenario for row in job.data.development if row not in job.held_out}
    assert all((kind in result.guide) == (kind in lessons[first]) for kind in KINDS)
    assert result.changes[0].after.startswith(result.changes[0].before)
    assert [one.lost_because for one in result.finalists[:2]] == ["guide 1 did better", None]
    assert (
        result.effect.mended > result.effect.broke == 0 and "It concerns" in result.effect.mended_examples[0].scenario
    )
    assert "It concerns" not in file_of(done.program).model_dump_json()
    assert result.usage.calls - result.usage_by_step["test"].calls <= 1.5 * 150


def test_a_revision_reads_every_mistake_that_its_round_found_though_it_is_tried_on_few():
    lessons, rows = [], split_rows(with_noisy_labels(with_rare_kinds(150, seed=0, each=0), 0.3, seed=0))
    settings = {"training_rows": 4, "reflection_minibatch_size": 4, "max_metric_calls": 12, "patience": 1}
    ise.compile("direct", rows, optimiser_settings=settings, **in_process(listening(nearly_perfect, lessons)))
    _, revision = map(shown_in, filter(None, lessons))
    labels = {row["scenario"]: row["label"] == "ACT" for row in rows}
    flagged = [text for text, feedback in revision.items() if "Correct" not in feedback]
    assert 8 < len(flagged) < len(revision)
    assert all(labels[text] != (read_facts(text).common_sense > 0) for text in flagged)


def test_a_teacher_with_a_short_context_reads_in_parts(serve):
    def overflow(index, body):
        too_long = len(text_of(body["messages"][-1])) > 9000
        return Fault(400, "the request exceeds the available context size") if too_long else None

    lessons = []
    server = serve(listening(nearly_perfect, lessons), fault=overflow)
    results = ise.compile("direct", split_rows(with_rare_kinds(75, seed=0, each=5)), **server.options).results
    parts = [shown_in(lesson) for lesson in filter(None, lessons)]
    assert len(parts) > 2 and len(set().union(*parts)) >= 50
    assert all(kind in results["guide"] for kind in KINDS)


def test_a_guide_quotes_no_row():
    texts = [
        "Dana owes the landlord 900 for March, and has not replied",
        "请问模型导出失败是什么原因呢",
        "Call Bao at nine",
    ]
    rows = [Row(str(n), text, "ACT") for n, text in enumerate([*texts, *["The backup has finished as usual"] * 3])]
    rules = ["Speak about unpaid rent. ", "Stay quiet if the backup has finished as usual.\n", "技术问题要回答。"]
    quotes = [
        "Act when dana OWES the landlord 900 for March and has more. ",
        "比如“模型导出失败是什么原因”。",
        "See: call Bao at nine.",
    ]
    assert without_quotations("".join(map("".join, zip(rules, quotes, strict=True))), rows) == "".join(rules)


def test_compiling_again_revises_the_guide_and_adds_no_second_one():
    state = with_guide(with_guide(file_of(ise.load("ise-full")).deliberator, "Mind the rent."), "Mind the dog.")
    assert guide_of(state) == "Mind the dog." and "rent." not in state.model_dump_json()
    assert with_guide(state, "") == file_of(ise.load("ise-full")).deliberator


def test_too_few_mistakes_are_pointed_out_before_the_search_spends(serve, ise_cli, sim_file, tmp_path):
    server, data = serve(nearly_perfect), sim_file(with_rare_kinds(80, seed=0, each=1))
    result = ise_cli(
        "compile", "direct", "--data", data, "--out", tmp_path / "p.json", "--max-calls", 25, *server.flags
    )
    assert result.exit_code == 3
    assert re.search(r"only \d of \d+ development rows wrong.*More labels", " ".join(result.stderr.split()))


def test_a_teacher_that_only_memorises_wins_nothing():
    rows = with_noisy_labels(with_rare_kinds(160, seed=0, each=0), 0.2, seed=0)
    results = ise.compile("direct", rows, **in_process(Memorising(nearly_perfect))).results
    assert results["search"]["tried"] > 0
    assert results["changes"][0]["after"] == results["changes"][0]["before"]


@pytest.mark.parametrize(("optimiser", "settings"), [("gepa", {}), ("mipro", {"num_trials": 2})], ids=["gepa", "mipro"])
def test_under_a_cap_no_search_sees_the_rows_that_set_the_threshold(serve, optimiser, settings):
    server, rows = serve(Memorising(Judge())), scenarios("exception", 120)
    options = {"optimiser": optimiser, "optimiser_settings": settings, "max_fpr": 0.2, **server.options}
    kept = split("direct", rows, Options(**options)).held_out
    assert ise.compile("direct", rows, **options).results["search"]["tried"] > 0
    asked = [request for request in server.requests if "scenario" in read_prompt(request).inputs]
    shown = str([request["messages"][: -1 if request in asked else None] for request in server.requests])
    assert len(kept) > 25 and not any(row.scenario in shown for row in kept)
    assert any(row["scenario"] in shown for row in rows)


def test_a_finalist_that_is_clearly_behind_runs_no_further():
    judge = Judge(noise=0.3)

    def spoilt_by_demos(request):
        return (
            Reply(scripted(decision="ACT", probability=0.9)(request)) if read_prompt(request).demos else judge(request)
        )

    options = in_process(spoilt_by_demos) | {"optimiser": "labeled", "policy": "Always abstain when a relative helps."}
    incoming, *others = ise.compile("direct", scenarios("exception", 300), **options).results["finalists"]
    assert incoming["chosen"] and incoming["rows"] > 200
    assert [finalist["rows"] for finalist in others] == [60, 60]


def judged(program, *, unseen):
    book = scorebook_of(file_of(program))
    return book.method(book.development, "compiled").usable(book.development.labels, unseen=unseen).weight > 0


def test_behind_a_screen_a_search_pays_only_for_hard_rows_and_its_winner_counts_no_easy_row_that_it_skipped():
    rows = scenarios("exception", 240)
    job = split("direct", rows, Options(screen=True, **in_process(Judge())))
    plain, screened = run_compile(split("direct", rows, Options(**in_process(Judge())))).result, run_compile(job)
    assert 0 < screened.result.usage_by_step["search"].calls < plain.usage_by_step["search"].calls
    assert screened.result.test["compiled"].screened > 0.2 and screened.result.guide
    assert judged(screened.program, unseen=True).tolist() == [row in job.held_out for row in job.data.development]


def test_behind_a_screen_the_easy_rows_that_a_search_left_do_not_set_the_threshold():
    rows = scenarios("exception", 160)
    options = {"optimiser": "random-search", "require_demos": True, "screen": True, **in_process(Judge())}
    job = split("direct", rows, Options(**options))
    program = ise.compile("direct", rows, max_fpr=0.2, optimiser_settings={"num_candidate_programs": 1}, **options)
    assert judged(program, unseen=True).tolist() == [row not in job.searchable for row in job.data.development]


def test_a_cap_that_is_set_on_rows_that_taught_the_prompt_says_so():
    rows = with_noisy_labels(with_rare_kinds(200, seed=0, each=6), 0.04, seed=0)
    options = in_process(Memorising(nearly_perfect))
    tuned = ise.compile("direct", rows, **options)
    assert tuned.results["guide"] and "may not hold" not in str(
        tuned.at(max_fpr=0.2, confidence=0.5).results["warnings"]
    )
    taught = set(scorebook_of(file_of(tuned)).taught)
    seen = [row | {"split": "train"} for row in rows if fingerprint(row["scenario"]) in taught]
    again = ise.compile(
        tuned, split_rows(seen), optimiser="none", max_fpr=0.2, confidence=0.5, policy="Be brief.", **options
    )
    assert "may not hold on new rows" in str(again.results["warnings"])
