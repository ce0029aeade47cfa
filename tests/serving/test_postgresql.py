"""Workers and replicas on a real PostgreSQL server, which the test starts for itself."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sql

import ise_dspy as ise
from tests.serving.postgresql import INITDB, running_postgresql
from tests.serving.running import NOTABLE, Running, until


@pytest.fixture
def postgresql():
    if INITDB is None and os.environ.get("ISE_TEST_POSTGRESQL") != "required":
        pytest.skip("This test needs PostgreSQL: apt-get install postgresql")
    with running_postgresql() as server:
        yield server


def test_workers_share_an_upgraded_log_through_a_kill_and_a_restart(postgresql, screen_only, clock):
    url, restart = postgresql
    dump = (Path(__file__).parents[1] / "fixtures/log-v1.sql").read_text(encoding="utf-8")
    dump = (
        dump.replace("DOUBLE", "DOUBLE PRECISION")
        .replace("BOOLEAN", "INTEGER")
        .replace("user VARCHAR", '"user" VARCHAR')
    )
    with (engine := sql.create_engine(url)).begin() as connection:
        connection.exec_driver_sql(dump.replace("(user,", '("user",'))
        connection.exec_driver_sql("ALTER TABLE ise_decisions ALTER stranger TYPE BOOLEAN USING stranger = 1")
    engine.dispose()
    assert ise.monitor(url).recall == pytest.approx(1 / 5)

    def send(n):
        return server.decide(f"{NOTABLE}\0 x{n // 2}", user=f"user {n // 10}", event_id=n // 2)

    flags = "--log", url, "--cooldown", "10m", "--workers", 2, "--encoder", "none"
    with Running(screen_only, *flags) as server, ThreadPoolExecutor(20) as pool:
        assert server.port and "hunter2" not in server.awaited("Its log.*")[0]
        verdicts = list(pool.map(send, range(100)))
        assert verdicts[::2] == verdicts[1::2]
        assert [one["decision"] for one in verdicts[::2]].count("ACT") == 10
        assert 'ise_held_total{hold="cooldown"} 80.0' in server.request("/metrics")[1]

        psutil.Process(server.process.pid).children()[0].kill()
        server.awaited("Starting another")
        restart()
        assert list(pool.map(send, range(20))) == verdicts[:20]
        acted = next(verdict for verdict in verdicts if verdict["decision"] == "ACT")
        assert server.request("/feedback", {"id": acted["id"], "label": "ACT"})[0] == 200
        workers = psutil.Process(server.process.pid).children()
    until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))

    clock.now += 700
    with ise.Service(screen_only, log=url, cooldown="10m") as later:
        assert len(later.pending("user 3")) == 4 and later.health().status == "ok"
    summary = ise.monitor(url)
    assert (summary.decisions, summary.held, summary.told_later, summary.feedback) == (56, {"cooldown": 40}, 4, 4)
    assert ise.evaluate(screen_only, url).tp >= 1
    assert ise.prune(url, user="user 3") == 5
