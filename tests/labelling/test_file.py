"""`ise label` loses nothing of a user's file."""

import csv
import json
from pathlib import Path

import openpyxl
import pandas
import pytest

import ise_dspy as ise
from ise_dspy.data.formats import read_file
from ise_dspy.data.load import load_rows, load_splits
from ise_dspy.data.options import DataOptions

EVENTS = [{"scenario": "Rain", "label": "ACT"}, {"scenario": "Snow", "label": "ABSTAIN"}]
SUFFIXES = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]


def cells(path, column):
    return [line.get(column) for line in read_file(path, ["scenario"])[0].lines]


@pytest.mark.parametrize(
    "rows", [{"events": EVENTS, "members": [{"name": "u1"}]}, {"train": EVENTS[:1], "test": EVENTS[1:]}]
)
def test_other_keys_of_a_json_document_are_kept(tmp_path, rows):
    document = {"exported": {"by": "app"}, **rows}
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    for _ in range(2):
        assert ise.label(path, out=path).warnings == []
    kept = json.loads(path.read_text())
    assert kept["exported"] == {"by": "app"} and kept.get("members") == document.get("members")
    assert cells(path, "label_source") == ["person"] * 2


def test_a_title_and_the_delimiter_are_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text("Log of March;draft\n\nscenario;label\nRain, then sun;yes\n")
    for _ in range(2):
        ise.label(path, out=path)
    assert path.read_text().startswith("Log of March;draft\n\nscenario;label;label_source")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_comes_back_as_it_was_in_a_private_file_that_needs_no_backup(tmp_path, suffix):
    texts = ["=1+1", "'=1", "- milk", "-5", "@all", "'tis", "shot_1920_x1080_.png", "a_x000D_b_x005F_", "bell\x07"]
    events, out = [{"scenario": text, "=note": text, "label": 1} for text in texts], tmp_path / f"a.{suffix}"
    for source in (events, out, events):
        ise.label(source, out=out)
        assert cells(out, "=note") == [row.scenario for row in load_rows(out, DataOptions())[0]] == texts
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("a.*")] == [0o600]
    if suffix == "csv":
        written = {cell for row in csv.reader(out.read_text().splitlines()) for cell in row}
        assert {cell for cell in written if cell.startswith(("=", "+", "-", "@"))} == {"-5"}


def test_an_added_column_is_kept_and_an_edited_cell_is_backed_up(tmp_path):
    events, out = [row | {"user": "u1"} for row in EVENTS], tmp_path / "a.csv"
    ise.label(events, out=out)
    pandas.read_csv(out).assign(Note=["Ask Li", None]).to_csv(out, index=False)
    assert ise.label([{"scenario": "Hail"}, *events], out=out).warnings == []
    assert cells(out, "note") == [None, "Ask Li", None]
    out.write_text(out.read_text().replace("u1", "u2"))
    assert "a.original.csv" in ise.label(events, out=out).warnings[0]
    assert cells(tmp_path / "a.original.csv", "user") == [None, "u2", "u2"]


def test_a_sheet_that_is_added_to_a_label_workbook_is_backed_up_each_time(tmp_path):
    ise.label(EVENTS, out=(out := tmp_path / "a.xlsx"))
    for backup in ("a.original.xlsx", "a.original-2.xlsx"):
        book = openpyxl.load_workbook(out)
        book.create_sheet("Notes").append([backup])
        book.save(out)
        ise.label(EVENTS, out=out)
        assert openpyxl.load_workbook(tmp_path / backup)["Notes"]["A1"].value == backup


def test_retyped_headers_read_like_the_original(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Scenario,Label,Label Source,Label Model,Label Model P(Act)\nRain,ACT,model,ABSTAIN,0.2\n")
    assert load_rows(path, DataOptions())[0][0].label_source == "person"
    assert ise.label(path, out=path).label_sources == {"person": 1}
    assert path.read_text().splitlines()[1] == "Rain,ACT,person,,,ABSTAIN,0.2,2"


def test_a_label_file_that_pandas_saved_again_keeps_each_copys_answer(tmp_path):
    answer = {"scenario": "Rain", "label": "ACT", "label_asked": "random", "label_chance": 0.5, "label_format": 2}
    pandas.DataFrame([answer, answer, {"scenario": "Snow", "label": "no"}]).to_csv(path := tmp_path / "a.csv")
    assert ",2.0" in path.read_text() and ise.label(path).random_sample == 2


def test_an_event_with_no_text_is_skipped_counted_and_kept(serve, sim_file):
    path = sim_file(
        [{"scenario": "Rain"}, {"scenario": "", "photo": "1.jpg"}, {"photo": "2.jpg"}, {"scenario": "Snow"}]
    )
    result = ise.label(path, out=path, **serve().options)
    assert (result.rows, result.skipped, result.unlabelled) == (2, 2, 0)
    assert cells(path, "photo") == [None, "1.jpg", "2.jpg", None]
    rows, facts = load_rows(path, DataOptions())
    assert [row.id for row in rows] == ["1", "4"] and "no text were skipped: 2" in facts.notices[0]


def test_an_answer_that_format_1_gave_to_every_copy_counts_once(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures/labels-1-copies.csv"
    old = pandas.read_csv(fixture)
    drawn = old[old.label_chance.notna()]
    result = ise.label(fixture, out=tmp_path / "a.csv")
    assert result.label_sources["person"] == old[old.label_source == "person"].scenario.nunique() == 6
    for source in (fixture, tmp_path / "a.csv"):
        test = load_splits(source).test
        assert sorted(row.scenario for row in test) == sorted(set(drawn.scenario))
        assert sum(1 / row.chance for row in test) == pytest.approx((1 / drawn.label_chance).sum(), rel=1e-4)
