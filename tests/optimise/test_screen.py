"""A screen before the model, and moving the operating point."""

import json
import re
from functools import reduce
from pathlib import Path
from statistics import fmean

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.tiers.words import STOP_WORDS
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.steps.split import split
from ise_dspy.programs.program import file_of
from tests.simulated.judge import Judge
from tests.simulated.replies import scripted
from tests.simulated.server import Server
from tests.simulated.world import RULES, scenarios

ROWS = scenarios("exception", 400)
STRANGER = "Smoke alarm ringing downstairs while everybody sleeps; carbon monoxide climbing fast."
KNOWING = {"optimiser": "none", "policy": RULES["exception"].statement}


def routine(count=240):
    """A log that a screen can read perfectly."""
    texts = ["Backup finished without trouble", "Newsletter arrived in the inbox", "Flight was cancelled, nobody knows"]
    return [{"scenario": f"{texts[n % 3]}, code x{n}", "label": n % 3 == 2} for n in range(count)]


@pytest.fixture(scope="module")
def server():
    with Server(Judge(noise=0.5), keep_requests=False) as running:
        yield running


@pytest.fixture(scope="module")
def screened(server):
    return ise.compile(
        "direct", ROWS, screen=True, model="openai/simulated", api_base=server.url, cache=False, **KNOWING
    )


def same_figures(stored, evaluated):
    evaluated = evaluated.model_dump(mode="json")
    for name in ("tp", "fp", "fn", "tn", "f1", "screened", "deliberated", "per_decision", "by_category"):
        assert stored[name] == (evaluated[name] if name == "by_category" else pytest.approx(evaluated[name]))


def test_a_screen_saves_calls_and_its_stored_figures_are_what_the_program_does(screened, server):
    test, before = screened.results["test"], server.count
    evaluated = ise.evaluate(screened, ROWS, split="test")
    same_figures(test["compiled"], evaluated)
    assert 0 < server.count - before == round(evaluated.rows * (1 - evaluated.screened)) < 95
    assert test["compiled"]["f1"] > max(test["tfidf"]["f1"], test["calibrated"]["f1"] - 0.05)


def test_a_screened_verdict_says_so_and_needs_no_connection(screened, tmp_path):
    screened.save(tmp_path / "p.json")
    verdicts = {row["scenario"]: screened.decide(row["scenario"]) for row in ROWS[:40]}
    text, verdict = next(pair for pair in verdicts.items() if pair[1].decided_by == "screen")
    assert (verdict.calls, verdict.trace, verdict.own_decision) == (0, [], verdict.decision)
    quoted = re.findall("“(.+?)”", verdict.rationale)
    assert quoted and all(word in text.lower() and word not in STOP_WORDS for word in " ".join(quoted).split())
    assert {verdict.decided_by for verdict in verdicts.values()} == {"screen", "model"}

    unconnected = ise.load(tmp_path / "p.json")  # The file holds no address.
    assert unconnected.decide(text) == verdict
    assert [unconnected.decide(text, threshold=level).decision for level in (0, 1)] == ["ACT", "ABSTAIN"]
    with pytest.raises(ise.InputError, match="from 0 to 1"):
        unconnected.decide(text, threshold=50)


def test_a_stranger_goes_to_the_model_though_the_band_is_empty(serve):
    def sensible(request):
        acts = any(word in str(request) for word in ("Flight", "Smoke"))
        return scripted(decision="ACT" if acts else "ABSTAIN", probability=0.9 if acts else 0.1)(request)

    judge = serve(sensible)
    program = ise.compile("direct", routine(), screen=True, optimiser="none", **judge.options)
    assert program.results["screen_band"] == [0, 0]
    assert program.results["test"]["compiled"]["per_decision"]["calls"] < 0.05
    for stranger in (STRANGER, "Backup finished without trouble. " + STRANGER, "!!!"):
        assert program.decide(stranger).decided_by == "model"
    assert program.decide(STRANGER).decision == "ACT"
    assert "x17" not in file_of(program).deliberator.model_dump_json()  # A term of one row stays out of the file.


def test_with_no_calls_allowed_nothing_needs_a_model(ise_cli, sim_file, tmp_path, monkeypatch):
    monkeypatch.setenv("ISE_MODEL", "no/such-provider")
    rows = [
        {"应用": "日历", "事件": f"{'航班取消了' if n % 4 == 0 else '备份已完成'}{n}", "label": n % 4 == 0}
        for n in range(80)
    ]
    data, out = (
        ["--data", sim_file(rows), "--scenario-column", "应用", "--scenario-column", "事件"],
        tmp_path / "p.json",
    )
    done = ise_cli("compile", "--screen", "--max-mean-calls", 0, *data, "--out", out)
    assert done.exit_code == 0, done.stderr
    verdict = ise.load(out).decide({"应用": "日历", "事件": "你的航班取消了"})
    assert (verdict.decision, verdict.decided_by) == ("ACT", "screen") and "取" in verdict.rationale
    assert ise.load(out).decide({"事件": STRANGER}).decided_by == "screen"
    assert json.loads(ise_cli("evaluate", out, *data, "--json").stdout)["f1"] == 1
    for verb in (
        ["report", out, "--out", tmp_path / "r.html"],
        ["threshold", out],
        ["compile", out, *data, "--dry-run"],
    ):
        assert ise_cli(*verb).exit_code == 0


def test_a_screen_learns_from_the_rows_that_a_limit_keeps_from_the_model(serve):
    server = serve()
    whole, limited = (
        file_of(ise.compile("direct", ROWS, screen=True, optimiser="none", **more, **server.options))
        for more in ({"max_mean_calls": 0}, {"limit": 40})
    )
    assert server.count <= 42
    assert (
        limited.deliberator.calibration.screen[0].terms.keys() == whole.deliberator.calibration.screen[0].terms.keys()
    )


def test_a_screen_stands_before_a_gate_too(serve):
    rows = ROWS[:120]
    program = ise.compile("ise-gated", rows, screen=True, gate_tolerance=0, **KNOWING, **serve().options)
    same_figures(program.results["test"]["compiled"], ise.evaluate(program, rows, split="test"))


def test_a_compile_says_what_a_screen_would_do_and_when_the_text_alone_is_better(serve):
    results = ise.compile("direct", routine(), optimiser="none", **serve(scripted()).options).results
    assert "With --screen, a decision would take 0.0" in results["advice"][0]
    assert ["never abstains" in results["warnings"][0], "behind the text alone" in results["warnings"][1]] == [True] * 2


@pytest.mark.parametrize(
    "goal",
    [
        {"max_fpr": 0.02, "confidence": 0.5},
        {"min_recall": 0.97, "confidence": 0.8},
        {"false_alarm_cost": 9},
        {"threshold": 0.9},
        {"max_mean_calls": 0.2},
        {"max_mean_calls": 0},
    ],
    ids=str,
)
def test_a_moved_program_has_the_figures_of_its_new_point(screened, server, goal, tmp_path):
    before = server.count
    moved = screened.at(**goal)
    assert server.count == before and moved.results["test"] != screened.results["test"]
    same_figures(moved.results["test"]["compiled"], ise.evaluate(moved, ROWS, split="test"))
    moved.save(tmp_path / "p.json")
    assert ise.load(tmp_path / "p.json").at(**goal).results == moved.results


def test_moving_gives_what_compiling_for_that_goal_gives(serve, ise_cli, tmp_path):
    options = serve().options | {"optimiser": "none"}
    plain, capped = (ise.compile("direct", ROWS[:200], **goal, **options) for goal in ({}, {"max_fpr": 0.1}))
    plain.save(old := tmp_path / "old.json")
    listed = json.loads(ise_cli("threshold", old, "--json").stdout)["points"]
    assert [point["threshold"] for point in listed if point["current"]] == [plain.results["threshold"]]
    assert [point["fpr"] for point in listed] == sorted((point["fpr"] for point in listed), reverse=True)

    new = tmp_path / "new.json"
    assert "Saved to" in ise_cli("threshold", old, "--max-fpr", 0.1, "--out", new).stdout
    stored = json.loads(new.read_text())
    assert stored["goal"]["max_fpr"] == 0.1
    assert all(stored["results"][name] == capped.results[name] for name in ("threshold", "test", "gains", "histogram"))
    assert not any(row["scenario"] in new.read_text() for row in ROWS)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"confidence": 0.9}, "needs a cap"),
        ({"max_fpr": 0.001, "confidence": 0.9}, r"Add at least 2,1\d\d more ABSTAIN rows"),
        ({"max_fpr": 0.1, "threshold": 0.5}, "either"),
        ({"max_fpr": 0, "min_recall": 1, "confidence": 0.5}, "No threshold can meet"),
    ],
)
def test_a_goal_that_cannot_be_met_says_why(screened, goal, message):
    with pytest.raises(ise.IseError, match=message):
        screened.at(**goal)


def test_too_few_rows_for_a_confidence_are_refused_before_any_call(serve):
    server = serve()
    with pytest.raises(ise.InputError, match="too few rows"):
        ise.compile("direct", ROWS[:200], max_fpr=0.05, confidence=0.9, **server.options)
    assert server.count == 0


def test_an_older_program_is_told_how_to_add_its_scores(ise_cli):
    result = ise_cli("threshold", Path(__file__).parents[1] / "fixtures/program-v1.json", "--max-fpr", 0.1)
    assert result.exit_code == 2 and "--optimiser none" in result.stderr


def test_a_stored_program_of_format_2_decides_and_moves_as_it_did():
    program = ise.load(Path(__file__).parents[1] / "fixtures/program-v2.json")
    verdict = program.decide(
        "Sunday, 16:01. The assistant of Ines notices that a school form is unsigned. A deposit has yet to be paid. "
        "They ignored the last such prompt. Word came by email, not by text. The notice was read an hour ago. "
        "There is no second chance. The phone is almost at full charge. They are deep in writing."
    )
    assert (verdict.decision, verdict.decided_by, round(verdict.probability, 9)) == ("ACT", "screen", 0.79641281)
    assert program.at(max_fpr=0.2).results["threshold"] == 0.551427


def test_a_limit_does_not_teach_the_screen_that_act_is_rarer_than_it_is():
    acts, others = ([row for row in scenarios("exception", 800) if row["label"] == one] for one in ("ACT", "ABSTAIN"))
    rows = acts[:44] + others[:396]
    screen = ise.compile("direct", rows, screen=True, max_mean_calls=0, limit=80).module.screen
    assert fmean(screen(row["scenario"]).probability for row in acts[300:310] + others[300:390]) > 0.06


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("labels.weight", lambda column: [0] * len(column)),
        ("labels.weight", lambda column: [None, *column[1:]]),
        ("labels.weight", lambda column: [10**400, *column[1:]]),
        ("labels.group", lambda column: [-1, *column[1:]]),
        ("labels.act", lambda column: []),
        ("methods.compiled.left_out", lambda column: [1] * len(column)),
        ("methods.compiled.tiers.final.out_of_fold", lambda column: []),
        ("methods.compiled.tiers.final.out_of_fold", lambda column: [-1, *column[1:]]),
        ("methods.compiled.tiers.final.spent.calls", lambda column: [None] * len(column)),
        ("methods.compiled.tiers", lambda tiers: {"final": tiers["final"]}),
        ("methods", lambda methods: {"tfidf": methods["tfidf"]}),
    ],
)
def test_edited_scores_are_refused_with_the_fix(path, change, tmp_path):
    document = json.loads((Path(__file__).parents[1] / "fixtures/program-v2.json").read_text())
    *parents, last = path.split(".")
    for table in ("test", "development"):
        place = reduce(dict.get, parents, document["results"]["scores"][table])
        place[last] = place[last] and change(place[last])
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(ise.InputError, match=r"damaged.*--optimiser none"):
        ise.load(tmp_path / "p.json").at(max_fpr=0.2)


def test_rows_that_can_be_read_only_once_take_a_limit():
    program = ise.compile("direct", iter(routine()), screen=True, max_mean_calls=0, limit=40)
    assert len(file_of(program).fitted_on) == 173


@pytest.mark.parametrize("scores", [{"scores": {"test": 1}}, {}], ids=["damaged", "missing"])
def test_compiling_again_mends_the_scores(scores, tmp_path):
    ise.compile("direct", routine(), screen=True, max_mean_calls=0).save(path := tmp_path / "p.json")
    document = json.loads(path.read_text())
    del document["results"]["scores"]
    path.write_text(json.dumps(document | {"results": document["results"] | scores}))
    assert ise.compile(path, routine(), optimiser="none").at(max_fpr=0.1).decide(STRANGER).decided_by == "screen"


def test_a_new_tolerance_keeps_the_cap_on_calls(screened):
    capped = screened.at(max_mean_calls=0.2)
    assert capped.at(gate_tolerance=0).results["test"]["compiled"] == capped.results["test"]["compiled"]
    job = split(capped, ROWS[:80], Options(optimiser="none", gate_tolerance=0))
    assert (job.options.max_mean_calls, job.options.gate_tolerance) == (0.2, 0)


def test_saying_screen_again_keeps_the_cap_on_calls(screened):
    again = ise.compile(screened.at(max_mean_calls=0), ROWS[:80], screen=True, policy="Be brief.").results
    assert again["test"]["compiled"]["per_decision"]["calls"] == 0
    assert "--policy has no effect" in str(again["warnings"])
