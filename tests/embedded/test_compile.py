"""Small compiles on the real embedded model."""

import json
import subprocess
import sys

import pytest

import ise_dspy as ise

pytestmark = pytest.mark.embedded

URGENT = ["Smoke alarm", "Gas leak", "Burst pipe", "Flood warning", "Oven fire", "Break-in"]
TRIVIAL = ["New wallpaper", "Shoe sale", "Font update", "Trivia fact", "Sticker pack", "Celebrity gossip"]
ROWS = [{"scenario": f"{event} at home. Danger!", "label": "ACT"} for event in URGENT] + [
    {"scenario": f"{event}; the user is asleep.", "label": "ABSTAIN"} for event in TRIVIAL
]
SMALL = {
    "random-search": {"num_candidate_programs": 1, "max_bootstrapped_demos": 2, "validation_rows": 2, "finalists": 1},
    "mipro": {"num_candidates": 2, "num_trials": 1, "demos_per_label": 1, "validation_rows": 2, "finalists": 1},
    "gepa": {"max_metric_calls": 1, "patience": 1},
}


@pytest.mark.parametrize("optimiser", SMALL)
def test_a_search_finishes_on_the_real_model(optimiser):
    rows = [
        row | {"split": ("train", "train", "train", "validation", "test", "test")[n % 6]} for n, row in enumerate(ROWS)
    ]
    program = ise.compile("direct", rows, optimiser=optimiser, optimiser_settings=SMALL[optimiser], max_tokens=48)
    assert program.results["search"]["tried"] > 0
    assert program.results["test"]["compiled"]["bad_replies"] == 0


def test_the_hidden_state_separates_what_the_words_do_not_and_a_new_process_agrees(tmp_path, sim_file):
    program = ise.compile("direct", ROWS, optimiser="none")
    assert program.results["reads_hidden_state"]
    assert program.results["development_f1"]["compiled"] > program.results["development_f1"]["untuned"]

    package = ise.export(program, tmp_path)
    (readout,) = json.loads((package / "state.json").read_bytes())["deliberator"]["calibration"]["tiers"]
    assert not readout["hidden_weights"] and "does without the model" in (package / "CARD.md").read_text("utf-8")

    program.save(tmp_path / "p.json")
    command = ["evaluate", tmp_path / "p.json", "--data", sim_file(ROWS), "--no-cache", "--json"]
    again = json.loads(subprocess.check_output([sys.executable, "-m", "ise_dspy", *command]))
    saved = program.results["test"]["compiled"]
    assert [again[name] for name in ("tp", "fp", "fn", "tn")] == [saved[name] for name in ("tp", "fp", "fn", "tn")]
