"""Splits, folds and `--limit`."""

from collections import Counter
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.data.copies import copy_key
from ise_dspy.data.folds import folds
from ise_dspy.data.load import load_dataset, load_rows, load_splits
from ise_dspy.data.objects import recorded_facts
from ise_dspy.data.options import DataOptions
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import InputError
from tests.data.reading import rows_of


def ids(data):
    return {name: set(split["id"]) for name, split in data.items()}


def act_share(rows):
    return sum(row.weight for row in rows if row.act) / sum(row.weight for row in rows)


@pytest.mark.parametrize("limit", [None, 6, 30])
@pytest.mark.parametrize("count", [60, 400])
def test_every_split_of_95_to_5_data_holds_both_labels(logged, count, limit):
    data = load_dataset(logged(count, every=20), limit=limit)
    assert [set(split["label"]) for split in data.values()] == [{0, 1}] * 3
    assert sum(data.num_rows.values()) == (limit or count)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 40), st.booleans()), max_size=40), st.integers(0, 9))
def test_a_split_loses_no_row_and_parts_no_group_or_duplicate(drawn, seed):
    lone = [(100 + n, 100 + n, n < 3) for n in range(6)]
    rows = [
        {"id": n, "scenario": f"Event {text}" if n % 2 else f"EVENT  {text}", "group": f"g{group}", "label": act}
        for n, (text, group, act) in enumerate(drawn + lone)
    ]
    data = load_dataset(rows, split_seed=seed)
    home = {int(name): split for split, names in ids(data).items() for name in names}
    assert sorted(home) == list(range(len(rows))) and sum(data.num_rows.values()) == len(rows)
    for key in (lambda row: row["group"], lambda row: fingerprint(row["scenario"])):
        assert len({(key(row), home[row["id"]]) for row in rows}) == len({key(row) for row in rows})
    assert [set(split["label"]) for split in data.values()] == [{0, 1}] * 3


def test_a_split_has_about_its_share_of_each_label(logged):
    splits = load_splits(logged(4000, every=10)).by_name()
    for name, size in {"train": 2400, "validation": 600, "test": 1000}.items():
        assert len(splits[name]) == pytest.approx(size, abs=80)
        assert act_share(splits[name]) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("extra", [{}, {"group": lambda n: f"user {n % 70}"}, {"id": lambda n: None}])
def test_a_row_keeps_its_side_as_the_data_grows(logged, extra):
    def sides(rows):
        return {(row.scenario, name) for name, split in load_splits(rows).by_name().items() for row in split}

    rows = logged(1010, **extra)
    copies = [row | {"id": None, "scenario": f"{row['scenario']} 10:15"} for row in rows[:50]]
    assert sides(rows[:200]) < sides(rows[:1000]) < sides(rows[::-1]) < sides(copies + rows)


@pytest.mark.parametrize(
    "form",
    [
        "[2025-03-0{n}T10:0{n}:00Z] {text}",
        "Tue, Mar {n}, 2025 {n}:30 PM PDT: {text}",
        "{n}/03/2025 {n}pm {text}!",
        "3月{n}日 周二 {n}点15分 {text}",
        "{text} (ref 7{n}, #9000{n})",
        "174100000{n} {text} 5f3a9c{n}e-0000-4000-8000-00000000000{n} 9be4{n}a77c1",
    ],
)
def test_near_copies_share_a_split(form):
    rows = [
        {"scenario": form.format(n=n, text=f"Battery at {level}%"), "label": level % 2, "category": level}
        for level in range(30)
        for n in range(1, 5)
    ]
    splits = load_splits(rows)
    assert len({(row.category, row.group, name) for name, split in splits.by_name().items() for row in split}) == 30
    assert len({row.group for row in splits.development + splits.test}) == 30 and not splits.facts.shared_test_ids


def test_texts_that_differ_in_a_reading_are_not_copies():
    readings = [
        "5%",
        "80%",
        "-5",
        "5.5",
        "55",
        "$1250000",
        "$1350000",
        "120/80",
        "180/110",
        "3 days",
        "低",
        "高",
        "低?5",
    ]
    assert len({copy_key(f"10:00 Level: {reading}") for reading in readings}) == len(readings)


def test_a_few_templates_are_split_all_the_same_and_the_overlap_is_known():
    splits = load_splits([{"scenario": f"10:{n:02} {'Rain' if n % 2 else 'Sun'}", "label": n % 2} for n in range(60)])
    assert splits.facts.shared_test_ids == tuple(row.id for row in splits.test)


def test_users_who_share_texts_are_split_by_user_and_the_overlap_is_known():
    rows = [{"scenario": f"Event {n % 41}", "label": n % 41 % 2, "user": f"u{n % 30}"} for n in range(600)]
    splits = load_splits(rows, DataOptions(group_column="user"))
    users = [{rows[int(row.id) - 1]["user"] for row in part} for part in (splits.development, splits.test)]
    assert not users[0] & users[1] and len(splits.facts.shared_test_ids) == len(splits.test)


def test_given_splits_that_share_groups_are_kept_and_the_rows_are_named(logged):
    rows = logged(60, split=lambda n: "test" if n >= 40 else "train", group=lambda n: "both" if n in (0, 41) else n)
    rows[45]["scenario"] = f"09:00 {rows[5]['scenario']}"
    splits = load_splits(rows)
    assert len(splits.test) == 20 and splits.facts.shared_test_ids == ("r41", "r45")
    assert "2 test rows share a group" in splits.facts.notices[0]


@pytest.mark.parametrize("limit", [None, 30])
def test_only_the_seed_moves_a_split(logged, save, limit):
    rows = logged(80)
    shouted = [{"ID": r["id"], "Scenario": r["scenario"].upper(), "LABEL": r["label"].lower()} for r in reversed(rows)]
    expected = ids(load_dataset(save("a.jsonl", rows), limit=limit))
    assert ids(load_dataset(save("b.xlsx", shouted), limit=limit)) == expected
    assert ids(load_dataset(rows, limit=limit, split_seed=1)) != expected


@pytest.mark.parametrize("limit", [None, 40])
def test_test_labels_have_no_say_in_the_other_splits(logged, limit):
    rows = logged(120, split=lambda n: "test" if n % 4 == 1 else "train")
    relabelled = [row | {"label": "ACT"} if row["split"] == "test" else row for row in rows]
    first, second = load_dataset(rows, limit=limit), load_dataset(relabelled, limit=limit)
    assert [rows_of(first[name]) == rows_of(second[name]) for name in first] == [True, True, False]
    assert ids(first)["test"] <= {row["id"] for row in rows if row["split"] == "test"}


def test_a_carved_test_split_shares_no_text_with_a_given_validation_split(logged):
    rows = logged(60)
    data = load_dataset({"train": rows, "validation": rows[:30]})
    assert not set(data["test"]["scenario"]) & set(data["validation"]["scenario"])


def test_data_that_cannot_be_split_is_refused_by_name(logged):
    with pytest.raises(InputError, match=r"only one class: all 20 rows .* are ACT"):
        load_dataset(logged(20, every=1))
    with pytest.raises(InputError, match="too small to split: each of 3 splits needs an ACT row, and there are 2"):
        load_dataset(logged(20, every=10))
    with pytest.raises(InputError, match="Use at least 6"):
        load_dataset(logged(20), limit=5)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%b %d, %Y", "%Y年%m月%d日", "%Y%m%d"]
)
def test_the_newest_rows_are_the_test(logged, form):
    rows = logged(40, when=lambda n: (date(2024, 12, 10) + timedelta(n)).strftime(form))
    data = load_dataset(rows[::-1], time_column="When")
    assert ids(data)["test"] == {f"r{n}" for n in range(30, 40)}
    assert ids(data)["validation"] == {f"r{n}" for n in range(24, 30)}


def test_a_duplicate_follows_its_newest_copy_and_says_so(logged):
    rows = logged(40, when=int)
    rows[0]["scenario"] = rows[39]["scenario"]
    data = load_dataset(rows, time_column="when")
    assert {"r0", "r39"} <= ids(data)["test"]
    assert "older than some training rows" in recorded_facts(data).notices[0]


def test_a_limit_keeps_plenty_of_the_rare_label_and_its_true_share(logged):
    rows = logged(5000, every=20)
    whole, data = load_dataset(rows), load_dataset(rows, limit=200)
    assert data.num_rows == {"train": 120, "validation": 30, "test": 50}
    for name, split in data.items():
        sample = rows_of(split)
        assert sum(row.act for row in sample) == 0.4 * len(sample)
        assert act_share(sample) == pytest.approx(act_share(rows_of(whole[name])))
        assert sum(row.weight for row in sample) == pytest.approx(len(sample))
        assert ids(data)[name] <= ids(whole)[name]
    assert "sampled 200 of 5,000 rows" in recorded_facts(data).notices[0]


def test_a_limit_respects_the_rows_own_weights(logged):
    rows = logged(300, weight=lambda n: 1 + n % 6)
    whole, sample = (load_rows(rows, DataOptions(limit=limit), "all")[0] for limit in (None, 20))
    assert (len(sample), act_share(sample)) == (20, pytest.approx(act_share(whole)))


def test_a_limit_keeps_worked_rows_of_both_labels():
    worked = Counter(row.label for row in rows_of(load_dataset(limit=40)["train"]) if row.worked)
    assert min(worked["ACT"], worked["ABSTAIN"]) >= 4


def test_each_row_is_tested_in_one_fold(logged):
    data = load_splits(logged(200, every=5, group=lambda n: n // 2), DataOptions(limit=100))
    made = folds(data, 4, seed=0)
    assert sorted(row.id for fold in made for row in fold.test) == sorted(
        row.id for row in data.development + data.test
    )
    for fold in made:
        groups = [{row.group for row in split} for split in fold.by_name().values()]
        assert sum(map(len, groups)) == len(set().union(*groups))
        assert fold.spare and not groups[-1] & {row.group for row in fold.spare}
        assert (len(fold.development + fold.test), fold.facts) == (100, data.facts)
        assert sum(row.act for row in fold.test) == pytest.approx(10, abs=1)
    with pytest.raises(InputError, match="too few for 60 folds"):
        folds(data, 60, seed=0)


def test_a_split_that_misses_its_sizes_or_balance_says_so(logged):
    one_large_group = logged(400, group=lambda n: "large" if n < 310 else n)
    (notice,) = recorded_facts(load_dataset(one_large_group)).notices
    assert ", not 60/15/25" in notice and "--split-seed" in notice
    drifting = logged(400, when=lambda n: n, label=lambda n: n % (2 if n < 300 else 10) == 0)
    (notice,) = recorded_facts(load_dataset(drifting, time_column="when")).notices
    assert "ACT is 50.0% of train, 50.0% of validation, 10.0% of test" in notice and "sizes" not in notice
    assert recorded_facts(load_dataset(logged(400, group=lambda n: n // 5))).notices == ()
