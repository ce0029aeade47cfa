"""What a sweep's cells hold, and what they may spend."""

import json

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import ise_dspy as ise
from ise_dspy.deliberators.records import fingerprint
from tests.simulated.judge import Judge
from tests.simulated.server import Fault, Reply
from tests.simulated.world import scenarios


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_a_cell_is_the_compile_of_its_variant(serve, recipe, ise_cli, tmp_path):
    server = serve()
    result = ise_cli("sweep", recipe(server, variants="direct", optimisers="labeled"), "--out", tmp_path / "out")
    assert "Out of 100 events" in result.stdout
    assert "always-act" in result.stdout
    ise.compile("direct", tmp_path / "rows.jsonl", optimiser="labeled", **server.options).save(tmp_path / "alone.json")
    (program,) = (tmp_path / "out").glob("cells/*/program.json")
    assert program.read_bytes() == (tmp_path / "alone.json").read_bytes()


def test_folds_predict_every_row_once_by_a_program_that_never_saw_it(serve, recipe, tmp_path):
    server = serve()
    path = recipe(server, folds=3)
    estimate = ise.sweep(path, dry_run=True)
    assert server.count == 0
    result = ise.sweep(path, tmp_path / "out")
    assert server.count == estimate.expected_calls == 80
    assert ise.sweep(path, tmp_path / "out", dry_run=True).max_calls == 0

    chosen = []
    for fold in (1, 2, 3):
        entrants = []
        for cell in result.cells:
            rows = lines_of(tmp_path / "out" / cell.folder / "predictions.jsonl")
            assert len({row["id"] for row in rows}) == cell.test.rows == 40
            program = json.loads((tmp_path / "out" / cell.folder / f"program-fold-{fold}.json").read_text())
            unseen = [row for row in rows if fingerprint(row["scenario"]) not in program["fitted_on"]]
            assert len(unseen) == program["results"]["test"]["compiled"]["rows"]
            entrants.append((program["results"]["finalists"][0]["f1"], unseen))
        chosen += max(entrants, key=lambda entrant: entrant[0])[1]
    labels, decisions = ([row[name] for row in chosen] for name in ("label", "decision"))
    assert result.nested_f1 == pytest.approx(f1_score(labels, decisions, pos_label="ACT"))


def test_the_cap_covers_the_whole_sweep_and_a_higher_one_finishes_it(serve, recipe, ise_cli, tmp_path):
    server = serve()
    command = ["sweep", recipe(server), "--out", tmp_path / "out", "--json"]
    capped = ise_cli(*command, "--max-calls", 55)
    assert (capped.exit_code, server.count) == (3, 55)
    assert [cell["status"] for cell in json.loads(capped.stdout)["cells"]] == ["done", "failed"]
    assert (ise_cli(*command, "--max-calls", 55).exit_code, server.count) == (0, 80)


def test_a_cap_on_cost_covers_the_whole_sweep(serve, recipe, tmp_path):
    server = serve()
    result = ise.sweep(recipe(server, price="100,0", max_cost=2), tmp_path / "out")
    assert [cell.status for cell in result.cells] == ["done", "failed"]
    assert result.usage.cost == pytest.approx(server.input_tokens * 100 / 1e6)
    assert result.usage.cost <= 2


def test_seeds_never_replay_one_anothers_samples_and_their_spread_is_given(serve, recipe, tmp_path):
    server = serve()
    result = ise.sweep(recipe(server, variants="direct", seeds=[0, 1], temperature=1), tmp_path / "out")
    assert (result.usage.calls, result.usage.cached_calls) == (80, 0)
    scores, (spread,) = pd.Series([cell.test.f1 for cell in result.cells]), result.spread
    assert (spread.seeds, spread.mean, spread.deviation) == pytest.approx((2, scores.mean(), scores.std()))


def test_development_scores_choose_whatever_the_test_rows_say(serve, recipe, tmp_path):
    data = ise.load_dataset(tmp_path / "rows.jsonl")

    def knowing(*splits):
        """A model that is right on these splits and wrong on the rest."""
        acts = {row["scenario"]: row["label"] == (name in splits) for name in data for row in data[name]}

        def reply(request):
            act = next(act for text, act in acts.items() if text in request["messages"][-1]["content"])
            return json.dumps({"decision": "ACT" if act else "ABSTAIN", "probability": float(act)})

        return reply

    models = {"crammer": serve(knowing("train", "validation")), "plodder": serve(Judge(noise=3))}
    entries = [{"name": f"openai/{name}", "api_base": server.url} for name, server in models.items()]
    result = ise.sweep(recipe(models["crammer"], models=entries, variants="direct"), tmp_path / "out")
    crammer, plodder = result.cells
    assert result.recommended == crammer.name == "direct on openai/crammer"
    assert crammer.test.f1 == 0 < plodder.test.f1
    assert not plodder.tied
    assert "The best is behind direct on openai/plodder" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("test_rows", "cheapest"), [(20, "dear"), (100, "cheap")])
def test_the_cheapest_must_be_shown_to_be_within_the_margin(serve, recipe, sim_file, tmp_path, test_rows, cheapest):
    """The two agree on every test row, and the cheap one has one more training row wrong."""
    rows = scenarios("exception", 40 + test_rows)
    sim_file([row | {"split": "train" if number < 40 else "test"} for number, row in enumerate(rows)])

    def wrong_on(count):
        def reply(request):
            number = next(n for n, row in enumerate(rows) if row["scenario"] in request["messages"][-1]["content"])
            act = (rows[number]["label"] == "ACT") != (number < count)
            return json.dumps({"decision": "ACT" if act else "ABSTAIN", "probability": float(act)})

        return serve(reply)

    entries = [
        {"name": "openai/simulated", "api_base": wrong_on(count).url, "label": label, "price": [price, price]}
        for label, count, price in (("dear", 0, 9), ("cheap", 1, 1))
    ]
    result = ise.sweep(recipe(serve(), models=entries, variants="direct"), tmp_path / "out")
    assert result.cells[1].tied
    assert (result.recommended, result.cheapest_tied) == ("direct on dear", f"direct on {cheapest}")


def test_the_table_opens_in_a_spreadsheet_and_no_file_holds_a_key_or_address(serve, recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "planted-secret-1234")
    good = serve(lambda request: Reply(Judge()(request).text))
    page = serve(fault=lambda *_: Fault(200, b"<html>planted-secret-1234</html>", {"Content-Type": "text/html"}))
    entries = [
        {"name": "openai/simulated", "api_base": server.url, "api_key_env": "MY_KEY", "label": label}
        for server, label in ((page, "@broken"), (good, "=1+1 通义"))
    ]
    result = ise.sweep(recipe(good, models=entries, variants="direct", retry_for=0), tmp_path / "out")
    assert good.headers[0]["Authorization"] == "Bearer planted-secret-1234"

    assert (tmp_path / "out" / "results.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    assert table[["model", "status"]].to_numpy().tolist() == [["'@broken", "failed"], ["'=1+1 通义", "done"]]
    assert table["f1"][1] == pytest.approx(result.cells[1].test.f1)
    everything = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"planted-secret" not in everything
    assert b"127.0.0.1" not in everything
