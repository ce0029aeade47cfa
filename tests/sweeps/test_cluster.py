"""A real Dask scheduler and two worker processes on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from distributed import Client

import ise_dspy as ise
from ise_dspy.sweeps import workers

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
VARIANTS = ["direct", "cot", "ise-minimal"]


@dataclass
class Cluster:
    """Each worker has a folder, a cache and a key of its own. `processes` has them by that key."""

    folder: Path
    address: str = ""
    processes: dict = field(default_factory=dict)

    def start(self, name, *arguments):
        home = self.folder / name
        home.mkdir()
        environment = os.environ | {"ISE_HOME": str(home), "SIMULATED_KEY": name}
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        self.processes[name] = subprocess.Popen(command, cwd=home, env=environment)

    def with_two_workers(self):
        while sum(process.poll() is None for process in self.processes.values()) < 3:
            self.start(f"worker-{len(self.processes)}", "worker", self.address, "--no-nanny", "--nthreads", "1")
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        return self


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    card = cluster.folder / "scheduler.json"
    try:
        cluster.start("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(card))
        while not (card.exists() and card.read_text().endswith("}")):
            assert cluster.processes["scheduler"].poll() is None
            time.sleep(0.05)
        cluster.address = json.loads(card.read_text())["address"]
        yield cluster
    finally:
        for process in cluster.processes.values():
            process.kill()
            process.wait()


@pytest.fixture
def cluster(running):
    return running.with_two_workers()


def sender(server, index):
    return server.headers[index]["Authorization"].removeprefix("Bearer ")


def kill_the_sender_of(number, server, cluster):
    def fault(index, _):
        if index == number:
            cluster.processes[sender(server, index)].kill()
            cluster.processes[sender(server, index)].wait()

    server.fault = fault


def test_a_cap_holds_on_a_cluster(cluster, serve, recipe, tmp_path):
    server = serve()
    path = recipe(server, variants=VARIANTS, api_key_env="SIMULATED_KEY", max_calls=100)
    result = ise.sweep(path, tmp_path / "out", scheduler=cluster.address)
    assert result.usage.calls == server.count == 100
    assert [cell.status for cell in result.cells] == ["done", "done", "failed"]


def test_killing_a_worker_changes_no_result(cluster, serve, recipe, stored, tmp_path, monkeypatch):
    server = serve()
    (tmp_path / "wording").mkdir()
    (tmp_path / "wording" / "direct.yaml").write_text("instructions: Decide at once.")
    path = recipe(server, variants=VARIANTS, api_key_env="SIMULATED_KEY", signatures="wording")

    def leave_the_workers_no_files(index, _):
        if index == 0:
            (tmp_path / "wording").rename(tmp_path / "hidden")
            (tmp_path / "rows.jsonl").rename(tmp_path / "hidden.jsonl")
            kill_the_sender_of(50, server, cluster)

    server.fault = leave_the_workers_no_files
    result = ise.sweep(path, tmp_path / "cluster", scheduler=cluster.address)
    assert [cell.status for cell in result.cells] == ["done"] * 3
    assert cluster.processes[sender(server, 50)].poll() is not None
    assert len({sender(server, index) for index in range(server.count)}) == 2

    (tmp_path / "hidden").rename(tmp_path / "wording")
    (tmp_path / "hidden.jsonl").rename(tmp_path / "rows.jsonl")
    monkeypatch.setenv("SIMULATED_KEY", "local")
    ise.sweep(path, tmp_path / "local")
    assert stored(tmp_path / "cluster") == stored(tmp_path / "local")


def test_a_lost_cell_forfeits_its_allowance_and_runs_again_on_the_rest(cluster, serve, recipe, tmp_path):
    server = serve()
    kill_the_sender_of(30, server, cluster)
    path = recipe(server, variants="direct", api_key_env="SIMULATED_KEY", max_calls=100)
    result = ise.sweep(path, tmp_path / "out", scheduler=cluster.address)
    assert (result.cells[0].status, result.usage.calls) == ("failed", 100 - 2 * 40)
    assert server.count <= 100


def test_a_frozen_worker_is_dropped_and_a_sweep_with_none_left_ends(cluster, serve, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "FROZEN_SECONDS", 9)
    frozen = []

    def freeze(index, _):
        if index in (0, 41):  # The first request of each sweep.
            frozen.append(cluster.processes[sender(server, index)])
            frozen[-1].send_signal(signal.SIGSTOP)

    server = serve(fault=freeze)
    path = recipe(server, variants="direct", api_key_env="SIMULATED_KEY", cache=False)
    try:
        assert ise.sweep(path, tmp_path / "one", scheduler=cluster.address).cells[0].status == "done"
        with pytest.raises(ise.OutageError, match="no worker left"):
            ise.sweep(path, tmp_path / "none", scheduler=cluster.address)
    finally:
        for process in frozen:
            process.kill()
            process.wait()


PROFILED = """
import gc, sys, threading
from ise_dspy.sweeps.workers import make_profiler_safe

def sample():
    gc.set_threshold(1)
    for _ in range(20):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        gc.disable()
        cycle = [threading.local()]  # Freeing one takes the lock that a sample holds.
        cycle.append(cycle)
        del cycle
        gc.enable()
        sys._current_frames()

make_profiler_safe()
sample()
"""


def test_a_profilers_sample_does_not_deadlock_a_worker():
    subprocess.run([sys.executable, "-c", PROFILED], timeout=60, check=True)


def test_a_model_that_may_hold_a_key_is_not_sent(running, serve, recipe, tmp_path):
    model = ise.connect("openai/simulated", api_base=serve().url)
    with pytest.raises(ise.InputError, match="never sent to a worker"):
        ise.sweep(recipe(serve()), tmp_path / "out", scheduler=running.address, model=model)
