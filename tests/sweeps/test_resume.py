"""A sweep can be stopped, failed, repeated and added to, and never pays twice."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy.data.options import DataOptions
from ise_dspy.optimise.options import Options
from ise_dspy.programs.program import ProgramOptions
from ise_dspy.sweeps import keys
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.result import result_of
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


def test_only_a_cell_whose_wording_has_changed_runs_again(serve, recipe, tmp_path):
    path, out = recipe(serve(), cache=False), tmp_path / "out"
    ise.sweep(path, out)
    assert ise.sweep(path, out, threads=2, dry_run=True).expected_calls == 0

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/cot.yaml").write_text("outputs: {reasoning: Why.}")
    assert ise.sweep(path, out, signatures=tmp_path / "mine").usage.calls == 40


def test_every_option_is_in_a_cells_key_or_reaches_it_through_the_models_wording_rows_or_optimiser():
    indirect = {*ProgramOptions.model_fields, *DataOptions.model_fields, "effort", "optimiser_settings"}
    assert {name for name in Options.model_fields if not name.startswith("teacher")} <= keys.OPTIONS | indirect


@pytest.mark.parametrize("name", ["sweep-v1", "sweep-v1-scores"])
def test_a_stored_folder_opens_whole_reports_and_can_be_added_to(name, serve, recipe, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / name, tmp_path / "out")
    with (folder / "results.csv").open(encoding="utf-8-sig") as table:
        written = {row["name"]: float(row["f1"]) for row in csv.DictReader(table)}
    result = result_of(Folder(folder))
    assert {cell.name: cell.test.f1 for cell in result.cells} == pytest.approx(written)
    assert result.recommended in ise.report(folder, tmp_path / "page.html").read_text("utf-8")

    assert ise.sweep(recipe(serve(), variants="direct"), folder).cells[0].status == "done"
    assert all(ise.load(folder / cell.folder / "program.json").results for cell in result.cells)


def test_cells_with_no_scores_are_ranked_as_they_recorded_or_else_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/sweep-v1", tmp_path / "out")
    result = result_of(Folder(folder))
    summary = json.loads((path := folder / result.ranked[0].folder / "cell.json").read_bytes())
    recorded = summary.pop("development_f1")
    assert [one.development_f1 for one in (result.ranked[0], *result.baselines)] == [*recorded.values()]

    path.write_text(json.dumps(summary))
    with pytest.raises(ise.InputError, match="holds no scores"):
        result_of(Folder(folder))
