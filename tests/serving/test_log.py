"""The log as a stored format, as data, and as what `monitor` and `prune` read."""

import json
import random
import re
import shlex
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy.data.facts import ONLY_ACTS, UNEXPLORED
from ise_dspy.data.load import load_rows
from ise_dspy.data.log import Database
from ise_dspy.data.log_tables import DECISIONS
from ise_dspy.data.options import DataOptions
from tests.serving.feedback_loop import recompiled
from tests.serving.running import EMERGENCY, NOTABLE, ROUTINE, routine_rows
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted

MANUAL = Path(__file__).parents[2] / "docs/serving.md"
FIXTURE = Path(__file__).parents[1] / "fixtures/log-v1.sql"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def shape_of(path):
    with closing(sqlite3.connect(path)) as connection:
        columns = {row[1:4] for row in connection.execute("PRAGMA table_info(ise_decisions)")}
        return columns, set(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'index'"))


def on_disk(folder):
    """Read by another process, since closing a database's file here would drop this one's locks on it."""
    return subprocess.check_output(["cat", *(path for path in folder.rglob("*") if path.is_file())])


def rate_what_is_shown(served, rows):
    for row in rows:
        if (verdict := served.decide(row["scenario"])).decision == "ACT":
            served.feedback(verdict.id, "ACT" if row["label"] else "ABSTAIN")


def test_a_log_of_version_1_is_read_written_and_pruned(service, screen_only, log, ise_cli):
    run_sql(log, FIXTURE.read_text(encoding="utf-8"))
    before, summary = log.read_bytes(), json.loads(ise_cli("monitor", log, "--json").stdout)
    assert (summary["decisions"], summary["feedback"], summary["faults"]) == (6, 3, {"outage": 2})
    assert summary["decided_by"] == {"screen": 2, "model": 1, "explore": 1, "limit": 1, "fallback": 1}
    assert [(day["day"], day["decisions"]) for day in summary["days"]] == [("2025-01-01", 3), ("2025-01-02", 3)]
    assert (summary["precision"], summary["recall"]) == (0.5, pytest.approx(1 / 5))
    assert "2025-01-02" in ise_cli("monitor", log).stdout
    rows, _ = load_rows(log, DataOptions(), "all")
    assert [row.weight / rows[0].weight for row in rows] == pytest.approx([1, 1, 4])

    assert ise.replay(screen_only, log).events == 6 and log.read_bytes() == before

    assert service(screen_only, cooldown="36500d").decide(NOTABLE, user="bao").held == "cooldown"
    service(screen_only, log=log.with_name("new.db")).close()
    assert shape_of(log) == shape_of(log.with_name("new.db"))
    assert json.loads(ise_cli("prune", log, "--older-than", "30d", "--json").stdout) == {"deleted": 7}
    assert ise.monitor(log).decisions == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (FIXTURE.read_text(encoding="utf-8") + "UPDATE ise_format SET version = 3;", "Upgrade ise-dspy"),
        ("CREATE TABLE invoices (total);", "not a decision log"),
        (None, "not a database"),
    ],
    ids=["newer", "foreign", "text"],
)
def test_what_is_no_log_of_ours_is_refused_and_left_alone(service, screen_only, log, ise_cli, script, message):
    run_sql(log, script) if script else log.write_text("notes\n" * 200)
    before, run = log.read_bytes(), ise_cli("monitor", log)
    assert run.exit_code == 2 and message in run.stderr
    with pytest.raises(ise.InputError, match=message):
        service(screen_only)
    assert log.read_bytes() == before


def test_reading_a_missing_log_makes_no_file(log, ise_cli):
    assert ise_cli("monitor", log).exit_code == 2 and not log.exists()


def test_a_pruned_users_words_leave_the_log_and_the_cache(service, serve, log, logged, tmp_path):
    def quoting(request):
        return scripted(decision="ACT", reasoning=read_prompt(request).inputs["scenario"])(request)

    served = service("cot", **serve(quoting).options)
    for user in ("ada", "bao"):
        served.decide(f"{user}'s diary", user=user, event_id=1)
    assert {path.stat().st_mode & 0o777 for path in log.parent.glob("decisions.db*")} == {0o600}
    with pytest.raises(ise.InputError, match="what to delete"):
        ise.prune(log)
    assert (ise.prune(log, user="ada", older_than="1d"), ise.prune(log, user="ada")) == (0, 1)
    assert {row.user for row in logged()} == {"bao"}
    assert {user for user in (b"ada", b"bao") if user + b"'s diary" in on_disk(tmp_path)} == {b"bao"}


@pytest.mark.parametrize("vacuumed_bytes", [10**9, 0], ids=["small", "large"])
def test_no_stale_copy_of_a_pruned_row_stays_in_the_file(log, tmp_path, monkeypatch, vacuumed_bytes):
    monkeypatch.setattr("ise_dspy.serving.prune.MAX_VACUUMED_BYTES", vacuumed_bytes)
    monkeypatch.setattr("ise_dspy.serving.prune.PAUSE", 0)
    draws, alike = random.Random(0), {"program": "p", "time": 0, "chance": 0, "calls": 0, "latency": 0}
    rows = [
        {
            "id": f"{n:032}",
            "user": (user := draws.randrange(8)),
            "scenario": f"{user}'s diary".ljust(draws.randrange(300)),
        }
        for n in range(5000)
    ]
    with closing(Database(log, create=True)) as database, database.transaction() as connection:
        connection.execute(DECISIONS.insert(), [row | alike for row in rows])
        connection.execute(DECISIONS.update().values(label="ABSTAIN", label_time=0.5))  # Rows that grow are moved.
    for user in range(7):
        ise.prune(log, user=user)
        assert f"{user}'s diary".encode() not in on_disk(tmp_path)
    assert ise.prune(log, user=7) == sum(row["user"] == 7 for row in rows)


def test_pruning_under_a_backup_is_an_error_and_stalls_nothing(service, screen_only, log, tmp_path, monkeypatch):
    monkeypatch.setattr("ise_dspy.serving.prune.CHECKPOINT_TRIES", 3)
    monkeypatch.setattr("ise_dspy.data.log.TIMEOUT", 1)  # A stalled decision would fail.
    served = service(screen_only)
    served.decide(f"{NOTABLE}, says ada's diary", user="ada")
    with closing(sqlite3.connect(log)) as backup, ThreadPoolExecutor(1) as pool:
        backup.executescript("BEGIN; SELECT * FROM ise_decisions;")
        pruning = pool.submit(ise.prune, log, user="ada")
        while not pruning.done():
            assert served.decide(ROUTINE, user="bao").logged
        with pytest.raises(ise.IseError, match="still on the disk"):
            pruning.result()
    assert ise.prune(log, user="ada") == 0 and b"diary" not in on_disk(tmp_path)


def test_the_manuals_way_to_copy_a_live_log_works(service, screen_only, log, tmp_path):
    served = service(screen_only)
    for _ in range(7):
        served.decide(ROUTINE)
    command = re.search(r"(?m)^python (-c .*VACUUM INTO.*)", MANUAL.read_text(encoding="utf-8"))[1]
    subprocess.run([sys.executable, *shlex.split(command)], cwd=tmp_path, check=True)
    assert ise.monitor(tmp_path / "copy.db").decisions == 7


def test_without_text_nothing_quotes_an_event_and_the_holds_still_work(service, serve, log, tmp_path, clock):
    quoting = scripted(decision="ACT", reasoning="About the Flight")
    served = service("cot", log_text=False, cooldown=10, **serve(quoting).options)
    verdicts = [served.decide(text, user="ada", event_id=n) for n, text in enumerate([NOTABLE, NOTABLE, "Flight two"])]
    assert [one.held for one in verdicts] == [None, "repeat", "cooldown"]
    assert served.decide(NOTABLE, user="ada", event_id=0).id == verdicts[0].id
    clock.now += 10
    assert [(one.event_id, one.scenario) for one in served.pending("ada")] == [("2", None)]
    for _ in range(3):
        served.feedback(served.decide(NOTABLE, user="ada").id, "ABSTAIN")
    assert served.decide(NOTABLE, user="ada").held == "taste"
    assert b"Flight" not in on_disk(tmp_path)
    with pytest.raises(ise.InputError, match="no scenario's text"):
        ise.load_dataset(log)


def test_monitor_counts_holds_shows_one_user_and_knows_no_price(service, model, log, ise_cli):
    served = service("direct", cooldown="10m", **model.options)
    for text in (NOTABLE, NOTABLE, "Reminder: rent", EMERGENCY):
        served.decide(text, user="ada")
    for user in ("bao", "bao"):
        served.decide(ROUTINE, user=user)
    whole, bao = ise.monitor(log), json.loads(ise_cli("monitor", log, "--user", "bao", "--json").stdout)
    assert (whole.decisions, whole.held, whole.urgent_passed) == (6, {"repeat": 1, "cooldown": 1}, 1)
    assert (bao["decisions"], bao["held"], bao["cost"], whole.cost) == (2, {}, None, None)
    shown = ise_cli("monitor", log).stdout
    assert "1 repeat, 1 cooldown" in shown and "$" not in shown


def test_recall_is_only_of_the_time_in_which_a_miss_could_be_seen(service, screen_only, log):
    for served, texts in ((service(screen_only), [NOTABLE] * 8), (service(screen_only, explore=1), [NOTABLE, ROUTINE])):
        rate_what_is_shown(served, [{"scenario": text, "label": True} for text in texts])
    summary = ise.monitor(log)
    assert summary.recall == 0.5 and "time in which the service explored" in summary.notices[-1]


def test_feedback_is_checked_and_the_last_one_stands(service, screen_only, logged):
    served = service(screen_only)
    verdict = served.decide(NOTABLE)
    served.feedback(verdict.id, "ACT")
    served.feedback(verdict.id, "abstain")
    for id, label, message in ((verdict.id, "good", "ACT or ABSTAIN"), ("nosuch", "ACT", "no decision 'nosuch'")):
        with pytest.raises(ise.InputError, match=message):
            served.feedback(id, label)
    assert [row.label for row in logged()] == ["ABSTAIN"]


def test_a_record_and_a_chat_come_back_as_the_program_read_them(service, log):
    rows = [{**row, "scenario": {"Event": row["scenario"], "Place": "home"}} for row in routine_rows(60)]
    served = service(ise.compile("direct", rows, screen=True, max_mean_calls=0))
    served.feedback(served.decide({"place": "Oslo", "unread": "secret", "event": NOTABLE}).id, "ACT")
    served.feedback(served.decide([{"role": "user", "content": "下雨了"}]).id, "ACT")
    served.feedback((odd := served.decide({"event": "Odd"})).id, "ACT")
    run_sql(log, f"UPDATE ise_decisions SET scenario = '#N/A' WHERE id = '{odd.id}'")
    with pytest.raises(ise.InputError, match="plain text"):
        served.decide(NOTABLE)
    rows, about = load_rows(log, DataOptions(), "all")
    assert "1 scenarios cannot be read" in about.notices[0]
    assert [row.scenario for row in rows] == [f"Event: {NOTABLE}\nPlace: Oslo", '[{"role":"user","content":"下雨了"}]']
    assert about.record_fields == ("Event", "Place")


def test_feedback_on_acts_alone_is_warned_of_and_cannot_pass_for_recall(service, screen_only, log, ise_cli):
    served = service(screen_only)
    rate_what_is_shown(served, [{**row, "label": n % 4} for n, row in enumerate(routine_rows(120))])

    run = ise_cli("evaluate", screen_only, "--data", log, "--split", "all", "--min-recall", 0.5, "--json")
    result = json.loads(run.stdout)
    assert (run.exit_code, result["recall"], result["precision"]) == (4, None, 0.75)
    assert ONLY_ACTS in result["warnings"] and ONLY_ACTS in ise.monitor(log).warnings
    assert ONLY_ACTS in ise.compile("direct", log, screen=True, max_mean_calls=0).results["notices"]
    with pytest.raises(ise.InputError, match="only ACTs"):
        ise.compile("direct", log, screen=True, max_mean_calls=0, min_recall=0.5)

    served.feedback(served.decide(ROUTINE).id, "ACT")  # A user complains of a miss.
    assert UNEXPLORED in ise.evaluate(screen_only, log).notices


def test_label_reads_every_decision_and_keeps_the_chances(service, screen_only, log, tmp_path, monkeypatch):
    monkeypatch.setattr("ise_dspy.serving.async_service.draw", random.Random(0).random)
    rate_what_is_shown(service(screen_only, explore=0.25), routine_rows(120))
    ise.label(log, out=tmp_path / "labels.jsonl", program=screen_only)
    rows = [json.loads(line) for line in (tmp_path / "labels.jsonl").read_text().splitlines()]
    assert len(rows) == 120
    assert {(row["decided_by"], row["label_source"], row["label_chance"]) for row in rows} == {
        ("screen", "feedback", 1),
        ("explore", "feedback", 0.25),
        ("screen", "model", None),
    }


def test_exploration_keeps_recall_through_a_recompile(tmp_path):
    def events(count, seed):
        """Four kinds of event, each with its own chance of needing an ACT."""
        lots, kinds = random.Random(seed), {NOTABLE: 0.97, "Parcel is late": 0.65, ROUTINE: 0.03, "Backup done": 0.03}
        drawn = enumerate(lots.choices(list(kinds), k=count))
        labels = {True: "ACT", False: "ABSTAIN"}
        return [{"scenario": f"{text} x{seed}{n}", "label": labels[lots.random() < kinds[text]]} for n, text in drawn]

    program = ise.compile("direct", events(400, 1), screen=True, max_mean_calls=0)
    again = recompiled(program, events(700, 2), tmp_path / "log.db", explore=0.25, screen=True, max_mean_calls=0)
    before, after = (ise.evaluate(one, events(500, 3)) for one in (program, again))
    assert after.recall > before.recall - 0.05 and after.fpr < before.fpr + 0.05
    assert again.results["test"]["always-act"]["precision"] == pytest.approx(0.42, abs=0.12)  # Of the shown, 3 in 4.


def test_drift_is_told_from_ordinary_traffic(service, screen_only, tmp_path, ise_cli):
    def drift(name, texts):
        served = service(screen_only, log=tmp_path / name)
        for text in texts:
            served.decide(text)
        found = ise.monitor(tmp_path / name).drift
        return found.scores.drifted, found.strangers.drifted

    usual = [row["scenario"] + "0" for row in routine_rows(150)]
    assert drift("usual.db", usual) == (False, False)
    assert drift("urgent.db", usual[:60] + [NOTABLE] * 90) == (True, False)
    assert drift("strange.db", usual[:100] + [EMERGENCY] * 50)[1]
    assert "ise label" in ise_cli("monitor", tmp_path / "strange.db").stdout
