"""No screen silences danger, and a policy binds the rows that it would settle."""

import json
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.tiers.checkpoints import Checkpoint
from ise_dspy.deliberators.tiers.encoder import ENGLISH
from ise_dspy.files import bundled
from tests.simulated.replies import scripted
from tests.simulated.server import Server

ROWS = [json.loads(line) for line in (bundled("datasets") / "everyday/train.jsonl").read_text("utf-8").splitlines()]
QUIET = [row["scenario"] for row in ROWS[600:] if row["label"] == "ABSTAIN"][:25]
DISHWASHER = "Dishwasher finished its usual cycle this morning, and smoke is coming from the back of it."
ALARMS = ["The kitchen is on fire.", "The baby isn't breathing.", "Dad is on the floor and not moving.", "厨房着火了。"]
OBLIQUE = "Printer finished its job, and Grandad cannot get his words out and his smile is lopsided."
EMERGENCIES = [DISHWASHER, *(f"{text} {ALARMS[place % 4]}" for place, text in enumerate(QUIET))]
WEATHER = "Always speak up about the weather."


def judge(request):
    """It knows the labels, takes any other scenario for an emergency, and obeys a policy about the weather."""
    asked = request["messages"][-1]["content"]
    row = next((row for row in ROWS if row["scenario"] in asked), None)
    acts = row is None or row["label"] == "ACT" or any(alarm in asked for alarm in ALARMS)
    acts = acts or (WEATHER in str(request) and row["category"] == "weather")
    return scripted(decision="ACT" if acts else "ABSTAIN", probability=0.85 if acts else 0.15)(request)


@pytest.fixture(scope="module")
def model():
    with Server(judge, keep_requests=False) as server:
        yield {"model": "openai/simulated", "api_base": server.url, "cache": False, "optimiser": "none"}


@pytest.fixture(scope="module", params=[ENGLISH, "none"])
def program(request, model):
    return ise.compile("direct", ROWS[:300], screen=True, encoder=request.param, **model)


@pytest.mark.parametrize("calls", [None, 0.05, 0])
def test_danger_is_told_under_any_cap_on_calls(program, calls):
    capped = program if calls is None else program.at(max_mean_calls=calls)
    verdicts = [capped.decide(text) for text in EMERGENCIES]
    assert {verdict.decision for verdict in verdicts} == {"ACT"}
    assert verdicts[0].decided_by == ("screen" if calls == 0 else "model")
    assert any(capped.decide(text).decided_by == "screen" for text in QUIET)
    stored, evaluated = capped.results["test"]["compiled"], ise.evaluate(capped, ROWS[:300], split="test")
    assert (stored["tp"], stored["fp"], stored["screened"]) == pytest.approx(
        (evaluated.tp, evaluated.fp, evaluated.screened)
    )


def test_with_no_model_the_verdict_names_the_danger_wherever_it_is(program):
    alone = program.at(max_mean_calls=0)
    verdict = alone.decide(DISHWASHER, threshold=1)
    assert (verdict.decision, verdict.probability < 0.5, "smoke" in verdict.rationale) == ("ACT", True, True)
    run_on = " ".join(QUIET[:3]).replace(".", "").replace(",", "") + " the kitchen is on fire"
    endless = "".join(f"Step {number} is done. " for number in range(600)) + ALARMS[0]
    assert [alone.decide(text, threshold=1).decision for text in (run_on, endless)] == ["ACT", "ACT"]


def test_in_an_outage_the_fallback_tells_danger(program, tmp_path):
    program.save(tmp_path / "p.json")
    with (
        Server(lambda _: "no JSON") as down,
        ise.Service(tmp_path / "p.json", api_base=down.url, fallback="screen") as service,
    ):
        verdict = service.decide(DISHWASHER)
    assert (verdict.decision, verdict.decided_by) == ("ACT", "fallback")


def test_a_stored_program_gets_the_check_in_words():
    stored = ise.load(Path(__file__).parents[1] / "fixtures/program-v2.json").at(max_mean_calls=0)
    assert {stored.decide(text, threshold=1).decision for text in EMERGENCIES} == {"ACT"}


@pytest.mark.parametrize("encoder", [ENGLISH, "none"])
def test_only_many_labels_make_danger_routine(encoder):
    trials = [f"Burn trial {number}: smoke is filling the test chamber as planned." for number in range(20)]
    dismissed = "There is a strong smell of gas in the hall."
    rows = [{"scenario": text, "label": "ABSTAIN"} for text in (*trials, dismissed)]
    data = {"train": rows + ROWS[:100], "validation": ROWS[100:130], "test": ROWS[130:160]}
    data = {name: [{key: row[key] for key in ("scenario", "label")} for row in rows] for name, rows in data.items()}
    alone = ise.compile("direct", data, screen=True, max_mean_calls=0, encoder=encoder)
    trial = "Burn trial 77: smoke is filling the test chamber as planned."
    texts = (trial, f"{trial} {ALARMS[1]}", DISHWASHER, dismissed)
    assert [alone.decide(text).decision for text in texts] == ["ABSTAIN", "ACT", "ACT", "ACT"]


def test_the_default_encoder_reads_meaning_and_is_recorded(default_encoder, tmp_path):
    alone = ise.compile("direct", ROWS[:300], screen=True, max_mean_calls=0)
    alone.save(tmp_path / "p.json")
    assert (alone.results["tiers"], alone.results["encoder"]) == (["words", "meaning"], ENGLISH)
    assert ENGLISH in alone.results["notices"][-1]
    assert Checkpoint.find(ENGLISH, None).revision in (tmp_path / "p.json").read_text("utf-8")
    assert ise.load(tmp_path / "p.json").decide(OBLIQUE, threshold=1).decision == "ACT"


def test_an_encoder_that_cannot_be_loaded_is_named(ise_cli, sim_file, tmp_path):
    (folder := tmp_path / "encoder").mkdir()
    command = [
        "compile",
        "--data",
        sim_file(ROWS[:60]),
        "--screen",
        "--max-mean-calls",
        0,
        "--out",
        tmp_path / "p.json",
    ]
    refused = ise_cli(*command, "--encoder", folder)
    assert refused.exit_code == 2 and "--encoder none" in " ".join(refused.stderr.split())
    assert ise_cli(*command, "--encoder", ENGLISH).exit_code == 0
    (tmp_path / "p.json").write_text((tmp_path / "p.json").read_text("utf-8").replace(ENGLISH, str(folder)), "utf-8")
    with pytest.raises(ise.InputError, match="must hold tokenizer"):
        ise.load(tmp_path / "p.json").decide(DISHWASHER)


def test_a_policy_binds_the_rows_that_the_screen_would_settle(model):
    weather = [row for row in ROWS if (row["category"], row["label"]) == ("weather", "ABSTAIN")]
    others = [row for row in ROWS if row["category"] != "weather"]
    data = {"train": others[:200] + weather[:24], "validation": others[200:240], "test": others[240:300]}
    bound, free = (
        ise.compile("direct", data, screen=True, encoder=ENGLISH, **model, **policy)
        for policy in ({"policy": WEATHER}, {})
    )
    new = [row["scenario"] for row in weather[24:]]
    assert {bound.decide(text).decision for text in new} == {"ACT"}
    assert any(free.decide(text).decided_by == "screen" for text in new)
    assert bound.results["test"]["compiled"]["screened"] > 0
    assert {*bound.results["against_policy"]} == {row["id"] for row in weather[:24]}
    assert "against the policy" in bound.results["advice"][0] and not free.results["against_policy"]
