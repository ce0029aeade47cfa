"""Two replicas on a real PostgreSQL server, which the test starts for itself."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ise_dspy as ise
from tests.serving.running import URGENT, Running

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@pytest.fixture
def postgresql():
    """Its URL, and a way to restart it."""
    if INITDB is None and os.environ.get("ISE_TEST_POSTGRESQL") != "required":
        pytest.skip("test_two_replicas_share_one_cooldown needs PostgreSQL: apt-get install postgresql")
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(tool, *arguments):
            command = [Path(INITDB).resolve().with_name(tool), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        if owner:
            shutil.chown(folder, owner)
        run("initdb", "--username=ise", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        try:
            yield f"postgresql://ise:hunter2@127.0.0.1:{port}/postgres", lambda: run("pg_ctl", "-l", "log", "restart")
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def test_two_replicas_share_one_cooldown(postgresql, screen_only):
    url, restart = postgresql
    flags = screen_only, "--log", url, "--cooldown", "10m"
    with Running(*flags) as one, Running(*flags) as other, ThreadPoolExecutor(20) as pool:
        assert one.port != other.port and "hunter2" not in one.awaited("Its log.*")[0]
        sent = pool.map(lambda n: (one, other)[n % 2].decide(f"{URGENT}\0", user=f"user {n // 10}"), range(200))
        verdicts = list(sent)
        assert Counter(n // 10 for n, verdict in enumerate(verdicts) if verdict["decision"] == "ACT") == Counter(
            range(20)
        )

        restart()
        assert one.decide(URGENT, user="user 3")["decided_by"] == "limit"
        acted = next(verdict for verdict in verdicts if verdict["decision"] == "ACT")
        assert other.request("/feedback", {"id": acted["id"], "label": "ACT"})[0] == 200

    summary = ise.monitor(url)
    assert (summary.decided_by, summary.feedback) == ({"limit": 181, "screen": 20}, 1)
    assert ise.evaluate(screen_only, url).tp == 1
    assert ise.prune(url, user="user 3") == 11
