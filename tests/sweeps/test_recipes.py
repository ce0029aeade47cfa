"""Reading a recipe, and which changes to it make a cell stale."""

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.sweeps.plan import plan_of
from ise_dspy.sweeps.recipe import read_recipe
from tests.simulated.world import scenarios


def keys_of(path, **overrides):
    return [cell.key for cell in plan_of(read_recipe(path, overrides)).cells]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"varients": ["direct"]}, "Did you mean 'variants'"),
        ({"optimizers": ["none"]}, "Did you mean 'optimisers'"),
        ({"max_fp": 0.1}, "Did you mean 'max_fpr'"),
        ({"variants": ["direct", "ise-ful"]}, "Did you mean 'ise-full'"),
        ({"optimisers": ["none", "gepaa"]}, "Did you mean 'gepa'"),
        ({"models": [{"name": "openai/a", "apibase": "x"}]}, "Did you mean 'api_base'"),
        ({"comparisons": [{"better": "direct", "than": "cott"}]}, "Did you mean 'cot'"),
        ({"comparisons": [{"better": "direct", "then": "cot"}]}, "Did you mean 'than'"),
        ({"optimisers": ["none", "bootstrap"], "optimiser_settings": {"nope": 1}}, "nope"),
        ({"variant": "direct"}, "given twice"),
        ({"variants": []}, "variants"),
        ({"variants": [{"name": "direct"}]}, "plain names"),
        ({"seeds": ["one"]}, "seeds"),
        ({"seeds": list(range(3000))}, "the limit is 5,000"),
        ({"folds": 1}, "at least 2"),
        ({"data": "absent.csv"}, "absent.csv"),
        ({"data": [["rows.jsonl"]]}, "must be a text"),
        ({"max_cost": 1}, "needs the price"),
        ({"max_mean_calls": 2}, "has no gate"),
    ],
)
def test_a_mistake_is_refused_before_any_call(serve, recipe, ise_cli, tmp_path, keys, message):
    server = serve()
    result = ise_cli("sweep", recipe(server, **keys), "--out", tmp_path / "out")
    assert (result.exit_code, server.count) == (2, 0)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_our_recipes_go_by_name_and_cover_every_variant_and_optimiser():
    paper = read_recipe("paper", {})
    assert sorted(paper.variants) == sorted(VARIANTS)
    assert len({claim.title for claim in paper.comparisons}) == 5
    assert read_recipe("optimisers", {}).optimisers == list(OPTIMISERS)
    assert len(keys_of("quickstart", model="openai/a")) == 4
    with pytest.raises(ise.InputError, match="Did you mean 'paper'"):
        read_recipe("papers", {})


def test_a_recipe_may_be_typed_loosely(serve, recipe, tmp_path):
    server = serve()
    loose = tmp_path / "loose.yaml"
    text = (
        f"Data: rows.jsonl\nmodel: openai/simulated\napi-base: {server.url}\nvariants: Direct, cot\noptimiser: None\n"
    )
    loose.write_text(f"\ufeff{text}seeds:\n", encoding="utf-8", newline="\r\n")
    assert keys_of(loose) == keys_of(recipe(server))


def test_paths_start_from_the_recipe_and_flags_from_where_you_are(serve, recipe, tmp_path, monkeypatch):
    (tmp_path / "house rules.md").write_text("Never at night.")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    path = recipe(serve(), policy="house rules.md", instructions="Decide well.")
    state = plan_of(read_recipe(path, {})).cells[0].state
    assert (state.policy, state.stages["decide"].signature.instructions) == ("Never at night.", "Decide well.")
    with pytest.raises(ise.InputError, match="Cannot find the data"):
        keys_of(path, data="rows.jsonl")


def test_a_model_chosen_by_name_keeps_its_server_and_flags_beat_its_entry(serve, recipe):
    server = serve()
    (entry,) = read_recipe(recipe(server), {"model": ["openai/simulated"], "temperature": 0.5}).models
    assert (entry.api_base, entry.temperature) == (server.url, 0.5)


def test_an_option_goes_to_the_cells_that_can_use_it(serve, recipe):
    lists = {"variants": ["direct", "ise-gated"], "optimisers": ["none", "bootstrap"]}
    plan = plan_of(read_recipe(recipe(serve(), **lists, max_mean_calls=2, require_demos=True), {}))
    assert {cell.name: (cell.options.max_mean_calls, cell.options.require_demos) for cell in plan.cells} == {
        "direct + none": (None, False),
        "direct + bootstrap": (None, True),
        "ise-gated + none": (2, False),
        "ise-gated + bootstrap": (2, True),
    }


def test_a_teacher_goes_to_the_cells_that_call_one(serve, recipe):
    path = recipe(serve(), variants=["direct"], optimisers=["none", "gepa"], teacher="openai/large")
    assert [cell.options.teacher for cell in plan_of(read_recipe(path, {})).cells] == [None, "openai/large"]


def test_data_wording_and_settings_make_a_cell_stale_and_limits_do_not(serve, recipe, sim_file, tmp_path):
    path = recipe(serve(), variants=["direct"])
    (key,) = keys_of(path)
    assert keys_of(path, max_calls=5, threads=2, rpm=9, retry_for=1, cache=False, api_key_env="OTHER") == [key]

    changes = {"policy": "Be quiet.", "language": "zh", "temperature": 1, "max_tokens": 99, "max_fpr": 0.2, "seed": 1}
    changes |= {"limit": 30, "split_seed": 1, "folds": 2, "price": "1,2", "api_base": serve().url}
    keys = [key, *(keys_of(path, **{name: value})[0] for name, value in changes.items())]
    for text in ("Decide.", "Decide now."):
        (tmp_path / text).mkdir()
        (tmp_path / text / "direct.yaml").write_text(f"instructions: {text}")
        keys += keys_of(path, signatures=tmp_path / text)
    rows = scenarios("exception", 40)
    rows[0]["scenario"] += " One more word."
    sim_file(rows)
    keys += keys_of(path)
    assert len(set(keys)) == len(keys)


def test_a_key_given_twice_is_refused(ise_cli, tmp_path):
    (tmp_path / "twice.yaml").write_text("variants: [direct]\nvariants: [cot]\n")
    result = ise_cli("sweep", tmp_path / "twice.yaml", "--dry-run")
    assert result.exit_code == 2
    assert "line 2: 'variants' is given twice" in result.stderr
