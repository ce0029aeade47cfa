"""Who labelled a row decides whether it judges or teaches, and how much it weighs."""

import pytest

from ise_dspy import InputError, load_dataset
from ise_dspy.data.folds import folds
from ise_dspy.data.load import load_rows, load_splits
from ise_dspy.data.objects import recorded_facts
from ise_dspy.data.options import DataOptions
from tests.data.reading import rows_of

AGREEMENT = "agreement with model labels"


@pytest.fixture
def mixed(logged):
    """Rows 0 to 39 are a random sample, 40 to 59 are doubtful, and a model labelled the rest."""

    def make(count=300, source="person", **extra):
        return logged(
            count,
            label_source=lambda n: source if n < 40 else "person" if n < 60 else "model",
            label_chance=lambda n: (0.1 if n % 2 else 0.4) if n < 40 else None,
            **extra,
        )

    return make


def numbers(rows):
    return {int(row.id[1:]) for row in rows}


def development(data):
    return rows_of(data["train"]) + rows_of(data["validation"])


def says(data, words):
    return any(words in notice for notice in recorded_facts(data).notices)


@pytest.mark.parametrize("source", ["person", "feedback"])
def test_the_random_sample_is_the_test_and_the_rest_only_teach(mixed, save, source):
    path = save("a.csv", mixed(source=source))
    data = load_dataset(path)
    test = rows_of(data["test"])
    assert numbers(test) == set(range(40))
    assert [row.weight for row in test[:2]] == pytest.approx([0.4, 1.6])
    assert {(row.label_source, row.weight) for row in development(data)} == {("person", 3), ("model", 1)}
    assert not says(data, AGREEMENT)
    assert load_rows(path, DataOptions())[0] == test
    again = load_dataset(data)
    assert all(rows_of(again[split]) == rows_of(data[split]) for split in data)


def test_whenever_a_models_labels_judge_a_notice_says_so(mixed, logged):
    assert says(load_dataset(logged(60, **{"Label Source": lambda n: "Model"})), AGREEMENT)
    unanswered = logged(60, label_source=lambda n: "model", label_chance=lambda n: 0.1)
    assert says(load_dataset(unanswered), AGREEMENT)
    assert folds(load_splits(mixed()), 3, 0)[0].facts.model_scored
    for split in ("all", "train"):
        assert AGREEMENT in load_rows(mixed(), DataOptions(), split)[1].notices[-1]
    assert recorded_facts(load_dataset(logged(60, label_source=lambda n: "person"))).notices == ()


def test_with_no_model_labels_the_sample_teaches_too_and_doubtful_rows_never_judge(mixed):
    data = load_dataset(mixed(60))
    assert len(data["test"]) < 20 and numbers(rows_of(data["test"])) < set(range(40))
    assert set(range(40, 60)) < numbers(development(data)) and sum(data.num_rows.values()) == 60


def test_a_log_of_feedback_is_split_as_usual_and_weighted_back_to_its_true_share(logged):
    rated = logged(200, every=2, label_source=lambda n: "feedback", label_chance=lambda n: 0.05 if n % 2 else 0.95)
    data = load_dataset(rated)
    assert data["test"]["id"] == load_dataset(logged(200, every=2))["test"]["id"]
    rows = development(data) + rows_of(data["test"])
    assert sum(row.weight for row in rows if row.act) / sum(row.weight for row in rows) == pytest.approx(0.05)


def test_a_given_test_split_is_kept_unless_a_model_labelled_it(mixed):
    by_people = load_dataset(mixed(split=lambda n: "test" if 35 <= n < 60 else "train"))
    assert {(row.id, row.weight) for row in rows_of(by_people["test"])} == {(f"r{n}", 1) for n in range(35, 60)}
    by_model = load_dataset(mixed(split=lambda n: "test" if n > 250 else "train"))
    assert numbers(rows_of(by_model["test"])) == set(range(40))


def test_a_persons_label_is_one_rows_and_a_test_rows_copy_does_not_teach(mixed):
    copies = [
        {"id": f"r{1000 + n}", "scenario": f"EVENT {n} was noticed.", "label": "ACT", "label_source": "model"}
        for n in (1, 41)
    ]
    data = load_dataset(mixed() + copies)
    taught = {row.id: (row.label, row.label_source) for row in development(data)}
    assert taught["r1041"] == ("ACT", "model") and taught["r41"] == ("ABSTAIN", "person")
    assert "r1001" not in taught


def test_a_test_rows_group_stays_out_of_training_or_a_notice_says_that_it_could_not(mixed):
    data = load_dataset(mixed(group=lambda n: n % 100))
    assert not {row.group for row in development(data)} & set(data["test"]["group"])
    assert says(data, "80 rows share a group")
    assert says(load_dataset(mixed(group=lambda n: n % 20)), "flatters")


def test_a_partly_labelled_file_loads_with_a_flag_that_its_refusal_names(logged, save):
    rows = [{"scenario": row["scenario"], "label": row["label"] if n % 2 else None} for n, row in enumerate(logged(80))]
    with pytest.raises(InputError, match=r"row 2: .*`ise label`.*--skip-unlabelled"):
        load_dataset(save("a.csv", rows))
    data = load_dataset(save("a.csv", rows), skip_unlabelled=True)
    assert {name for split in data.values() for name in split["id"]} == {str(n) for n in range(2, 81, 2)}
    assert says(data, "40 rows without a label were left out. The rest may not be typical")
    with pytest.raises(InputError, match=r"no 'label' column.*`ise label`"):
        load_dataset([{"scenario": "Rain"}])
    with pytest.raises(InputError, match=r"No row .* has a label.*`ise label`"):
        load_dataset(rows[::2], skip_unlabelled=True)


@pytest.mark.parametrize("cell", [{"label_source": "robot"}, {"label_chance": 0}, {"label_chance": 1.5}])
def test_a_bad_source_or_chance_is_refused(cell):
    with pytest.raises(InputError, match=f"row 1: .*{next(iter(cell))}"):
        load_dataset([{"scenario": "Rain", "label": 1, **cell}])


def test_folds_do_not_claim_to_test_on_the_random_sample(mixed):
    data = load_splits(mixed())
    first = folds(data, 3, 0)[0]
    assert data.facts.sampled_test and not first.facts.sampled_test
    assert "not the random sample alone" in first.facts.notices[0]


def feedback(count):
    """From a service that did not explore, so on ACTs alone."""
    cells = {"label_source": "feedback", "decision": "ACT", "decided_by": "model"}
    return [{"id": f"f{n}", "scenario": f"Nudge {n}", "label": n % 10 > 0, **cells} for n in range(count)]


@pytest.mark.parametrize("kind", ["plain", "given splits", "a model's and a sample", "a sample"])
def test_feedback_teaches_and_neither_moves_the_test_nor_outweighs_the_labels(logged, mixed, kind):
    labels = {
        "plain": logged(100),
        "given splits": logged(100, split=lambda n: "train" if n % 4 else "test"),
        "a model's and a sample": mixed(),
        "a sample": mixed(40),
    }[kind]
    alone = load_splits(labels)
    copy = feedback(1)[0] | {"id": "copy", "scenario": f"[10:02] {alone.test[0].scenario}"}
    both = load_splits([labels, [*feedback(900), copy]])
    assert both.test == alone.test and both.facts.sampled_test == alone.facts.sampled_test
    assert not both.facts.only_acts and not both.facts.shared_test_ids
    rated = [row.weight for row in both.development if row.label_source == "feedback"]
    assert len(rated) == 900 and sum(rated) == pytest.approx(sum(row.weight for row in alone.development))


def test_explored_feedback_judges_beside_a_models_labels_but_not_beside_peoples(logged):
    explored = [row | {"label_chance": 0.5, "decided_by": "explore"} for row in feedback(60)]
    assert load_splits([logged(100, label_source=lambda n: "model"), explored]).facts.rated_test
    assert load_splits([logged(100), explored]).test == load_splits(logged(100)).test


def test_a_row_keeps_the_models_label_beside_a_persons_answer_or_correction(mixed):
    splits = load_splits(mixed(**{"Label Model": lambda n: "ACT"}))
    assert splits.facts.sampled_test and {row.model_label for row in splits.test + splits.development} == {"ACT"}
    assert {row.label_source for row in splits.development if not row.act} == {"person"}


def test_a_sample_that_touches_every_text_still_leaves_rows_to_learn_from(mixed):
    splits = load_splits(mixed(scenario=lambda n: f"Event {n % 30}"))
    assert (len(splits.development), len(splits.facts.shared_test_ids)) == (260, 40)
