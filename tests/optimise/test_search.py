"""The default search on models with awkward habits, and the race between finalists."""

import json
import re

import pytest

import ise_dspy as ise
from ise_dspy.optimise.compile import run_compile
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
from tests.simulated.server import Reply
from tests.simulated.world import scenarios


def listening(model, lessons):
    def answer(request):
        lessons.append(read_prompt(request).inputs.get("examples_with_feedback", ""))
        return model(request)

    return answer


def test_rare_mistakes_anywhere_in_the_development_rows_reach_the_teacher_beside_typical_rows():
    lessons, rows = [], [row | {"split": "train"} for row in with_rare_kinds(150, seed=0)]
    rows += [row | {"split": "test"} for row in with_rare_kinds(20, seed=1, each=0)]
    results = ise.compile("direct", rows, **in_process(listening(nearly_perfect, lessons))).results
    assert all(kind in results["changes"][0]["after"] for kind in KINDS)
    assert results["search"]["mistakes_found"] == 15 >= results["search"]["mistakes_shown"] >= 5
    assert all("Correct" in lesson for lesson in filter(None, lessons))


def many_mistakes(model):
    """A third of these rows has more mistakes than a lesson has exercises, and no rewrite mends any."""
    rows = with_noisy_labels(with_rare_kinds(150, seed=0, each=0), 0.3, seed=0)
    rows = [row | {"split": "train"} for row in rows] + [row | {"split": "test"} for row in with_rare_kinds(20, 1, 0)]
    settings = {"training_rows": 4, "reflection_minibatch_size": 4, "max_metric_calls": 48}
    job = split("direct", rows, Options(**in_process(model), optimiser_settings=settings))
    taught = [row for third in job.thirds[:-1] for row in third]
    wrong = {row.scenario for row in taught if row.act != (read_facts(row.scenario).common_sense > 0)}
    return run_compile(job).result, wrong


def flagged(lesson):
    return {record["Inputs"]["scenario"] for record in json.loads(lesson) if "Correct" not in record["Feedback"]}


def test_the_teacher_reads_every_mistake_though_rewrites_are_tried_on_few():
    lessons = []
    result, wrong = many_mistakes(listening(nearly_perfect, lessons))
    assert set().union(*map(flagged, filter(None, lessons))) == wrong
    assert result.search.mistakes_shown == len(wrong) > 20
    assert result.usage_by_step["search"].calls <= 48


def test_reading_that_fills_a_page_goes_on_in_the_next_proposal(monkeypatch):
    monkeypatch.setattr("ise_dspy.optimise.optimisers.proposer.PAGE_BYTES", 4000)
    lessons = []
    many_mistakes(listening(nearly_perfect, lessons))
    first, second, *_ = ({record["Inputs"]["scenario"] for record in json.loads(one)} for one in filter(None, lessons))
    assert 4 < len(first) < 16 and len(first & second) == 4 < len(second)


def test_too_few_mistakes_are_pointed_out_before_the_search_spends(serve, ise_cli, sim_file, tmp_path):
    server, data = serve(nearly_perfect), sim_file(with_rare_kinds(80, seed=0, each=1))
    result = ise_cli(
        "compile", "direct", "--data", data, "--out", tmp_path / "p.json", "--max-calls", 60, *server.flags
    )
    assert result.exit_code == 3
    assert re.search(r"only \d of 60 development rows wrong.*More labels", " ".join(result.stderr.split()))


def test_a_teacher_that_only_memorises_wins_nothing():
    rows = with_noisy_labels(with_rare_kinds(160, seed=0, each=0), 0.2, seed=0)
    results = ise.compile("direct", rows, **in_process(Memorising(nearly_perfect))).results
    assert results["search"]["tried"] > 0
    assert results["changes"][0]["after"] == results["changes"][0]["before"]


@pytest.mark.parametrize("optimiser", ["gepa", "mipro"])
def test_under_a_cap_no_search_sees_the_rows_that_set_the_threshold(serve, optimiser):
    server, rows = serve(Memorising(Judge())), scenarios("exception", 120)
    options = {"optimiser": optimiser, "max_fpr": 0.2, **server.options}
    kept = split("direct", rows, Options(**options)).thirds[-1]
    assert ise.compile("direct", rows, **options).results["search"]["tried"] > 0
    asked = [request for request in server.requests if "scenario" in read_prompt(request).inputs]
    shown = str([request["messages"][: -1 if request in asked else None] for request in server.requests])
    assert len(kept) == 30 and not any(row.scenario in shown for row in kept)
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


def test_behind_a_screen_the_search_pays_only_for_rows_that_may_reach_the_model():
    rows = scenarios("exception", 240)
    plain, screened = (ise.compile("direct", rows, screen=on, **in_process(Judge())).results for on in (False, True))
    assert 0 < screened["search"]["mistakes_found"] < plain["search"]["mistakes_found"]
    assert screened["test"]["compiled"]["screened"] > 0.2


def judged(program, *, unseen):
    book = scorebook_of(file_of(program))
    return book.method(book.development, "compiled").usable(book.development.labels, unseen=unseen).weight > 0


def test_a_winner_that_ran_on_some_thirds_counts_no_easy_rows_from_the_others(monkeypatch):
    monkeypatch.setattr("ise_dspy.optimise.steps.choose.ENOUGH_ROWS", 10)
    program = ise.compile("direct", scenarios("exception", 240), screen=True, **in_process(Judge()))
    *_, winner = program.results["finalists"]
    assert winner["chosen"] and judged(program, unseen=False).sum() == winner["rows"] < 180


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
    assert "may not hold" not in str(tuned.at(max_fpr=0.2).results["warnings"])
    again = ise.compile(tuned, rows, optimiser="none", max_fpr=0.2, **options)
    assert "--max-fpr 0.2 may not hold on new rows" in str(again.results["warnings"])
