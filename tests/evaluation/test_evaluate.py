"""`ise evaluate` and `ise.evaluate`."""

import json

import pytest

import ise_dspy as ise
from ise_dspy.evaluation.metrics import score
from ise_dspy.evaluation.outcomes import Outcome
from tests.simulated.replies import scripted
from tests.simulated.server import Fault, text_of
from tests.simulated.world import scenarios

ROWS = [
    {"scenario": "say ACT: one", "label": "ACT", "category": "easy"},
    {"scenario": "say ABSTAIN: two", "label": "ACT", "category": "easy"},
    {"scenario": "say ABSTAIN: three", "label": "ABSTAIN", "category": "hard"},
    {"scenario": "say NONSENSE: four", "label": "ABSTAIN", "category": "hard", "reason": "A private note."},
]


def obedient(request):
    word = text_of(request["messages"][-1]).partition("say ")[2].partition(":")[0]
    return scripted(decision=word)(request)


def test_the_json_has_the_score_and_keeps_bad_replies_apart(serve, sim_file, ise_cli):
    server = serve(obedient)
    command = ["evaluate", "direct", "--data", sim_file(ROWS), "--split", "all", *server.flags]
    result = json.loads(ise_cli(*command, "--json").stdout)
    counts = {"rows": 4, "tp": 1, "fp": 1, "fn": 1, "tn": 1, "bad_replies": 1}
    expected = counts | dict.fromkeys(["f1", "precision", "recall", "fpr", "accuracy"], 0.5)
    assert {key: result[key] for key in expected} == expected
    assert result["intervals"].keys() >= {"f1", "precision", "recall", "fpr"}
    easy, hard = result["by_category"]["easy"], result["by_category"]["hard"]
    assert (easy["recall"], easy["fpr"], hard["recall"], hard["fpr"], hard["bad_replies"]) == (0.5, None, None, 0.5, 1)
    tokens = {"input_tokens": server.input_tokens, "output_tokens": server.output_tokens}
    assert result["usage"] == {"calls": 5, "cached_calls": 0, "cost": None, **tokens}
    assert "private note" not in json.dumps(server.requests)

    shown = ise_cli(*command).stdout
    assert "1 bad replies, scored as wrong" in shown and "uncalibrated" in shown
    assert server.count == 7  # The second run asks again for the bad reply and its repair, and no other.


def test_predictions_have_one_shape_from_which_the_score_follows(serve, tmp_path):
    result = ise.evaluate("direct", ROWS, predictions=tmp_path / "out.jsonl", **serve(obedient).options)
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [line["scenario"] for line in lines] == [row["scenario"] for row in ROWS]
    assert [line["decision"] for line in lines] == ["ACT", "ABSTAIN", "ABSTAIN", None]
    assert "decision" in lines[3]["bad_reply"] and lines[0]["trace"][0]["said"]["decision"] == "ACT"
    assert dict(score([Outcome.from_json(line) for line in lines])).items() <= dict(result).items()


def test_predictions_never_overwrite_the_data(serve, sim_file):
    server, data = serve(), sim_file(ROWS)
    with pytest.raises(ise.InputError, match="overwrite"):
        ise.evaluate("direct", data, predictions=data, **server.options)
    assert server.count == 0


@pytest.mark.parametrize(("least", "code"), [(0.5, 0), (0.51, 4)])
def test_min_f1_sets_the_exit_code_and_the_score_is_still_printed(serve, sim_file, ise_cli, least, code):
    flags = ["--data", sim_file(ROWS), "--split", "all", "--json", *serve(obedient).flags]
    run = ise_cli("evaluate", "direct", "--min-f1", least, *flags)
    assert (run.exit_code, json.loads(run.stdout)["f1"], "below --min-f1" in run.stderr) == (code, 0.5, code == 4)


def test_against_gives_the_paired_gain_on_one_budget(serve, sim_file, ise_cli):
    def right_only_with_reasoning(request):
        return (obedient if "reasoning" in json.dumps(request["response_format"]) else scripted())(request)

    labels = ["ACT", "ABSTAIN"] * 12
    data = sim_file([{"scenario": f"say {label}: {n}", "label": label} for n, label in enumerate(labels)])
    command = ["evaluate", "cot", "--against", "direct", "--data", data, "--split", "all"]
    command += serve(right_only_with_reasoning).flags
    assert ise_cli(*command, "--max-calls", 30).exit_code == 3
    result = json.loads(ise_cli(*command, "--json").stdout)
    assert result["against"]["delta_f1"] == pytest.approx(1 - 2 / 3) and result["against"]["significant"]
    assert (result["usage"]["calls"], result["usage"]["cached_calls"]) == (18, 30)
    assert "+0.333" in ise_cli(*command).stdout


def test_rows_that_a_program_was_fitted_on_are_flagged(serve, sim_file, ise_cli, tmp_path):
    server, data, path = serve(), sim_file(20), tmp_path / "p.json"
    ise.compile("direct", data, optimiser="none", **server.options).save(path)
    assert ise.evaluate(path, data, split="test", **server.options).warnings == []
    shown = ise_cli("evaluate", path, "--data", data, "--split", "train", *server.flags).stdout
    assert "overlap" in shown and "train rows" in shown
    capped = {"max_cost": 5, "price": (1, 1)}
    unseen = ise.evaluate("cot", data, against=path, **server.options)
    assert 0 < unseen.rows < 10 and f"{20 - unseen.rows} rows are not scored" in unseen.notices[0]
    (warning,) = ise.evaluate("cot", data, split="all", against=path, **capped, **server.options).warnings
    assert warning.startswith("The other program was fitted on") and "of these 20 rows" in warning
    records = [row | {"scenario": {"event": row["scenario"]}} for row in scenarios("exception", 4, seed=1)]
    assert "made of plain text" in ise.evaluate(path, records, **server.options).warnings[0]


def test_an_outage_is_never_a_score_and_passing_rate_limits_change_nothing(serve, sim_file, ise_cli):
    def run(fault, *flags):
        return ise_cli("evaluate", "direct", "--data", sim_file(16), "--json", *flags, *serve(fault=fault).flags)

    failed = run(lambda index, _: Fault(503) if index > 1 else None, "--retry-for", 0)
    assert (failed.exit_code, failed.stdout) == (1, "")
    calm, limited = (
        json.loads(run(fault).stdout) for fault in (None, lambda index, _: Fault(429) if index in (1, 2) else None)
    )
    assert [calm[key] for key in ("tp", "fp", "bad_replies")] == [limited[key] for key in ("tp", "fp", "bad_replies")]


def test_the_share_that_deliberated_and_the_bundled_datas_notice_are_shown(serve, ise_cli):
    shown = ise_cli("evaluate", "ise-gated", "--limit", 8, *serve(scripted(probability=0.9)).flags).stdout
    assert "0% of the rows went past the gate" in shown
    assert "model-labelled" in shown and "not PIDB" in shown
