"""The forms in which people save rows, and what is said of a file that cannot be used."""

import json

import openpyxl
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ise_dspy.data import tables
from ise_dspy.data.load import load_rows
from ise_dspy.data.options import DataOptions
from ise_dspy.deliberators.records import scenario_text
from ise_dspy.errors import InputError

ROWS = [
    {"scenario": 'Rain, and she said "later".\nNo coat.', "label": "ACT"},
    {"scenario": "没有闹钟", "label": "ABSTAIN"},
]
EXPECTED = [(row["scenario"], row["label"]) for row in ROWS]
CELL = '"Rain, and she said ""later"".\nNo coat."'
CSV = f"scenario,label\n{CELL},ACT\n没有闹钟,ABSTAIN\n"
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def rows_in(source, **options):
    return load_rows(source, DataOptions.of(options), "all")[0]


def read(source, **options):
    return [(row.scenario, row.label) for row in rows_in(source, **options)]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_every_format_gives_the_same_rows(save, suffix):
    assert read(save(f"log.{suffix}", ROWS)) == EXPECTED


FORMS = {
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "UPPER.CSV": CSV.replace("scenario,label", " Scenario ,LABEL").replace("ACT", "act"),
    "semicolons.csv": f"sep=;\nscenario;label\n{CELL};ACT\n没有闹钟;ABSTAIN",
    "title.csv": 'Scenario\n"Log, March",\n\n' + CSV,
    "empty-rows.csv": CSV.replace("ACT\n", "ACT\n\n,\n") + ",\n",
    "trailing-commas.csv": CSV.replace("ACT\n", "ACT,,\n"),
    "joined.csv": CSV.replace("ACT\n", "ACT\nscenario,label\n"),
    "excel.txt": f"scenario\tlabel\n{CELL}\tACT\n没有闹钟\tABSTAIN",
    "gbk.csv": CSV.replace("\n", "\r\n").encode("gbk"),
    "utf-16.csv": CSV.encode("utf-16"),
    "utf-16.txt": f"\ufeffscenario\tlabel\r\n{CELL}\tACT\r\n没有闹钟\tABSTAIN".encode("utf-16-be"),
    "mac.csv": CSV.replace("\n", "\r"),
    "bom.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "lines.json": JSONL,
    "array.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "by-id.json": json.dumps(dict(zip("ab", ROWS, strict=True))),
    "pandas.json": pandas.DataFrame(ROWS).to_json(),
    "columns.json": json.dumps(pandas.DataFrame(ROWS).to_dict("list")),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_way_a_file_was_saved_changes_nothing(save, name):
    assert read(save(name, FORMS[name])) == EXPECTED


def test_a_quote_in_plain_tsv_is_text(save):
    assert read(save("a.tsv", 'scenario\tlabel\n"Later," she said\tno\n')) == [('"Later," she said', "ABSTAIN")]


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the log"])
    sheet = book.create_sheet("Log")
    for row in [["March"], [], [None, "ID", "Scenario", "Label"], [None, 7.0, "Rain_x000D_\nsoon", True, "a note"]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert [(row.id, row.scenario, row.act) for row in rows_in(tmp_path / "a.xlsx")] == [("7", "Rain\nsoon", True)]

    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="several sheets: 'Log', 'Log Copy'"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("ABSTAIN", [False, "False", 0, "0", 0.0, "0.0", " no ", "否", "Abstain"]),
        ("ACT", [True, "TRUE", 1, "Yes", "是", "ＡＣＴ", "Act."]),
    ],
)
def test_spellings_of_a_label_agree(save, label, values):
    rows = rows_in(save("a.jsonl", [{"scenario": "Rain", "label": value} for value in values]))
    assert [row.label for row in rows] == [label] * len(values)


def test_act_label_names_the_one_label_that_acts():
    log = [{"text": "Rain", "outcome": outcome} for outcome in ("Notified", "silent", "muted")]
    options = {"scenario_column": "TEXT", "label_column": "Outcome"}
    rows, facts = load_rows(log, DataOptions(**options, act_label="notified"), "all")
    assert [row.act for row in rows] == [True, False, False]
    assert "'silent', 'muted'" in facts.notices[0]
    with pytest.raises(InputError, match=r"No row .* 'notify'.*'Notified'"):
        read(log, **options, act_label="notify")
    assert read([{"scenario": "Rain", "label": "0"}], act_label=False) == [("Rain", "ACT")]


def test_a_record_is_the_same_from_columns_an_object_or_json_text(save):
    record = {"app": "Mail", "event": "新邮件", "note": None}
    sources = [
        (
            [{"EVENT": "新邮件", "App": "Mail", "note": "", "secret": "x", "label": 1}],
            {"scenario_column": tuple(record)},
        ),
        ([{"scenario": record, "label": 1}], {}),
        (save("a.csv", [{"scenario": json.dumps(record), "label": 1}]), {}),
    ]
    for source, options in sources:
        (row,), facts = load_rows(source, DataOptions(**options), "all")
        assert (row.scenario, facts.record_fields) == ("app: Mail\nevent: 新邮件", ("app", "event", "note"))


def test_ids_are_kept_and_made_unique():
    rows = [{"id": name, "scenario": "Rain", "label": 1} for name in ("007", None, "007", "007")]
    assert [row.id for row in rows_in(rows)] == ["007", "2", "007#2", "007#3"]


def test_a_decimal_comma_is_read_only_where_it_has_one_reading(save):
    assert rows_in(save("a.csv", "scenario;label;weight\nRain;1;0,25"))[0].weight == 0.25
    with pytest.raises(InputError, match="row 2: the weight '1,250'"):
        read(save("a.csv", "scenario;label;weight\nRain;1;1,250"))


BAD = {
    "label.csv": ("Log\nscenario,label\nRain,ACT\nSnow,maybe", "row 4: unknown label 'maybe'.*--act-label"),
    "no-label.csv": ("scenario,label\nRain,", "row 2: the 'label' cell is empty"),
    "empty.jsonl": (JSONL + '\n{"scenario": " ", "label": 1}', "line 4: the scenario is empty"),
    "latin.csv": ("scenario,label\nMüller kommt,1".encode("cp1252"), "not UTF-8, UTF-16 or GBK"),
    "gbk.jsonl": ('{}\n{"scenario": "没有闹钟"}'.encode("gbk"), "line 2: the file is not UTF-8"),
    "nan.csv": ("scenario,label,weight\nRain,1,NaN", "the weight 'NaN' is not a plain number"),
    "nan.jsonl": ('{"scenario": "Rain", "label": 1, "weight": NaN}', "the weight 'NaN' is not a plain number"),
    "inf.json": ('[{"scenario": "Rain", "label": 1, "weight": Infinity}]', "the weight 'Infinity' is not"),
    "columns.csv": ("text,label\nRain,1", "no 'scenario' column, only 'text', 'label'.*--scenario-column"),
    "twice.csv": ("scenario,label,Label\nRain,1,0", "two columns are named 'label'"),
    "twice.jsonl": ('{"scenario": "Rain", "label": 1, "label": 0}', "'label' has two values"),
    "comma.csv": ("label,scenario\n1,Rain, then snow", "row 2: it has more cells than the header"),
    "quote.csv": ('label,scenario\n1,"Rain\n0,Snow', "row 2: a quoted cell does not end"),
    "cut.jsonl": (JSONL + '{"scenario": "Rain"\n' + JSONL, "line 3: not valid JSON"),
    "strings.json": ('["Rain"]', "row 1: a row must be an object"),
    "deep.json": ("[" * 100_000, "limit of 50 levels"),
    "deep.jsonl": ('{"label": 1, "scenario": ' + '{"a":' * 60 + "1" + "}" * 61, "limit of 50 levels"),
    "emoji.jsonl": ('{"scenario": "\\ud83d", "label": 1}', "half of a character"),
    "long.csv": ("scenario,label\n" + "x" * 1_000_001 + ",1", "limit of 1,000,000 characters"),
    "many.csv": ("scenario,label\n" + "\n" * (tables.MAX_ROWS + 1), "limit of 1,048,576 rows"),
    "many.jsonl": ("{}\n" * (tables.MAX_ROWS + 1), "limit of 1,048,576 rows"),
    "formula.csv": ("scenario,label\n#REF!,1", "spreadsheet error"),
    "split.csv": ("scenario,label,split\nRain,1,train\nSnow,0,", "row 3: the 'split' cell is empty"),
    "worked.csv": ("scenario,label,worked\nRain,1,yes", "'worked' must be a JSON object"),
    "escape.csv": ("scenario,label\nRain,\x1b[2Jx", r"'\\x1b\[2Jx'"),
    "nothing.csv": ("", "holds no rows"),
    "fake.xlsx": (CSV, "cannot be read as a workbook"),
    "fake.parquet": (CSV, "cannot be read as Parquet"),
    "old.xls": (CSV, "Save it as CSV"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_in_one_line_that_names_it(save, name):
    content, message = BAD[name]
    with pytest.raises(InputError, match=message) as refusal:
        read(save(name, content))
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_file_past_the_size_limit_is_refused_unread(save):
    path = save("a.csv", CSV)
    with path.open("ab") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        read(path)


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("a.jsonl", JSONL + '{"unused": [@', "line 3: longer than the limit of 20 MB"),
        ("a.json", JSONL + '{"unused": [@', "line 3: longer than the limit of 20 MB"),
        ("a.json", '[{"unused": [@', "limit of 10,000,000 objects and lists"),
        ("a.csv", 'label,scenario\n1,"[@"', "row 2: longer than the limit of 20 MB"),
    ],
)
def test_a_huge_row_is_refused_before_it_is_parsed(save, name, frame, message):
    with pytest.raises(InputError, match=message):  # It is not valid JSON, which parsing would have said.
        read(save(name, frame.replace("@", "{}," * 10_000_001)))


def test_a_merged_range_gives_its_value_to_each_cell(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["Log"], ["user", "profile", "event", None, "label"], ["u1", "Diabetic", "Lunch", None, 1]]:
        sheet.append(row)
    for row in [[None, None, "Walk", None, 0], ["u2", None, "Rain", None, 1], [], [None, None, "Snow"]]:
        sheet.append(row)
    for cells in ("A1:E1", "C2:D2", "A3:A4", "B3:B4", "A5:A900", "C5:D6", "E5:E7"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    rows = rows_in(tmp_path / "a.xlsx", scenario_column=["profile", "event"], group_column="user")
    assert [(row.group, row.scenario, row.act) for row in rows] == [
        ("u1", "profile: Diabetic\nevent: Lunch", True),
        ("u1", "profile: Diabetic\nevent: Walk", False),
        ("u2", "event: Rain", True),
        ("u2", "event: Snow", True),
    ]


def test_a_chat_is_the_same_text_from_any_format_and_from_a_caller(save):
    chat = [{"role": "user", "content": " 明天\r\n下雨吗？"}, {"role": "assistant", "content": "会。"}]
    text = '[{"role":"user","content":"明天\\n下雨吗？"},{"role":"assistant","content":"会。"}]'
    cells = {"jsonl": chat, "parquet": chat, "csv": json.dumps(chat), "xlsx": json.dumps(chat, indent=2)}
    for suffix, cell in cells.items():
        assert read(save(f"a.{suffix}", [{"scenario": cell, "label": 1}])) == [(text, "ACT")]
    assert scenario_text(chat) == text
    assert read([{"scenario": "[1, 2]", "label": 1}]) == [("[1, 2]", "ACT")]


def test_the_label_cannot_be_part_of_the_scenario():
    with pytest.raises(InputError, match="show the model the answer"):
        read(ROWS, scenario_column=["scenario", "Label"])


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("ab ,;|\t\n\"'\\是é😀\u2028").map(str.strip).filter(bool), min_size=1),
    st.sampled_from(["csv", "tsv", "jsonl"]),
)
def test_any_text_survives_a_file(save, texts, suffix):
    path = save(f"a.{suffix}", [{"scenario": text, "label": "ACT"} for text in texts])
    assert [row.scenario for row in rows_in(path)] == texts
