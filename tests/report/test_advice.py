"""The sentences that the terminal and the page lead with."""

import html
import json
import re
from itertools import cycle

import pytest

import ise_dspy as ise
from ise_dspy.fitting.figures import NEVER_ABSTAINS
from ise_dspy.reporting.advice import advice_on
from ise_dspy.reporting.figures import dollars
from ise_dspy.reporting.subjects import sweep_subject
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.result import result_of
from tests.simulated.world import scenarios


@pytest.fixture
def compiled(serve, sim_file, ise_cli, tmp_path):
    """Compile on 30 development and 40 test rows, a quarter ACT, with a model that `acts(number, label)`."""
    rows = scenarios("exception", 30, act_share=0.5) + scenarios("exception", 40, seed=1, act_share=0.25)
    data = sim_file([row | {"split": "train" if number < 30 else "test"} for number, row in enumerate(rows)])

    def run(acts, *flags):
        def reply(request):
            number = next(n for n, row in enumerate(rows) if row["scenario"] in request["messages"][-1]["content"])
            act = acts(number, rows[number]["label"] == "ACT")
            return json.dumps({"decision": "ACT" if act else "ABSTAIN", "probability": float(act)})

        options = ["--optimiser", "none", "--data", data, "--out", tmp_path / "p.json", *serve(reply).flags]
        shown = ise_cli("compile", "direct", *options, *flags).stdout
        return shown, html.unescape(ise.report(tmp_path / "p.json", tmp_path / "p.html").read_text("utf-8"))

    return run


def test_the_terminal_and_the_page_lead_with_the_same_sentences(compiled, tmp_path):
    shown, page = compiled(lambda number, act: act != (number in (30, 31)), "--price", "1,2")
    headline, *sentences = shown.strip().split("\n\n")[0].replace("`", "").split("\n- ")
    assert headline.startswith("Ship this program") and f"<h1>{headline}</h1>" in page
    lead = [" ".join(re.sub("<.*?>", "", text).split()) for text in re.findall(r"(?s)<p>(.*?)</p>", page)]
    assert lead[: len(sentences)] == sentences

    results = ise.load(tmp_path / "p.json").results
    test = results["test"]["compiled"]
    assert f"interrupts {(test['tp'] + test['fp']) * 2.5:.0f} times, {test['fp'] * 2.5:.0f} of them wrongly" in shown
    assert f"misses {test['fn'] * 2.5:.0f} of the 25" in shown
    assert f"1,000 calls and cost {dollars(1000 * test['per_decision']['cost'])}" in shown
    assert f"at least {results['threshold']:.3f}" in shown
    assert "calibrated" not in shown and "Dev F1" not in shown


def test_a_cap_that_breaks_on_the_test_rows_is_in_the_headline_and_on_each_row(compiled, tmp_path):
    shown, page = compiled(
        lambda number, act: act or (number >= 30 and number % 2), "--max-fpr", 0.1, "--confidence", 0.5, "--verbose"
    )
    assert re.search(r"breaks the goal on the test rows: FPR is 0\.\d+, against --max-fpr 0.1", shown)
    assert "Ship" not in shown and 'class="tag recommended"' not in page
    for name, test in ise.load(tmp_path / "p.json").results["test"].items():
        if name != "calibrated":
            assert bool(re.search(rf"(?m)^{name} +breaks the goal", shown)) == (test["fpr"] > 0.1)
            assert (f'{name}</span> <span class="tag breaks">' in page) == (test["fpr"] > 0.1)


def test_a_program_with_low_recall_is_not_shipped_without_naming_what_it_misses(serve, sim_file, ise_cli, tmp_path):
    kinds = ["work", "health", *["other"] * 9]
    rows = [
        row | {"category": kind, "label": "ABSTAIN" if kind == "other" else "ACT"}
        for row, kind in zip(scenarios("exception", 176), cycle(kinds))
    ]
    noticed = [row["scenario"] for row in rows if row["category"] == "work"]

    def reply(request):
        act = any(text in request["messages"][-1]["content"] for text in noticed)
        return json.dumps({"decision": "ACT" if act else "ABSTAIN", "probability": float(act)})

    flags = ["compile", "direct", "--optimiser", "none", "--out", tmp_path / "p.json", *serve(reply).flags]
    rows = [row | {"split": "train" if number % 4 == 0 else "test"} for number, row in enumerate(rows)]
    shown = ise_cli(*flags, "--data", sim_file(rows)).stdout
    assert shown.strip().startswith("Ship this program, if you can accept the misses below")
    assert re.search(r"by category: health \((\d+) of \1\)\.", shown)
    shown = ise_cli(*flags, "--data", sim_file([row | {"category": None} for row in rows])).stdout
    quoted = re.search("It misses events such as “(.*?)…?”", shown)[1]
    assert {row["category"] for row in rows if row["scenario"].startswith(quoted)} == {"health"}


def test_a_cheaper_cell_is_named_even_where_the_rows_cannot_vouch_for_it(varied_sweep):
    subject = sweep_subject(Folder(varied_sweep), result_of(Folder(varied_sweep)))
    best, other, *_ = subject.ranked
    best.test.per_decision.cost, other.test.f1, other.breaks = 1.0, 1.0, []
    best.development_merit, subject.sweep.cheapest_tied = 1.0, best.name
    for upper, words in ((0.1, "but the rows are too few to tell whether it is"), (-0.1, "which is shown not to be")):
        other.versus = other.versus.model_copy(update={"interval": (-0.2, upper)})
        (line,) = advice_on(subject).topics["Other cells"]
        assert line.startswith(f"{other.name} scores F1 1.000") and f"{words} within 0.05 F1" in line


def test_each_cause_is_one_warning_and_those_about_rates_are_judged_on_the_pooled_rows(edited):
    folder = edited(lambda manifest: None)
    for number, path in enumerate(folder.glob("cells/*/cell.json")):
        by_fold = [f"Finalist {fold + number} was dropped." for fold in range(5)]
        by_fold += [
            NEVER_ABSTAINS,
            f"This program is behind the text alone, the tfidf row: F1 0.65{number} against 0.7.",
        ]
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"warnings": by_fold}))
    warnings = " ".join(sweep_subject(Folder(folder), result_of(Folder(folder))).warnings)
    assert warnings.count("was dropped") == 1 and "never abstains" not in warnings and "0.65" not in warnings


def test_a_program_that_always_acts_is_never_recommended(compiled):
    shown, page = compiled(lambda number, act: True)
    assert shown.strip().startswith("Do not ship this program")
    assert shown.count("Warning: This program never abstains") == shown.count("includes zero") == 1
    assert "recommended" not in page.partition("</style>")[2]


def test_nor_is_such_a_cell(serve, sim_file, ise_cli, tmp_path):
    server = serve(lambda request: json.dumps({"decision": "ACT", "probability": 1}))
    flags = ["--variant", "direct", "--optimiser", "none", "--data", sim_file(30), "--out", tmp_path / "out"]
    shown = ise_cli("sweep", "quickstart", *flags, *server.flags).stdout
    assert shown.strip().startswith("Ship none of these")
    assert "recommended" not in shown + (tmp_path / "out" / "leaderboard.md").read_text("utf-8")


def test_a_program_with_no_model_is_set_against_always_acting(sim_file, ise_cli, tmp_path):
    flags = ["--screen", "--max-mean-calls", 0, "--data", sim_file(200), "--out", tmp_path / "p.json"]
    shown = ise_cli("compile", "direct", *flags).stdout
    assert "ΔF1 over always acting" in shown and "take no call" in shown
    assert 'type="range"' in ise.report(tmp_path / "p.json", tmp_path / "p.html").read_text("utf-8")


def test_a_sweep_leads_with_its_findings_and_its_tables_show_what_they_tested(varied_sweep):
    header = (varied_sweep / "report.html").read_text("utf-8").partition("</header>")[0]
    assert re.findall(r"<p>(Held|Refuted|Undecided|Not tested): ", header) == [
        "Held",
        "Refuted",
        "Undecided",
        "Not tested",
    ]
    assert "Refuted: the claim “Less is more” (untuned, direct is worse than cot)" in header
    assert "| Untuned F1 | Untuned FPR |" in (varied_sweep / "leaderboard.md").read_text("utf-8")
    assert "& Untuned F1 & Untuned FPR &" in (varied_sweep / "leaderboard.tex").read_text("utf-8")


def test_small_costs_stay_apart():
    assert [*map(dollars, (0, 0.0000121, 0.0000124, 0.5, 1234.5))] == [
        *("$0.00", "$0.0000121", "$0.0000124", "$0.500", "$1,234.50")
    ]


def test_help_and_the_list_of_variants_lead_with_the_everyday_ones(ise_cli):
    for verb in ("compile", "sweep"):
        shown = ise_cli(verb, "--help").stdout
        assert re.findall(r"(?m)^(\w[\w ]+):$", shown)[:2] == ["Arguments", "Everyday options"]
        assert shown.index("  --screen") < shown.index("The goal:") and "Other options" not in shown
    first, rest = ise_cli("variants").stdout.split("\n\n")
    assert re.findall(r"(?m)^[a-z-]+", first) == ["direct", "ise-internalized", "ise-full"]
    assert "ise-no-challenge" in rest
