"""`ise evaluate` as a CI gate."""

import json

import pytest

import ise_dspy as ise
from tests.serving.running import NOTABLE, ROUTINE

# Recall 0.75, precision 0.6 and FPR 0.2.
CELLS = [(NOTABLE, True, 6), (ROUTINE, True, 2), (NOTABLE, False, 4), (ROUTINE, False, 16)]
ROWS = [{"scenario": f"{text} {label} {n}", "label": label} for text, label, count in CELLS for n in range(count)]


@pytest.mark.parametrize(
    ("flag", "met", "broken"), [("--max-fpr", 0.2, 0.19), ("--min-recall", 0.75, 0.76), ("--min-precision", 0.6, 0.61)]
)
def test_a_gate_fails_only_past_its_limit_and_the_score_is_still_printed(
    screen_only, sim_file, ise_cli, flag, met, broken
):
    for limit, code in ((met, 0), (broken, 4)):
        run = ise_cli("evaluate", screen_only, "--data", sim_file(ROWS), "--split", "all", "--json", flag, limit)
        assert (run.exit_code, len(json.loads(run.stdout)["failed_gates"]), flag in run.stderr) == (
            code,
            code / 4,
            code > 0,
        )


def test_only_a_gate_that_is_given_and_a_clear_loss_fail(screen_only):
    good = ise.load(screen_only).at(max_fpr=0.05)
    silent = good.at(threshold=1)
    assert ise.evaluate(good, ROWS).failed_gates == ise.evaluate(silent, ROWS, against=good).failed_gates == []
    assert ise.evaluate(good.at(threshold=0), ROWS[:16], against=good, fail_if_worse=True).failed_gates == []
    assert "worse" in ise.evaluate(silent, ROWS, against=good, fail_if_worse=True).failed_gates[0]
    assert "cannot be measured" in ise.evaluate(good, ROWS[:8], max_fpr=1).failed_gates[0]
    with pytest.raises(ise.InputError, match="--against"):
        ise.evaluate(good, ROWS, fail_if_worse=True)
