"""Each reader of a stored file gets it in the present format."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas
import pytest

from ise_dspy.data.load import load_splits
from ise_dspy.data.log import Database
from ise_dspy.data.log_tables import DECISIONS
from ise_dspy.errors import InputError
from ise_dspy.serving.past_events import ReplayOptions, read_events

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_saved_data_set_of_format_1_keeps_its_notices_and_fields():
    splits = load_splits(FIXTURES / "dataset-v1")
    assert splits.facts.record_fields == ("app", "event") and "sampled 12 of 30" in splits.facts.notices[0]
    assert len(splits.development + splits.test) == 12


def test_a_replay_takes_an_answer_of_format_1_as_one_rows_label():
    frame = pandas.read_csv(FIXTURES / "labels-1-copies.csv").assign(time=lambda frame: frame.index)
    events, _ = read_events(frame, ReplayOptions(), ())
    assert [one.label for one in events if one.event.scenario.endswith("case 2")] == ["ACT", "ABSTAIN", "ABSTAIN"]
    with pytest.raises(InputError, match="upgrade ise-dspy"):
        read_events(frame.assign(label_format=3), ReplayOptions(), ())


@pytest.mark.parametrize("read_only", [True, False])
def test_every_row_of_a_log_of_format_1_has_the_share_that_was_being_explored(tmp_path, read_only):
    with closing(sqlite3.connect(path := tmp_path / "log.db")) as connection:
        connection.executescript((FIXTURES / "log-v1.sql").read_text(encoding="utf-8"))
        connection.executescript("UPDATE ise_decisions SET chance = 0 WHERE scenario IS NULL")  # Exploring stops here.
    with closing(Database(path, read_only=read_only)) as database, database.transaction() as connection:
        rows = connection.execute(DECISIONS.select().order_by(DECISIONS.c.id)).all()
    assert [row.explore for row in rows] == [0.25] * 4 + [0] * 3
