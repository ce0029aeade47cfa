"""No repeated flag drops a value in silence."""

import json

import pytest
import typer

from ise_dspy.cli import app
from ise_dspy.data.load import load_splits
from ise_dspy.sweeps.recipe import read_recipe
from tests.simulated.world import scenarios

VERBS = typer.main.get_command(app).commands


@pytest.mark.parametrize("verb", VERBS)
def test_a_flag_of_one_value_refuses_a_second(ise_cli, verb):
    single = [
        one for one in VERBS[verb].params if one.param_type_name == "option" and not (one.multiple or one.is_flag)
    ]
    for flag in [one.opts[0] for one in single[:1]]:
        run = ise_cli(verb, flag, "1", f"{flag}=2")
        assert run.exit_code == 2 and f"{flag} takes one value" in run.stderr


def test_data_is_joined_on_the_command_line_and_in_a_recipe(ise_cli, serve, sim_file):
    rows = scenarios("exception", 24)
    first, second = sim_file(rows[:14], "a.jsonl"), sim_file(rows[14:], "b.jsonl")
    assert json.loads(ise_cli("data", first, second, "--json").stdout)["rows"] == 24
    run = ise_cli("evaluate", "direct", "--data", first, "--data", second, "--split", "all", *serve().flags, "--json")
    assert json.loads(run.stdout)["rows"] == 24
    (recipe := first.with_name("recipe.yaml")).write_text("data: [a.jsonl, b.jsonl]")
    splits = load_splits(read_recipe(recipe, {}).data)
    assert len(splits.development + splits.test) == 24
