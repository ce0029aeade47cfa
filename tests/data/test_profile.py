"""What `ise data` knows."""

from ise_dspy.data.load import load_dataset
from ise_dspy.data.profile import profile


def test_the_counts_of_the_bundled_data():
    found = profile(load_dataset()).model_dump()
    assert (found["rows"], found["act"], found["abstain"], sum(found["splits"].values())) == (219, 135, 84, 219)
    assert found["categories"] == {"clear_act": 94, "clear_abstain": 67, "ambiguous": 58}
    assert found["by_category"]["ambiguous"] == {"act": 41, "abstain": 17}
    assert "too small to tell close programs apart" in found["warnings"][0]
    assert "not PIDB" in found["notices"][0]


def test_duplicates_conflicts_and_shared_text_are_found(logged):
    rows = logged(40)
    found = profile({"train": [*rows[:30], rows[0] | {"id": "x", "label": "no"}], "test": rows[29:]})
    assert (found.duplicates, found.conflicting_labels, found.shared_between_splits) == (2, 1, 1)
    assert any("both labels" in warning and "'r0', 'x'" in warning for warning in found.warnings)


def test_a_tiny_file_is_described_not_refused(save):
    found = profile(save("a.csv", "scenario,label\nRain,ACT\nSnow is due,ACT"))
    assert (found.splits, found.characters.max, found.words.min) == ({"all": 2}, 11, 1)
    assert "only one class" in found.warnings[0]


def test_a_chinese_character_counts_as_a_word():
    assert profile([{"scenario": "明天下雨，带 umbrella。", "label": 1}]).words.max == 6


def test_ample_clean_data_draws_no_warning(logged):
    assert profile(logged(2000)).warnings == []
