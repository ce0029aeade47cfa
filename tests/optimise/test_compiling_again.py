"""Compiling a program again never ships a worse one."""

import json

import pytest

import ise_dspy as ise
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.program import file_of
from tests.simulated.engine import in_process
from tests.simulated.habits import with_noisy_labels
from tests.simulated.judge import Judge
from tests.simulated.world import scenarios

ROWS = scenarios("exception", 700)
TEXT_ALONE = {"screen": True, "max_mean_calls": 0}


@pytest.fixture(scope="module")
def model():
    return in_process(Judge()) | {"cache": False}


@pytest.fixture(scope="module")
def program(model):
    return ise.compile("direct", ROWS[:400], optimiser="none", **model)


def test_a_few_poor_labels_leave_the_program_and_its_own_scores_as_they_were(program):
    again = ise.compile(program, with_noisy_labels(ROWS[400:510], 0.3, seed=0), optimiser="none")
    assert file_of(again).deliberator == file_of(program).deliberator
    assert file_of(again).fitted_on == file_of(program).fitted_on
    outcome = again.results["recompile"]
    assert outcome["kept"] and outcome["starting_f1"] == again.results["test"]["compiled"]["f1"]
    assert again.results["threshold"] == program.results["threshold"]
    assert again.at(max_fpr=0.2).results["test"] == program.at(max_fpr=0.2).results["test"]


def test_feedback_on_acts_alone_replaces_nothing_and_says_so(program, ise_cli, sim_file, tmp_path):
    screen = ise.compile("direct", ROWS[:400], **TEXT_ALONE)
    screen.save(old := tmp_path / "old.json")
    with ise.Service(screen, log=tmp_path / "log.db") as service:
        for row in ROWS[400:600]:
            if (verdict := service.decide(row["scenario"])).decision == "ACT":
                service.feedback(verdict.id, row["label"])
    done = ise_cli("compile", old, "--data", tmp_path / "log.db", "--out", new := tmp_path / "new.json")
    assert "starting program was kept" in done.stdout and "second --data" in " ".join(done.stdout.split())
    assert json.loads(new.read_text())["deliberator"] == json.loads(old.read_text())["deliberator"]


def test_a_better_program_replaces_it():
    weak = ise.compile("direct", with_noisy_labels(ROWS[:60], 0.4, seed=0), **TEXT_ALONE)
    again = ise.compile(weak, ROWS)
    outcome = again.results["recompile"]
    assert not outcome["kept"] and again.results["test"]["compiled"]["f1"] == outcome["new_f1"] > outcome["starting_f1"]


def test_a_program_that_breaks_its_cap_on_new_labels_is_replaced_though_its_f1_is_higher(model):
    eager = [row | {"label": "ACT"} if row["category"] == "ambiguous" else row for row in ROWS[:300]]
    lax = ise.compile("direct", eager, optimiser="none", max_fpr=0.1, **model)
    again = ise.compile(lax, ROWS[300:], optimiser="none").results
    assert again["recompile"]["reason"].startswith("it breaks the goal") and again["test"]["compiled"]["fpr"] < 0.15


def test_a_new_goal_moves_the_starting_program_before_it_competes(program):
    again = ise.compile(program, ROWS[:400], optimiser="none", max_fpr=0.1)
    assert again.results["recompile"]["kept"] and file_of(again).goal.max_fpr == 0.1
    assert again.results["threshold"] == program.at(max_fpr=0.1).results["threshold"] > program.results["threshold"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"policy": "Be brief."}, "other wording"), ({"screen": True}, "a screen was added")],
)
def test_a_program_that_cannot_be_a_candidate_says_why(program, change, reason):
    outcome = ise.compile(program, ROWS[:80], optimiser="none", **change).results["recompile"]
    assert not outcome["kept"] and reason in outcome["reason"]


def test_given_splits_that_share_groups_also_get_figures_without_those_rows():
    rows = [
        row | {"split": "test" if n % 3 == 0 else "train", "group": f"g{n // 3 if n < 60 else n}"}
        for n, row in enumerate(ROWS[:240])
    ]
    results = ise.compile("direct", rows, group_column="group", **TEXT_ALONE).results
    assert (results["test"]["compiled"]["rows"], results["test_unshared"]["rows"]) == (80, 60)
    assert f"F1 {results['test_unshared']['f1']:.3f}" in str(results["warnings"])


def test_records_that_lack_a_field_or_have_another_order_are_the_same_wording():
    def records(rows, *fields):
        values = {"event": None, "place": "home", "note": "seen"}
        return [row | {"scenario": {name: values[name] or row["scenario"] for name in fields}} for row in rows]

    screen = ise.compile("direct", records(ROWS[:300], "place", "event", "note"), **TEXT_ALONE)
    again = ise.compile(screen, records(with_noisy_labels(ROWS[300:360], 0.3, seed=0), "event", "place"))
    assert again.results["recompile"]["kept"] and file_of(again).deliberator == file_of(screen).deliberator


def test_a_cap_on_calls_is_kept_and_a_new_one_moves_the_starting_program(model):
    gated = ise.compile("ise-gated", ROWS[:40], optimiser="none", max_mean_calls=1.2, **model)
    assert file_of(ise.compile(gated, ROWS[:40], optimiser="none")).deliberator == file_of(gated).deliberator
    screened = ise.compile("direct", ROWS[:200], optimiser="none", screen=True, **model)
    again = ise.compile(screened, with_noisy_labels(ROWS[200:260], 0.3, seed=0), max_mean_calls=0)
    assert file_of(again).deliberator == file_of(screened.at(max_mean_calls=0)).deliberator


def test_a_second_search_holds_out_only_rows_that_the_first_never_saw(model):
    tuned = ise.compile("direct", ROWS[:200], **model)
    job = split(tuned, ROWS[:240], Options())
    assert job.tuned_groups and not job.tuned_groups & {row.group for row in job.held_out}
    assert len(job.held_out) >= len(job.data.development) // 3
