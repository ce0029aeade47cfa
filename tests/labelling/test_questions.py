"""Which rows a person is asked about, how, and what the answers show."""

import csv
import json
import random
import statistics
from types import SimpleNamespace

import openpyxl
import pytest

import ise_dspy as ise
from ise_dspy.data.formats import read_file
from ise_dspy.data.load import load_splits
from ise_dspy.data.options import DataOptions
from ise_dspy.data.writing import encoded
from ise_dspy.labelling import questions
from ise_dspy.labelling.findings import agreement
from ise_dspy.labelling.table import LabelTable


def ask_and_answer(log, count, most=None, **options):
    ise.label(log.events, out=log.out, ask=count, sheet=log.sheet, **options)
    asked = log.fill(most)
    return asked, ise.label(log.events, out=log.out, answers=log.sheet)


def sample_of(log):
    return {row["id"]: row["label_chance"] for row in log.written() if row["label_chance"]}


def test_from_a_raw_log_to_a_compile_that_is_judged_by_peoples_random_sample(serve, log):
    server, log = serve(), log(80)
    asked, result = ask_and_answer(log, 30, **server.options)
    sample = sample_of(log)
    assert result.label_sources == {"model": 50, "person": 30}
    assert list(sample.values()) == [15 / 80] * 15 and set(sample) < set(asked)
    agreed = [row["label"] == row["label_model"] for row in log.written() if row["id"] in sample]
    low, high = result.agreement.interval
    assert low < result.agreement.rate == pytest.approx(statistics.mean(agreed)) and high - low > 0.15
    assert 15 < result.agreement.answers_to_halve < 70
    assert set(ise.load_dataset(log.out)["test"]["id"]) == set(sample)
    results = ise.compile("direct", log.out, optimiser="none", **server.options).results
    assert results["test"]["compiled"]["rows"] == 15 and "model labels" not in str(results["notices"])


def test_a_second_round_extends_the_sample_and_asks_nothing_twice(log):
    log = log(60, labelled_by="model")
    first, _ = ask_and_answer(log, 24)
    earlier = sample_of(log)
    second, _ = ask_and_answer(log, 24)
    sample = sample_of(log)
    assert not set(first) & set(second) and set(earlier) < set(sample)
    assert len(sample) > 24, "doubtful rows join the sample when their turn comes"
    assert list(sample.values()) == pytest.approx([len(sample) / 60] * len(sample), rel=1e-5)


def test_with_no_model_the_first_round_is_random_and_the_next_has_doubtful_rows(log):
    log = log(100)
    _, result = ask_and_answer(log, 40, most=30)
    assert (result.unlabelled, result.agreement, list(sample_of(log).values())) == (70, None, [0.3] * 30)
    ask_and_answer(log, 20)
    assert sum(row["label_asked"] == "doubtful" for row in log.written()) == 10
    assert set(ise.load_dataset(log.out, skip_unlabelled=True)["test"]["id"]) < set(sample_of(log))


def test_the_sample_is_unbiased_on_a_lopsided_log_with_copies_and_a_biased_first_round():
    """The model is wrong on 10% of the rows, and people have already seen half of those."""
    rows = [
        {"scenario": f"Event {min(n, 260)}", "label": "ACT" if n < 24 else "ABSTAIN", "label_source": "model"}
        for n in range(300)
    ]
    wrong = {f"Event {n}" for n in (*range(10), *range(30, 50))}
    rates, covered, acts = [], 0, 0
    for seed in range(60):
        table = LabelTable.read(rows, DataOptions())
        truth = {one: "ACT" if (one.label == "ACT") != (one.scenario in wrong) else "ABSTAIN" for one in table.entries}
        for entry in [entry for entry in table.entries if entry.scenario in wrong][::2]:
            entry.answer(truth[entry])
        sample = questions.RandomSample(table, seed)
        for entry in questions.choose(table, sample, {}, 40):
            entry.answer(truth[entry])
        sample.record_chances()
        found = agreement(table)
        rates.append(found.rate)
        covered += found.interval[0] <= 0.9 <= found.interval[1]
        acts += sum(entry.model_label == "ACT" for entry in table.entries if entry.chance)
    assert statistics.mean(rates) == pytest.approx(0.9, abs=0.015) and covered >= 55
    assert acts / 60 > 8, "a plain sample would hold about three"


def test_the_terminal_takes_a_key_a_row_with_skip_and_undo(ise_cli, log):
    log = log(20)
    command = ["label", log.events, "--out", log.out, "--ask", 5, "--json"]
    result = ise_cli(*command, input="y?u\nn s Y q")
    shown = sorted(
        (row for row in log.written() if row["scenario"] in result.stderr),
        key=lambda row: result.stderr.index(row["scenario"]),
    )
    assert [row["label"] for row in shown] == ["ABSTAIN", None, "ACT", None]
    assert json.loads(result.stdout)["answers"] == 2 and list(sample_of(log).values()) == [0.1, 0.1]
    assert json.loads(ise_cli(*command, input="yyyyyun").stdout)["label_sources"] == {"person": 7}
    assert "--sheet" in ise_cli(*command[:-1], input="").stdout


@pytest.mark.parametrize("quick_rows", [0, 100])
def test_each_answer_survives_a_crash(log, monkeypatch, quick_rows):
    log, on_disk, keys = log(20), {}, iter("yq")
    monkeypatch.setattr("ise_dspy.labelling.file.QUICK_ROWS", quick_rows)

    def read_key(count):
        """What is on disk while it waits for the last key is what a crash would leave."""
        on_disk.update({path: path.read_bytes() for path in log.out.parent.glob("*labels*")})
        return next(keys)

    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: False, read=read_key))
    ise.label(log.events, out=log.out, ask=3)
    assert len(on_disk) == (1 if quick_rows else 2)
    for path, content in on_disk.items():
        path.write_bytes(content)
    assert ise.label(log.events, out=log.out).random_sample == 1
    assert list(log.out.parent.glob("*labels*")) == [log.out]


AWKWARD = ['=HYPERLINK("x")', "+1 下雨", "@all\nsoon", "- bell\x07", "'quoted'", "long " * 9000]
IDS = ["007", "1-2", "12345678901234567890", "=A1", "5", "5"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_holds_only_text_and_merges_however_it_was_saved_again(tmp_path, suffix):
    events = [{"id": name, "scenario": text} for name, text in zip(IDS, AWKWARD, strict=True)]
    out, sheet, filled = tmp_path / "labels.jsonl", tmp_path / f"sheet.{suffix}", tmp_path / "filled.csv"
    ise.label(events, out=out, ask=9, sheet=sheet)
    if suffix == "xlsx":
        cells = list(openpyxl.load_workbook(sheet).active.iter_rows())
        assert {cell.data_type for row in cells for cell in row if cell.value} == {"s"}
        header, *rows = [[openpyxl.utils.escape.unescape(cell.value or "") for cell in row] for row in cells]
    else:
        header, *rows = csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines(keepends=True))
        assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    assert header == ["id", "scenario", "label"] and [row[2] for row in rows] == [""] * 6

    rewritten = {"007": "7", "1-2": "02-Jan", IDS[2]: "1.23457E+19"}
    answers = [["Yes " if "下雨" in text else "abstain", text, rewritten.get(name, name)] for name, text, _ in rows]
    with filled.open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["By Li"], ["LABEL", "Scenario", "Id"], *sorted(answers), []])
    assert ise.label(events, out=out, answers=filled).warnings == []
    labels = [json.loads(line)["label"] for line in out.read_text(encoding="utf-8").splitlines()]
    assert labels == ["ABSTAIN", "ACT", *["ABSTAIN"] * 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n1,ACT\n2,atc", "row 3: unknown label 'atc'"),
        ("id,label\n1,ACT\n1,no", "row 3: .*the other answer"),
        ("id,scenario,label\n1,Hail,ACT", "sheet of other events"),
        ("id,answer\n1,ACT", "no 'label' column"),
    ],
)
def test_a_bad_sheet_merges_nothing(tmp_path, content, message):
    (sheet := tmp_path / "sheet.csv").write_text(content)
    with pytest.raises(ise.InputError, match=message):
        ise.label([{"scenario": "Rain"}, {"scenario": "Snow"}], out=tmp_path / "labels.csv", answers=sheet)
    assert not (tmp_path / "labels.csv").exists()


def test_a_filled_sheet_is_not_replaced_before_it_is_merged(log):
    log = log(10)
    ise.label(log.events, out=log.out, ask=4, sheet=log.sheet)
    log.fill()
    with pytest.raises(ise.InputError, match="not merged yet"):
        ise.label(log.events, out=log.out, ask=4, sheet=log.sheet)
    assert ise.label(log.events, out=log.out, answers=log.sheet, ask=4, sheet=log.sheet).answers == 4


def test_a_labelled_file_lists_its_likely_mistakes_and_conflicts_and_asks_about_them(ise_cli, sim_file, tmp_path):
    rng, words = random.Random(0), {"ACT": ["fire", "flood", "fall", "theft"], "ABSTAIN": ["advert", "poll", "meme"]}
    rows = [
        {"id": f"r{n}", "scenario": f"Event {n}: {' '.join(rng.choices(words[label], k=3))}", "label": label}
        for n, label in enumerate(["ACT", "ABSTAIN"] * 40)
    ]
    rows[4]["label"], rows[7]["label"] = "ABSTAIN", "ACT"
    path = sim_file([*rows, {"id": "copy", "scenario": rows[0]["scenario"].upper(), "label": "ABSTAIN"}])
    result = ise.label(path)
    assert {one.id for one in result.suspects} == {"r4", "r7"}
    assert [(one.act, one.abstain) for one in result.conflicts] == [(["r0"], ["copy"])]
    assert all(name in ise_cli("label", path).stdout for name in ("r4", "r7", "copy"))

    splits = ise.load_dataset(path)["test"]["id"]
    ise.label(path, out=path, ask=4, sheet=(sheet := tmp_path / "sheet.csv"))
    assert {row["id"] for row in csv.DictReader(sheet.read_text().splitlines())} == {"r0", "copy", "r4", "r7"}
    assert ise.load_dataset(path)["test"]["id"] == splits
    sheet.write_text("id,label\nr0,ACT\ncopy,ACT\nr4,ACT\nr7,ACT")
    result = ise.label(path, out=path, answers=sheet)
    assert (result.suspects, result.conflicts) == ([], []) and "changed 2 labels" in result.warnings[0]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_answer_is_one_rows_label_and_is_given_in_sight_of_its_other_columns(tmp_path, suffix):
    events = [
        {"user": f"u{n % 30}", "scenario": f"Nudge {n // 30}", "label": n // 30 % 2, "label_source": "model"}
        for n in range(300)
    ]
    out, sheet = tmp_path / "labels.jsonl", tmp_path / f"sheet.{suffix}"
    ise.label(events, out=out, ask=40, sheet=sheet)
    asked = [dict(line.written()) for line in read_file(sheet, ["id"])[0].lines]
    assert list(asked[0]) == ["id", "scenario", "label", "user"]
    tastes = [row | {"label": int(row["user"][1:]) % 2} for row in asked]
    sheet.write_bytes(encoded(sheet, tastes))

    result = ise.label(events[::-1], out=out, answers=sheet)  # Every row's position, and so its id, has changed.
    assert (result.answers, result.label_sources) == (40, {"model": 260, "person": 40})
    written = [json.loads(line) for line in out.read_text().splitlines()]
    answered = {(row["user"], row["scenario"], row["label"] == "ACT") for row in written if row["label_asked"]}
    assert answered == {(row["user"], row["scenario"], bool(row["label"])) for row in tastes}
    assert len(load_splits(out).test) == result.random_sample == result.agreement.rows <= 40


def test_the_terminal_shows_the_other_columns_and_no_verdict(ise_cli, sim_file, tmp_path):
    events = sim_file([{"scenario": "Rain\x1b[2J", "user": "u7", "decision": "ABSTAIN", "decided_by": "screen"}])
    shown = ise_cli("label", events, "--out", tmp_path / "a.csv", "--ask", 1, input="q").stderr
    assert "user: u7\nRain\\x1b[2J" in shown and "decision" not in shown
