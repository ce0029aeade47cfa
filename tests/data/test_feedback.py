"""A decision log as data."""

import random

import pytest

from ise_dspy.data.load import load_rows, load_splits
from ise_dspy.data.log import Database
from ise_dspy.data.log_tables import DECISIONS
from ise_dspy.data.options import DataOptions


@pytest.fixture
def halfway(tmp_path):
    """The program acts on half of the events that need it, and explores only in the middle third of the log."""
    lots, rows = random.Random(0), []
    for n in range(3000):
        acts, chance = n % 4 == 0, 0.5 if 1000 <= n < 2000 else 0.0
        explored = not acts and lots.random() < chance
        shown = acts or explored
        rows.append(
            {"id": f"{n:032}", "time": n, "user": "u", "program": "p", "calls": 0, "latency": 0, "probability": 0.5}
            | {"scenario": f'"Event {n} {"told" if acts else "kept"}"', "chance": 1 if acts else chance}
            | {"decision": "ACT" if shown else "ABSTAIN", "decided_by": "explore" if explored else "screen"}
            | {"label": None if not shown else "ABSTAIN" if n % 2 else "ACT"}
        )
    database = Database(path := tmp_path / "decisions.db", create=True)
    with database.engine.begin() as connection:
        connection.execute(DECISIONS.insert(), rows)
    database.close()
    return path


def test_only_a_period_in_which_a_miss_could_be_seen_speaks_about_misses(halfway):
    rows, facts = load_rows(halfway, DataOptions())
    needed = [row for row in rows if row.act]
    recall = sum(row.weight for row in needed if "told" in row.scenario) / sum(row.weight for row in needed)
    assert recall == pytest.approx(0.5, abs=0.05) and "500 ACTs were rated while no miss" in facts.notices[0]


def test_beside_labels_all_of_a_log_teaches_whatever_the_labels_columns_are_called(halfway, logged):
    labels = [{"event": row["scenario"], "decision": row["label"], "day": n} for n, row in enumerate(logged(40))]
    options = DataOptions(scenario_column="event", label_column="decision", time_column="day")
    splits = load_splits([labels, halfway], options)
    assert splits.test == load_splits(labels, options).test
    assert all(row.act == (int(row.id) % 2 == 0) for row in splits.development if row.label_source)
    assert sum("told" in row.scenario for row in splits.development) == 750
