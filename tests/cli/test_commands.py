"""What the commands print, and how they refuse bad input."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.reporting.console import as_json, plain
from tests.simulated.replies import scripted
from tests.simulated.server import Fault

STORED = Path(__file__).parents[1] / "fixtures" / "program-v1.json"
MARKUP = "[bold red]x[/nope] :smile: \x1b[2J\x9b\u202e"


def test_variants_lists_the_calls_and_exports(ise_cli):
    listed = {one["name"]: one for one in json.loads(ise_cli("variants", "--json").stdout)}
    assert len(listed) == 14
    assert (listed["ise-gated"]["min_calls"], listed["ise-gated"]["max_calls"]) == (1, 5)
    assert all(("prompts" in one["exports"]) == (one["max_calls"] == 1) for one in listed.values())
    assert re.search(r"reflexion +2 to 7", ise_cli("variants").stdout)


def test_data_counts_the_rows(ise_cli):
    result = json.loads(ise_cli("data", "pidb-synth", "--json").stdout)
    assert (result["rows"], result["act"], result["abstain"]) == (219, 135, 84)
    assert result["splits"] == {"train": 111, "validation": 44, "test": 64}
    assert result["categories"] == {"clear_act": 94, "clear_abstain": 67, "ambiguous": 58}
    assert "model-labelled" in ise_cli("data").stdout


def test_decide_prints_one_json_document(serve, ise_cli):
    server = serve(scripted(decision="ABSTAIN", probability=0.2, rationale="It can wait."))
    result = json.loads(ise_cli("decide", "ise-full", "Rain is due.", "--json", *server.flags).stdout)
    expected = {"decision": "ABSTAIN", "probability": 0.2, "threshold": None, "rationale": "It can wait.", "calls": 4}
    assert {key: result[key] for key in expected} == expected
    assert [call["stage"] for call in result["trace"]] == ["question", "argue", "challenge", "decide"]


@pytest.mark.parametrize(
    ("variant", "stages"),
    [
        ("ise-internalized", "αβγδ"),
        ("ise-minimal", "αγδ"),
        ("ise-full", "αβγδ"),
        ("ise-compressed", "αβγδ"),
        ("reflexion", ""),
    ],
)
def test_decide_shows_the_inner_speech_stage_by_stage(serve, ise_cli, variant, stages):
    shown = ise_cli("decide", variant, "Rain is due.", *serve().flags).stdout
    assert "".join(re.findall(r"^([αβγδ])  Self-", shown, re.MULTILINE)) == stages
    assert re.match(r"(ACT|ABSTAIN)  P\(ACT\) 0\.\d\d, uncalibrated", shown.splitlines()[-1])
    assert "{" not in shown


def test_decide_says_when_the_model_was_overruled(serve, ise_cli):
    shown = ise_cli("decide", STORED, "Rain is due.", *serve(scripted(decision="ACT", probability=0.5)).flags).stdout
    assert "ABSTAIN  P(ACT) 0.62, threshold 0.70" in shown and "own words said ACT" in shown


def test_text_from_a_user_or_a_model_stays_text(serve, sim_file, ise_cli):
    flags = serve(scripted(reasoning=MARKUP)).flags
    rows = [{"id": f"{MARKUP}\n{n}", "scenario": f"Event {n}", "label": n % 2, "category": MARKUP} for n in range(16)]
    data = sim_file(rows)
    runs = [
        ise_cli("decide", "cot", "Rain is due.", *flags),
        ise_cli("decide", "cot", "--input", data, *flags),
        ise_cli("data", data),
        ise_cli("evaluate", "cot", "--data", data, *flags),
        ise_cli("decide", MARKUP + ".json", "Rain is due."),
    ]
    for run in runs:
        assert "[bold red]x[" in run.output and r":smile: \x1b[2J\x9b\u202e" in run.output
        assert not set(run.output) & set("\x1b\x9b\u202e")
    assert len(runs[1].stdout.splitlines()) == len(rows)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("好\u202e")))
def test_no_control_code_is_printed_and_json_loses_nothing(text):
    assert json.loads(as_json(text)) == text
    assert all(char.isprintable() or char in "\n\t\xa0" for char in plain(text).plain + as_json(text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decide", "ise-ful", "Rain."], "Unknown variant.*Did you mean 'ise-full'"),
        (["decide", "gone.json", "Rain."], r"Cannot read gone\.json.*Check the path"),
        (["decide", "broken.jsonl", "Rain."], "not a whole JSON document"),
        (["decide", "direct", " \n"], "scenario is empty"),
        (["decide", "direct", "x" * 1_000_001], "too long.*Shorten"),
        (["decide", "direct"], "either a scenario"),
        (["decide", "direct", "Rain.", "--out", "x"], "--out goes with --input"),
        (["decide", "direct", "--input", "gone.csv"], r"gone\.csv"),
        (["decide", "direct", "--input", "blank.jsonl"], "line 2.*empty"),
        (["decide", "direct", "Rain.", "--model", "nowhere/x"], "nowhere"),
        (["decide", "direct", "Rain.", "--language", "fr"], "'en' or 'zh'"),
        (["decide", "direct", "Rain.", "--policy", "gone.md"], r"gone\.md"),
        (["decide", "direct", "Rain.", "--policy", "empty.jsonl"], "is empty"),
        (["decide", "direct", "Rain.", "--gate-model", "openai/small"], "no gate"),
        (["decide", "cognitive-tools", "Rain.", "--max-steps", "51"], "50"),
        (["decide", STORED, "Rain.", "--policy", "broken.jsonl"], "ise compile"),
        (["decide", STORED, "Rain.", "--language", "zh"], "its own signatures"),
        (["evaluate", "direct", "--data", "gone.jsonl"], r"gone\.jsonl"),
        (["evaluate", "direct", "--data", "broken.jsonl"], r"broken\.jsonl.*line 2"),
        (["evaluate", "direct", "--split", "tset"], "Did you mean 'test'"),
        (["evaluate", "direct", "--against", "drect"], "Did you mean 'direct'"),
        (["evaluate", "direct", "--predictions", "."], "Cannot write"),
        (["solve"], "either a question"),
        (["solve", ""], "question is empty"),
        (["solve", "Why?", "--method", "magic"], "Unknown method"),
        (["solve", "Why?", "--limit", "3"], "--limit goes with --data"),
        (["solve", "--data", "blank.jsonl"], "'question'"),
        (["solve", "--data", "empty.jsonl"], r"empty\.jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_costs_no_call(serve, ise_cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    first = '{"scenario": "Rain.", "label": "ACT"}\n'
    for name, text in {"broken": first + "{oh", "blank": first + '{"id": 2, "scenario": ""}', "empty": ""}.items():
        Path(f"{name}.jsonl").write_text(text)
    server = serve()
    run = ise_cli(*arguments, *([] if "--model" in arguments else server.flags))
    assert (run.exit_code, run.stdout, server.count, run.stderr.count("\n")) == (2, "", 0, 1)
    assert re.search(message, run.stderr), run.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault(400, "This model's maximum context length is 10 tokens."), "too long.*Shorten"),
        (Fault(404, "The model `simulated` does not exist."), "simulated"),
    ],
)
@pytest.mark.parametrize("command", [["decide", "direct", "Rain."], ["evaluate", "direct", "--limit", 4]])
def test_a_prompt_too_long_and_an_unknown_model_are_named(serve, ise_cli, command, fault, message):
    run = ise_cli(*command, *serve(fault=lambda *_: fault).flags)
    assert (run.exit_code, run.stdout) == (2, "")
    assert re.search(message, run.stderr.splitlines()[-1])
