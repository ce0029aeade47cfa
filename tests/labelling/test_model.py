"""A model's labels, and the file that holds them."""

import json
from pathlib import Path

import openpyxl
import pandas
import pytest

import ise_dspy as ise
from ise_dspy.data.formats import read_file
from ise_dspy.data.objects import recorded_facts
from tests.simulated.server import Fault, text_of

FIXTURE = Path(__file__).parents[1] / "fixtures/labels-1.csv"


def test_a_model_labels_each_unlabelled_text_once_and_never_a_persons(serve, sim_file, tmp_path):
    rows = [
        {"Scenario": "Rain.", "App": "Weather", "Label": "yes"},
        {"Scenario": "RAIN. ", "App": "Radio"},
        {"Scenario": "Snow.", "App": None},
        {"Scenario": "snow.", "App": {"nested": [1]}},
    ]
    server, path, policy = serve(), sim_file(rows), tmp_path / "policy.txt"
    policy.write_text("Never mention gritting.")
    result = ise.label(path, out=path, policy=policy, **server.options)
    written = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(row["Scenario"], row["App"]) for row in written] == [(row["Scenario"], row["App"]) for row in rows]
    assert [row["label_source"] for row in written] == ["person", "model", "model", "model"]
    assert written[0]["label"] == "ACT" and written[2]["label"] == written[3]["label"]
    assert server.count == result.usage.calls == 2 and "gritting" in text_of(server.requests[0]["messages"][0])


def test_a_stop_keeps_its_labels_and_the_repeat_pays_only_for_the_rest(serve, ise_cli, log):
    server, log = serve(), log(30)
    command = ["label", log.events, "--out", log.out, *server.flags, "--json"]
    assert json.loads(ise_cli(*command, "--dry-run").stdout)["expected_calls"] == 30
    assert (server.count, log.out.exists()) == (0, False)
    assert ise_cli(*command, "--max-calls", 12).exit_code == 3
    assert sum(row["label"] is not None for row in log.written()) == 12
    assert json.loads(ise_cli(*command, "--limit", 20).stdout)["unlabelled"] == 10
    assert json.loads(ise_cli(*command).stdout)["label_sources"] == {"model": 30}
    assert server.count == 30
    assert "agreement with model labels" in ise_cli("evaluate", "direct", "--data", log.out, *server.flags).stdout


def test_a_row_that_fails_stays_unlabelled_and_is_named(serve, log):
    log = log(8)
    long = log.rows[3]["scenario"]
    refusal = Fault(400, {"error": {"message": "This model's maximum context length is 10 tokens."}})
    server = serve(fault=lambda index, request: refusal if long in text_of(request["messages"][-1]) else None)
    result = ise.label(log.events, out=log.out, **server.options)
    assert result.unlabelled == 1 and log.rows[3]["id"] in result.warnings[0]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_every_format_keeps_the_cells_and_reads_back(tmp_path, suffix):
    rows = [
        {"ID": "007", "Text": '=1+1 "下雨"\nsoon\x1b', "Outcome": "notified"},
        {"ID": "8", "Text": "Snow", "Outcome": None},
        {"ID": "9", "Text": "Hail", "Outcome": "silent"},
    ]
    options = {"scenario_column": "text", "label_column": "outcome", "act_label": "notified"}
    out = tmp_path / f"labels.{suffix}"
    for events in (rows, out):
        assert ise.label(events, out=out, **options).label_sources == {"person": 2}
        lines = read_file(out, ["text"])[0].lines
        assert [{name: line.get(name) for name in rows[0]} for line in lines] == rows
        assert [line.get("label") for line in lines] == ["ACT", None, "ABSTAIN"]
        assert [name for name, _ in lines[0].written()][:4] == ["ID", "Text", "Outcome", "label"]


def test_writing_over_the_input_loses_nothing(tmp_path):
    frame = pandas.DataFrame({"scenario": ["Rain", "Snow"], "label": ["notified", "muted"]}, index=[7, 9])
    frame.to_csv(path := tmp_path / "a.csv")
    for _ in range(2):
        ise.label(path, out=path, act_label="notified")
        kept = pandas.read_csv(path)[["column 1", "label_original", "label"]]
        assert kept.values.tolist() == [[7, "notified", "ACT"], [9, "muted", "ABSTAIN"]]

    with pandas.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        frame[["scenario"]].to_excel(book, sheet_name="Log")
        frame[["label"]].to_excel(book, sheet_name="Notes")
    assert "a.original.xlsx" in ise.label(path, out=path).warnings[0]
    assert openpyxl.load_workbook(tmp_path / "a.original.xlsx").sheetnames == ["Log", "Notes"]


def test_peoples_labels_in_an_earlier_file_are_kept_or_the_run_is_refused(serve, log):
    server, log = serve(), log(10)
    ise.label(log.events, out=log.out, **server.options)
    first, *rest = log.written()
    first["label"] = edited = "ACT" if first["label"] == "ABSTAIN" else "ABSTAIN"
    log.out.write_text("".join(json.dumps(row) + "\n" for row in [first, *rest]))
    ise.label(log.events, out=log.out, **server.options)
    assert (log.written()[0]["label"], log.written()[0]["label_source"]) == (edited, "person")
    with pytest.raises(ise.InputError, match="would be lost"):
        ise.label([{"scenario": "Another log"}], out=log.out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": None}, "--out FILE"),
        ({"out": "labels.pdf"}, "Cannot tell the format"),
        ({"out": "notes.json"}, "is no label file"),
        ({"out": "labels.xlsx"}, "cannot hold these rows"),
        ({"sheet": "sheet.csv"}, "give both"),
        ({"ask": 1, "sheet": "sheet.pdf"}, "A sheet is"),
        ({"ask": 1, "sheet": "labels.csv"}, "name one file"),
        ({"ask": -1}, "ask"),
        ({"label_column": "spoke"}, "no 'spoke' column"),
        ({"model": None, "api_base": None, "program": "direct"}, "--model"),
        ({"model": None, "policy": "notes.json"}, "name one with --model"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(serve, tmp_path, monkeypatch, options, message):
    server = serve()
    monkeypatch.chdir(tmp_path)
    Path("notes.json").write_text('{"keep": "me"}')
    with pytest.raises(ise.InputError, match=message):
        ise.label([{"scenario": "Rain " * 8000}], **server.options | {"out": "labels.csv"} | options)
    assert server.count == 0 and Path("notes.json").read_text() == '{"keep": "me"}'
    assert not Path("labels.csv").exists()


def test_a_label_file_of_format_1_still_reads_and_is_written_alike(tmp_path):
    result = ise.label(FIXTURE, out=tmp_path / "labels.csv")
    assert pandas.read_csv(tmp_path / "labels.csv").drop(columns="label_format").equals(pandas.read_csv(FIXTURE))
    assert (result.label_sources, result.agreement.rows) == ({"person": 10, "model": 14}, 5)
    data = ise.load_dataset(FIXTURE)
    assert data["test"]["label_source"] == ["person"] * 5 and "random sample" in recorded_facts(data).notices[0]
    with pytest.raises(ise.InputError, match="upgrade ise-dspy"):
        ise.label([{"scenario": "Rain", "label_format": 3}])


def test_the_bundled_labels_are_a_models():
    assert ise.label("pidb-synth").label_sources == {"model": 219}
