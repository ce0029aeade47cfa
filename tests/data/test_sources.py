"""Everything that can be given as the data, and what is remembered about it."""

import json
import os
import subprocess
import sys

import datasets
import pandas
import pytest

from ise_dspy.data.load import load_dataset, load_rows
from ise_dspy.data.objects import recorded_facts
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError
from ise_dspy.files import bundled
from tests.data.reading import rows_of


def contents(data):
    return {name: rows_of(split) for name, split in data.items()}


def test_the_result_has_three_splits_and_fixed_columns(logged):
    data = load_dataset(logged(100, worked=lambda n: {"rationale": "下雨"}, reason=lambda n: "gives it away"))
    assert list(data) == ["train", "validation", "test"]
    assert data["test"].column_names == ["id", "scenario", "label", "category", "group", "weight", "worked"]
    assert data["test"].features["label"].names == ["ABSTAIN", "ACT"]
    assert data["test"].cache_files == []
    everything = [row for rows in contents(data).values() for row in rows]
    assert Row("r0", "Event 0 was noticed.", "ACT", worked={"rationale": "下雨"}) in everything


@pytest.mark.parametrize("name", ["pidb-synth", "pidb-synth-zh"])
def test_bundled_data_says_what_it_is_by_name_and_by_path(name):
    for source in (name, bundled("datasets") / name):
        data = load_dataset(source)
        facts = recorded_facts(data["test"])
        assert (facts.name, sum(data.num_rows.values())) == (name, 219)
        assert "model-written and model-labelled. It is not PIDB" in facts.notices[0]


def test_a_frame_a_dataset_and_a_list_agree(logged):
    rows = logged(30, category=lambda n: "odd" if n % 2 else None)
    expected = contents(load_dataset(rows))
    for source in (pandas.DataFrame(rows), pandas.DataFrame(rows).set_index("id"), datasets.Dataset.from_list(rows)):
        assert contents(load_dataset(source)) == expected


def test_a_class_label_is_read_by_its_names(logged, tmp_path):
    rows = logged(30)
    dataset = datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=["ACT", "ABSTAIN"]))
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for source in (dataset, tmp_path / "a.parquet", tmp_path / "saved"):
        assert contents(load_dataset(source)) == contents(load_dataset(rows))


def test_loading_the_result_again_changes_nothing(logged, save, tmp_path, capfd):
    path = save("log.csv", logged(200, outcome=lambda n: "kept" if n % 9 else "sent", app=lambda n: "Mail", day=int))
    options = {"scenario_column": ("app", "scenario"), "label_column": "outcome", "act_label": "sent"}
    options |= {"time_column": "day", "limit": 50}
    data = load_dataset(path, **options)
    data.save_to_disk(tmp_path / "saved")
    capfd.readouterr()
    for again in (load_dataset(data), load_dataset(data, **options), load_dataset(tmp_path / "saved")):
        assert (contents(again), recorded_facts(again)) == (contents(data), recorded_facts(data))
    assert (recorded_facts(data).name, recorded_facts(data).record_fields) == ("log.csv", ("app", "scenario"))
    assert capfd.readouterr() == ("", "")


def test_a_folder_is_split_by_its_file_names(logged, save, tmp_path):
    rows = logged(40)
    save("log/data/train-00000-of-00002.parquet", rows[:10])
    save("log/data/train-00001-of-00002.parquet", rows[10:20])
    save("log/Dev.csv", rows[20:26])
    save("log/log_test.jsonl", rows[26:])
    save("log/spare.csv", rows)
    data = load_dataset(tmp_path / "log")
    assert data.num_rows == {"train": 20, "validation": 6, "test": 14}
    assert "'spare.csv'" in recorded_facts(data).notices[0]

    save("log/test.csv", rows)
    with pytest.raises(InputError, match="the test split twice"):
        load_dataset(tmp_path / "log")


def test_rows_to_evaluate_are_the_test_split_only_where_there_is_one(logged):
    options, rows = DataOptions(), logged(40)
    data = load_dataset(rows)
    assert load_rows(data, options)[0] == load_rows(data["test"], options)[0] == rows_of(data["test"])
    assert load_rows(rows, options, "validation")[0] == rows_of(data["validation"])
    assert len(load_rows(rows, options)[0]) == len(load_rows(data, options, "all")[0]) == 40
    assert len(load_rows({"test": rows[:1]}, options)[0]) == 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("pidb", {}, "Cannot find the data 'pidb'.*pidb-synth"),
        ("hf:name", {}, "hf:OWNER/NAME"),
        (3, {}, "Cannot read rows from"),
        ({"test": [{"scenario": "Rain", "label": 1}]}, {}, "no training rows"),
        ("pidb-synth", {"limt": 3}, "Did you mean 'limit'"),
        ("pidb-synth", {"group_column": "user"}, "no 'user' column.*--group-column"),
    ],
)
def test_a_wrong_source_or_option_is_named(source, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(source, **options)


def test_several_sources_are_joined_and_each_keeps_its_own_columns(logged, save):
    rows = logged(60)
    theirs = [{"event": row["scenario"], "spoke": "sent" if row["label"] == "ACT" else "kept"} for row in rows[:40]]
    ours = [{"scenario": row["scenario"], "label": row["label"]} for row in rows[40:]]
    options = DataOptions(scenario_column="event", label_column="spoke", act_label="sent")
    found, facts = load_rows([save("a.csv", theirs), pandas.DataFrame(ours)], options)
    assert [(row.scenario, row.label) for row in found] == [(row["scenario"], row["label"]) for row in rows]
    assert len({row.id for row in found}) == len({row.group for row in found}) == 60 and facts.name == "a.csv + data"
    with pytest.raises(InputError, match="no 'user' column"):
        load_dataset([rows, ours], group_column="user")


def test_rows_without_ids_are_never_taken_for_another_sources(save):
    first, second = (save(name, "scenario,label\nRain,1") for name in ("a.csv", "b.csv"))
    assert [row.id for row in load_rows([first, second, str(first)], DataOptions())[0]] == ["1", "2"]


def test_a_row_that_two_sources_hold_counts_once_with_its_most_trusted_label(logged):
    rated = [row | {"label": "ACT", "label_source": "feedback"} for row in logged(3)]
    labelled = logged(3, label=lambda n: "no", label_source=["model", "person", "model"].__getitem__)
    rows, facts = load_rows([rated[:2], labelled], DataOptions(), "all")
    assert [(row.label_source, row.act) for row in rows] == [("feedback", True), ("person", False), ("model", False)]
    assert "2 rows have the id and text" in facts.notices[0]


def test_a_fingerprint_ignores_case_and_spacing_alone():
    assert fingerprint(" Rain  is\ndue") == fingerprint("rain is due") != fingerprint("rain is due!")


def test_reading_a_file_does_not_import_datasets(logged, save):
    code = "import sys; from ise_dspy.data.profile import profile"
    code += "; print(profile(sys.argv[1]).rows, 'datasets' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, save("a.csv", logged(20))], capture_output=True, text=True)
    assert done.stdout == "20 False\n"


def test_a_hub_data_set_loads_quietly(logged, web, tmp_path):
    commit, rows = "a" * 40, logged(30)
    files = {
        name: "".join(json.dumps(row) + "\n" for row in part).encode()
        for name, part in {"train.jsonl": rows[:20], "test.jsonl": rows[20:]}.items()
    }
    tree = [{"type": "file", "path": name, "size": len(body), "oid": name} for name, body in files.items()]

    def answer(path):
        path = path.partition("?")[0]
        if "/resolve/" in path:
            return files.get(path.rpartition("/")[2])
        if path.endswith(f"/tree/{commit}") or "/paths-info/" in path:
            return json.dumps(tree).encode()
        return None if "/tree/" in path else json.dumps({"id": "someone/log", "sha": commit}).encode()

    web.answer = answer
    web.headers = lambda path: {"X-Repo-Commit": commit, "ETag": fingerprint(path), "X-Error-Code": "EntryNotFound"}
    # These keep the library from asking other hosts: its viewer, its download counter and its telemetry.
    code = "import datasets; datasets.config.USE_PARQUET_EXPORT = False"
    local = {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_ENDPOINT": web.url}
    code += "; from ise_dspy.data.load import load_dataset; print(load_dataset('hf:someone/log').num_rows)"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= local | {"HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("{'train': 17, 'validation': 3, 'test': 10}\n", "")
    assert not list(tmp_path.rglob("*.arrow"))
