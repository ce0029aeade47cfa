"""A sweep can be stopped, failed, repeated and added to, and never pays twice."""

import hashlib
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN, untuned
from ise_dspy.sweeps import plan
from ise_dspy.sweeps.recipe import read_recipe
from tests.simulated.server import Fault


def test_a_sweep_killed_half_way_ends_as_an_undisturbed_one(serve, recipe, stored, tmp_path, monkeypatch):
    victims = []
    server = serve(fault=lambda index, _: victims.pop().kill() if index == 60 else None)
    path, out = recipe(server, variants=["direct", "cot", "ise-minimal"]), tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-m", "ise_dspy", "sweep", path, "--out", out]) as process:
        victims.append(process)
    assert process.returncode == -signal.SIGKILL
    assert [cell["status"] for cell in json.loads((out / "sweep.json").read_text())["cells"]] == [
        "done",
        "pending",
        "pending",
    ]
    assert "Cells that failed or have not finished: 2" in ise.report(out, tmp_path / "half.html").read_text("utf-8")

    resumed = ise.sweep(path, out)
    assert resumed.usage.calls < 80  # Replies that had come before the kill were not bought again.
    monkeypatch.setenv("ISE_HOME", str(tmp_path / "empty-cache"))
    sent = server.count
    assert ise.sweep(path, out).usage.cached_calls == 0
    assert server.count == sent

    undisturbed = ise.sweep(path, tmp_path / "undisturbed")
    assert undisturbed.usage.calls == 120
    assert stored(out) == stored(tmp_path / "undisturbed")
    timing = {"usage": True, "cells": {"__all__": {"latency"}}}
    assert resumed.model_dump(exclude=timing) == undisturbed.model_dump(exclude=timing)


def test_a_failed_cell_stops_no_other_and_only_it_and_new_cells_run_again(serve, recipe, ise_cli, tmp_path):
    server = serve(fault=lambda _, body: Fault(503) if '"reasoning"' in json.dumps(body) else None)
    command = ["sweep", recipe(server, variants=["cot", "direct"]), "--out", tmp_path / "out", "--no-cache", "--json"]
    first = ise_cli(*command, "--retry-for", 0)
    failed, done = json.loads(first.stdout)["cells"]
    assert (first.exit_code, failed["status"], failed["test"], done["status"]) == (1, "failed", None, "done")
    assert "unavailable" in failed["error"]

    server.fault = None
    second = ise_cli(*command)
    assert (second.exit_code, json.loads(second.stdout)["usage"]["calls"]) == (0, 40)
    third = json.loads(ise_cli(*command, "--variant", "direct,cot,ise-minimal").stdout)
    assert ([cell["status"] for cell in third["cells"]], third["usage"]["calls"]) == (["done"] * 3, 40)


def test_two_sweeps_on_one_folder_take_turns(serve, recipe, tmp_path):
    server = serve()
    path = recipe(server, cache=False)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: ise.sweep(path, tmp_path / "out"), range(2)))
    assert sorted(result.usage.calls for result in results) == [0, 80]
    assert results[0].cells == results[1].cells


def test_a_damaged_cell_is_named_and_made_again_once_deleted(serve, recipe, tmp_path):
    path = recipe(serve(), variants=["direct"])
    (cell,) = ise.sweep(path, tmp_path / "out").cells
    predictions = tmp_path / "out" / cell.folder / "predictions.jsonl"
    predictions.write_text('{"id": ')
    with pytest.raises(ise.InputError, match=r"predictions\.jsonl is damaged"):
        ise.sweep(path, tmp_path / "out")
    predictions.unlink()
    assert ise.sweep(path, tmp_path / "out").cells == [cell]


def test_someone_elses_results_are_not_overwritten(serve, recipe, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ise.InputError, match="Choose another --out"):
        ise.sweep(recipe(serve()), tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("wording", "digests"),
    [
        ({}, ["dd58f65a85e0", "1bfb59146479"]),
        ({"language": "zh"}, ["cd07ac9bf1f7", "0cb2f4bfc4aa"]),
        ({"signatures": "mine", "policy": "No jokes."}, ["ac95db9b3fe7", "4f09fedf19cb"]),
        ({"instructions": "Decide."}, ["0e078281c3c5", "c12aed6804f5"]),
    ],
)
def test_every_variant_knows_the_key_that_each_release_gave_it(wording, digests, tmp_path, monkeypatch):
    """The digests come from each release's code. After rewording a signature, add its old words to released.yaml."""
    monkeypatch.chdir(tmp_path)
    Path("few.csv").write_text("scenario,label\n" + "".join(f"Event {n}.,{n % 2}\n" for n in range(40)))
    Path("mine").mkdir()
    Path("mine/cot.yaml").write_text("outputs: {reasoning: Why.}")
    model = {"name": "openai/simulated", "api_base": "http://127.0.0.1:8000/v1"}  # Planning makes no call.
    recipe = {"data": "few.csv", "models": [model], "variants": list(BUILT_IN), "optimisers": ["none"]}
    cells = plan.plan_of(read_recipe(recipe, wording)).cells
    by_release = zip(*(cell.released_keys for cell in cells), strict=True)
    assert [hashlib.sha256(" ".join(keys).encode()).hexdigest()[:12] for keys in by_release] == digests


def test_cells_finished_in_the_released_wording_are_kept_until_the_user_rewords(serve, recipe, ise_cli, tmp_path):
    path, out = recipe(serve(), cache=False), tmp_path / "out"
    with patch.object(plan, "untuned", lambda variant, wording, **_: untuned(variant, wording, released=1)):
        before = ise.sweep(path, out).cells
    assert ise.sweep(path, out, dry_run=True).expected_calls == 0

    run = ise_cli("sweep", path, "--out", out, "--variant", "direct,cot,ise-minimal", "--json")
    after = json.loads(run.stdout)
    assert after["usage"]["calls"] == 40
    assert {cell.folder for cell in before} < {cell["folder"] for cell in after["cells"]}
    assert "Cells kept in an earlier wording: 2." in run.stderr

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/cot.yaml").write_text("outputs: {reasoning: Why.}")
    assert ise.sweep(path, out, signatures=tmp_path / "mine").usage.calls == 40
