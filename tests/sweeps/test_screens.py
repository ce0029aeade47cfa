"""Cells with a screen and without, and the rows on which they are ranked."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.plan import plan_of
from ise_dspy.sweeps.recipe import read_recipe
from tests.simulated.world import scenarios


def planned(path, **overrides):
    return plan_of(read_recipe(path, overrides))


def test_both_flags_compare_and_a_cell_without_a_screen_keeps_its_key(serve, recipe, ise_cli, tmp_path):
    path, out = recipe(serve(), variants="direct"), tmp_path / "out"
    (plain,) = ise.sweep(path, out).cells
    result = json.loads(ise_cli("sweep", path, "--no-screen", "--screen", "--out", out, "--json").stdout)
    assert [(cell["name"], cell["screen"]) for cell in result["cells"]] == [
        ("direct", False),
        ("direct + screen", True),
    ]
    assert (result["cells"][0]["folder"], result["usage"]["calls"]) == (plain.folder, 0)
    assert result["cells"][1]["test"]["screened"] is not None


@pytest.mark.parametrize(("most", "gated"), [(0.5, None), (1.5, 1.5)])
def test_a_budget_of_calls_goes_to_the_cells_that_can_use_it(serve, recipe, most, gated):
    path = recipe(serve(), variants=["direct", "ise-gated"], screen=[False, True])
    cells = planned(path, max_mean_calls=most, gate_tolerance=0.1).cells
    assert {cell.name: (cell.options.max_mean_calls, cell.options.gate_tolerance) for cell in cells} == {
        "direct": (None, 0.01),
        "direct + screen": (most, 0.1),
        "ise-gated": (gated, 0.1),
        "ise-gated + screen": (most, 0.1),
    }


def test_an_encoder_goes_to_the_cells_with_a_screen(serve, recipe):
    cells = planned(recipe(serve(), variants="direct", screen=[False, True]), encoder="none").cells
    assert [cell.options.encoder for cell in cells] == [None, "none"]


def test_a_screen_alone_is_one_cell_that_needs_no_model(recipe, serve, tmp_path):
    server = serve()
    path = recipe(server, screen=True, max_mean_calls=0, optimisers=["none", "gepa"], folds=2, max_cost=0)
    assert ise.sweep(path, dry_run=True).max_calls == 0
    for _ in range(2):
        result = ise.sweep(path, tmp_path / "out")
        assert [(cell.name, cell.status, cell.untuned_f1) for cell in result.cells] == [("screen alone", "done", None)]
    assert (result.strongest_baseline, server.count) == ("always-act", 0)


def test_under_a_limit_a_cell_is_still_the_compile(serve, recipe, tmp_path):
    server, options = serve(), {"limit": 24, "screen": True}
    (cell,) = ise.sweep(recipe(server, variants="direct", **options), tmp_path / "out").cells
    program = ise.compile("direct", tmp_path / "rows.jsonl", optimiser="none", **options, **server.options)
    program.save(tmp_path / "alone.json")
    stored = (tmp_path / "out" / cell.folder / "program.json").read_bytes()
    assert stored == (tmp_path / "alone.json").read_bytes()
    assert len(json.loads(stored)["fitted_on"]) > 24


def test_a_folds_screen_never_learns_from_its_test_groups(serve, recipe, sim_file):
    sim_file([row | {"user": number // 3} for number, row in enumerate(scenarios("exception", 150))])
    plan = planned(recipe(serve(), variants="direct", screen=True, limit=40, folds=3, group_column="user"))
    everywhere = {row.group for division in plan.divisions for row in division.spare}
    for division in plan.divisions:
        spare = {row.group for row in plan.cells[0].job(division).data.spare}
        tested = {row.group for row in division.test}
        assert spare and tested & everywhere and not tested & spare


def test_cells_are_ranked_by_the_goals_merit_on_rows_that_no_search_saw(serve, recipe, sim_file, tmp_path):
    sim_file(80)
    keys = {"variants": "direct", "optimisers": ["none", "labeled"], "require_demos": True, "false_alarm_cost": 3}
    result = ise.sweep(recipe(serve(), **keys), tmp_path / "out")
    stored = [Folder(tmp_path / "out").results(cell)[0] for cell in result.cells]
    tables = [one.development() for one in stored]
    own = [method.usable(labels, unseen=True).weight > 0 for labels, method in tables]
    assert own[0].sum() > own[1].sum()
    for cell, one, (labels, method) in zip(result.cells, stored, tables, strict=True):
        said, weight = method.tiers["final"].out_of_fold >= one.threshold, labels.only(own[0] & own[1]).weight
        hits, alarms, needs = (weight @ np.array(rows) for rows in (said & labels.act, said & ~labels.act, labels.act))
        assert cell.development_f1 == pytest.approx(f1_score(labels.act, said, sample_weight=weight))
        assert cell.development_merit == pytest.approx((hits - 3 * alarms) / needs)
    assert result.ranked[0].development_merit == max(cell.development_merit for cell in result.cells)
