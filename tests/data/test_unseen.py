"""Rows that a program was fitted on never count as its test rows."""

import pytest

from ise_dspy.data.load import load_rows, load_splits
from ise_dspy.data.options import DataOptions
from ise_dspy.data.unseen import fitted_keys
from ise_dspy.errors import InputError


def test_a_program_that_was_split_another_way_is_tested_on_the_rows_that_it_has_not_seen(logged):
    rows = logged(400, group=lambda n: f"g{n // 2}")
    earlier = load_splits(rows, DataOptions(split_seed=7))
    fitted = [*fitted_keys(earlier.development)]
    splits = load_splits(rows, None, fitted)
    tested = {row.id for row in splits.test}
    assert tested <= {row.id for row in earlier.test} and len(tested) > 0.8 * len(earlier.test)
    assert len(splits.development) + len(tested) == 400 and not splits.facts.shared_test_ids
    assert f"{splits.facts.fitted_test_rows} rows are not scored" in splits.facts.notices[0]
    again = load_rows(rows, DataOptions(), "test", [*fitted, *fitted_keys(splits.development)])[0]
    assert {row.id for row in again} == tested


def test_the_same_split_of_grown_data_is_left_alone(logged):
    fitted = [*fitted_keys(load_splits(logged(300)).development)]
    assert load_splits(logged(400), None, fitted) == load_splits(logged(400))


def test_a_given_test_split_only_loses_its_fitted_rows_and_their_near_copies(logged):
    rows = logged(60, split=lambda n: "test" if n >= 40 else "train")
    seen = [rows[40], rows[41] | {"scenario": f"09:15 {rows[41]['scenario']}"}]
    fitted = [*fitted_keys(load_rows(seen, DataOptions())[0])]
    splits = load_splits(rows, None, fitted)
    assert [row.id for row in splits.test] == [f"r{n}" for n in range(42, 60)] and len(splits.development) == 40
    assert load_rows(rows, DataOptions(), None, fitted)[0] == splits.test
    assert len(load_rows(rows, DataOptions(), "all", fitted)[0]) == 60


def test_data_with_no_unseen_row_is_refused(logged):
    fitted = [*fitted_keys(load_rows(logged(60), DataOptions())[0])]
    for load in (
        lambda: load_splits(logged(60), None, fitted),
        lambda: load_rows(logged(60), DataOptions(), None, fitted),
    ):
        with pytest.raises(InputError, match=r"was fitted on every .* --split all"):
            load()
