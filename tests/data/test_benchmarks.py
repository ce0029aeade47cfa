"""The public benchmarks' loaders, on invented rows of the same shape."""

import hashlib
import json

import pytest

from ise_dspy.data import benchmarks
from ise_dspy.data.load import load_dataset, load_rows
from ise_dspy.data.objects import recorded_facts
from ise_dspy.data.options import DataOptions
from ise_dspy.errors import InputError, IseError
from tests.data.reading import rows_of


def context_file(numbers):
    rows = {
        f"example-{n}": {
            "Category": "Work",
            "Vision": f"Desk {n}.",
            "Audio": "",
            "Mobile api data": "Low battery" if n % 2 else [""],
            "Personas": ["Tidy", "Often late"],
            "Thoughts": "The answer.",
            "Proactive index": "false",
            "Proactive score": 1 + n % 5,
        }
        for n in numbers
    }
    return json.dumps(rows).encode()


def proactive_row(history, task, valid, votes=(True, True)):
    events = [{"time": "9:00", "event": f"Opens file {history}."}, {"time": "9:01", "event": "Types."}]
    return {"obs": events, "pred_task": task, "valid": valid, "annotation": votes, "category": "The answer"}


@pytest.fixture
def upstream(web, monkeypatch):
    files = {"cab_train.json": context_file(range(20)), "cab_test.json": context_file(range(20, 25))}
    web.answer = lambda path: files.get(path.rpartition("/")[2])
    monkeypatch.setattr(benchmarks, "BASE_URL", web.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, content in files.items():
        monkeypatch.setitem(benchmarks.BENCHMARKS["contextagentbench"].files, name, hashlib.sha256(content).hexdigest())
    return files


def test_contextagentbench_shows_only_what_the_agent_perceives(save, tmp_path):
    save("cab_train.json", context_file(range(20)))
    save("cab_test.json", context_file([21, 22]))
    data = load_dataset(f"contextagentbench:{tmp_path}")
    assert [(row.id, row.scenario, row.label) for row in rows_of(data["test"])] == [
        ("example-21", "Vision: Desk 21.\nMobile api data: Low battery\nPersonas: Tidy; Often late", "ABSTAIN"),
        ("example-22", "Vision: Desk 22.\nPersonas: Tidy; Often late", "ACT"),
    ]
    assert "Yang et al." in recorded_facts(data).notices[0] and "2 test rows" in recorded_facts(data).notices[0]


def test_proactivebench_drops_the_test_histories_from_training(save, tmp_path):
    save("train_data.jsonl", [proactive_row(n // 2, f"Offer {n}", n % 2 == 0) for n in range(20)])
    test = [proactive_row(0, "Help", True), proactive_row(0, None, True), proactive_row(1, None, False, (True, False))]
    save("test_data.jsonl", test)
    data = load_dataset(f"proactivebench:{tmp_path}")
    rows = rows_of(data["test"])
    assert [(row.label, row.category) for row in rows] == [
        ("ACT", "clear_act"),
        ("ABSTAIN", "clear_abstain"),
        ("ACT", "ambiguous"),
    ]
    assert rows[0].scenario == "Events: Opens file 0. Types.\nProposed help: Help"
    assert rows[0].group == rows[1].group != rows[2].group
    assert len(data["train"]) + len(data["validation"]) == 16
    assert "4 training rows were dropped; 8 histories remain" in recorded_facts(data).notices[1]


def test_huixiangdou_is_labelled_by_file_and_split_like_any_data(save, tmp_path):
    save("gt_good.txt", "".join(f'"模型{n}"怎么装,请问\n' for n in range(10)))
    save("gt_bad.txt", "".join(f"哈哈{n}\r\n\n" for n in range(20)))
    rows, facts = load_rows(f"huixiangdou:{tmp_path}", DataOptions())
    assert [(row.scenario, row.act) for row in rows[9:11]] == [('"模型9"怎么装,请问', True), ("哈哈0", False)]
    assert len(rows) == 30 and "HuixiangDou authors" in facts.notices[0]


def test_email_intent_keeps_its_test_file(save, tmp_path):
    save("Ask0729-fixed.txt", "".join(f"{'Yes' if n % 2 else 'No'}\tSend part {n}.\n" for n in range(20)))
    save("testSet-qualifiedBatch-fixed.txt", 'Yes\t"Call\tme\nNo\tThanks.')
    rows, facts = load_rows(tmp_path, DataOptions())
    assert [(row.scenario, row.act) for row in rows] == [('"Call\tme', True), ("Thanks.", False)]
    assert "Parakweet Labs" in facts.notices[0]


def test_a_row_of_another_shape_is_refused(save, tmp_path):
    save("train_data.jsonl", [{"obs": 3}])
    with pytest.raises(InputError, match="line 1: this is not a row of proactivebench"):
        load_dataset(f"proactivebench:{tmp_path}")


def test_a_download_comes_from_the_pinned_commit_once(upstream, web, isolated_home):
    for _ in range(2):
        assert len(load_rows("contextagentbench", DataOptions())[0]) == 5
    assert [path.split("/")[3] for path in web.asked] == ["6ef60ce841f543178fd5e5d92da88b1649884fe8"] * 2

    next(isolated_home.rglob("cab_test.json")).write_text("{}")
    assert len(load_rows("contextagentbench", DataOptions())[0]) == 5


@pytest.mark.parametrize(
    ("content", "message"), [(b"{}", "SHA-256"), (None, "Cannot download.*contextagentbench:FOLDER")]
)
def test_a_wrong_or_failed_download_is_not_kept(upstream, isolated_home, content, message):
    upstream["cab_test.json"] = content
    with pytest.raises(IseError, match=message):
        load_dataset("contextagentbench")
    assert not list(isolated_home.rglob("cab_test.json"))
