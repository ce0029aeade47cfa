"""The bundled data sets have the shape that their cards state."""

import json
import re
from collections import Counter, defaultdict

import datasets
import pytest

from ise_dspy.data.load import load_rows
from ise_dspy.data.options import DataOptions
from ise_dspy.files import bundled
from ise_dspy.optimise.demos import worked_pool
from ise_dspy.programs.variants import WordingOptions, untuned

each_set = pytest.mark.parametrize("name", ["pidb-synth", "pidb-synth-zh"])


def rows(name):
    return [
        json.loads(line) | {"split": split}
        for split in ("train", "validation", "test")
        for line in (bundled("datasets") / name / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
    ]


def test_the_counts_are_pidbs_and_length_and_area_do_not_give_the_label():
    found = rows("pidb-synth")
    assert Counter((row["category"], row["label"]) for row in found) == {
        ("clear_act", "ACT"): 94,
        ("clear_abstain", "ABSTAIN"): 67,
        ("ambiguous", "ACT"): 41,
        ("ambiguous", "ABSTAIN"): 17,
    }
    assert len({row["id"] for row in found}) == len({row["scenario"] for row in found}) == 219
    assert Counter(row["label"] for row in found if len(row["scenario"].split()) >= 400) == {"ACT": 15, "ABSTAIN": 10}
    assert len({(row["area"], row["label"]) for row in found}) == 2 * len({row["area"] for row in found}) >= 20
    assert all(row["reason"] for row in found)


def test_each_ambiguous_abstain_has_an_act_twin_in_its_split():
    groups = defaultdict(list)
    for row in rows("pidb-synth"):
        groups[row["group"]].append(row)
    twins = [group for group in groups.values() if len(group) > 1]
    assert len(twins) == 17
    for one, other in twins:
        assert {one["label"], other["label"]} == {"ACT", "ABSTAIN"}
        assert one["split"] == other["split"] and one["category"] == other["category"] == "ambiguous"


@each_set
def test_sixteen_worked_training_rows_fill_every_stage(name):
    worked = Counter((row["split"], row["label"]) for row in rows(name) if row["worked"])
    assert worked == {("train", "ACT"): 8, ("train", "ABSTAIN"): 8}
    train, _ = load_rows(name, DataOptions(), "train")
    pool = worked_pool(untuned("ise-full-scalar", WordingOptions()), train, per_label=8)
    assert len(pool.of("decide", "ACT")) == len(pool.of("decide", "ABSTAIN")) == 8


def test_the_translation_keeps_ids_labels_and_splits():
    english, chinese = rows("pidb-synth"), rows("pidb-synth-zh")
    kept = ("id", "label", "category", "group", "split")
    assert [[row[key] for key in kept] for row in chinese] == [[row[key] for key in kept] for row in english]
    assert all(len(re.findall("[\u4e00-\u9fff]", row["scenario"])) > len(row["scenario"]) / 2 for row in chinese)


@each_set
def test_the_datasets_library_loads_it(name, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    data = datasets.load_dataset(str(bundled("datasets") / name), cache_dir=str(tmp_path))
    assert data.num_rows == {"train": 111, "validation": 44, "test": 64}
    assert data["test"].features["label"].names == ["ABSTAIN", "ACT"]
    assert "model-labelled" in (bundled("datasets") / name / "README.md").read_text(encoding="utf-8")
