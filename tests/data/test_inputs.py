"""Scenarios to decide, and questions to solve."""

import io

import pytest

from ise_dspy.data.inputs import read_inputs, read_questions
from ise_dspy.data.load import load_rows
from ise_dspy.data.options import DataOptions
from ise_dspy.errors import InputError


@pytest.fixture
def pipe(monkeypatch):
    return lambda content: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content), encoding="ascii"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "xlsx", "parquet"])
def test_ids_and_order_are_kept(save, suffix):
    path = save(
        f"a.{suffix}", [{"ID": name, "Scenario": text} for name, text in [("z", "Rain"), (None, "Snow"), ("z", "Rain")]]
    )
    assert list(read_inputs(path, DataOptions())) == [("z", "Rain"), ("2", "Snow"), ("z", "Rain")]


def test_a_record_is_rendered_as_it_was_for_the_compile(save):
    record = {"EVENT": "Rain", "app": "Weather", "label": 1}
    options = DataOptions(scenario_column=("app", "event"))
    (row,), facts = load_rows([record], options)
    for path in (
        save("a.csv", [record]),
        save("a.jsonl", [{"scenario": record}]),
        save("b.csv", [{"scenario": row.scenario}]),
    ):
        assert list(read_inputs(path, DataOptions(), facts.record_fields)) == [("1", row.scenario)]
    reordered = DataOptions(scenario_column=("event", "app"))
    assert list(read_inputs(save("a.csv", [record]), reordered, facts.record_fields)) == [("1", row.scenario)]
    with pytest.raises(InputError, match="no 'event' column"):
        read_inputs(save("c.csv", [{"app": "Weather"}]), DataOptions(), facts.record_fields)
    with pytest.raises(InputError, match="line 1: The scenario has the field 'what' and lacks 'app'"):
        read_inputs(save("c.jsonl", [{"scenario": {"what": "Rain"}}]), DataOptions(), facts.record_fields)


def test_a_file_is_checked_before_any_scenario_is_given(save):
    with pytest.raises(InputError, match="line 2: the scenario is empty"):
        read_inputs(save("a.jsonl", [{"scenario": "Rain"}, {"scenario": ""}]), DataOptions())


@pytest.mark.parametrize(
    ("bad", "message"),
    [(b"Rain", "not valid JSON"), (b"\xff", "not UTF-8"), (b'{"text": "Rain"}', "--scenario-column")],
)
def test_standard_input_is_read_as_it_comes(pipe, bad, message):
    pipe('\ufeff{"id": 7, "scenario": "下雨"}\r\n\n'.encode() + bad)
    inputs = read_inputs("-", DataOptions())
    assert next(inputs) == ("7", "下雨")
    with pytest.raises(InputError, match=f"standard input, line 3.*{message}"):
        next(inputs)


def test_questions_come_from_a_file_or_its_folder(save):
    path = save(
        "sums/first.jsonl", [{"Question": "2 + 2?", "Answer": "Add.\n#### 4"}, {"question": "1 - 1?", "answer": 0}]
    )
    assert read_questions(path) == read_questions(path.parent) == [("2 + 2?", "Add.\n#### 4"), ("1 - 1?", "0")]
    with pytest.raises(InputError, match="row 2: the answer is empty"):
        read_questions(save("a.csv", "question,answer\n2 + 2?,"))
