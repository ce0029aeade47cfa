"""What a report says, of a sweep's folder and of one program."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, recall_score

import ise_dspy as ise
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.table import Labels
from ise_dspy.reporting.page.cost_plot import frontier
from ise_dspy.reporting.page.curves import curves_of, reliability_of
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.standings import standings_of


def test_a_stored_sweep_gives_a_page_that_opens_with_its_recommendation(stored_sweep, ise_cli, tmp_path):
    shown = ise_cli("report", stored_sweep, "--out", tmp_path / "page.html").stdout
    assert shown == f"Written to {tmp_path / 'page.html'}.\n"
    page, best = (tmp_path / "page.html").read_text("utf-8"), standings_of(Folder(stored_sweep)).ranked[0]
    assert re.search(rf"<h1>[^<]*{best.name}[^<]*F1 {best.test.f1:.3f}", page)
    sections = ["leaderboard", "cost", "findings", "curves", "categories", "instructions", "errors", "terms"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert "rows without a bad reply" in page and "each is ranked on its own development rows" in page
    assert "<code>ise " in page and "&lt;code" not in page
    assert "http" not in page.replace("http-equiv", "")


def test_names_stay_text_in_markdown_latex_and_html(edited, tmp_path):
    folder = edited(lambda manifest: manifest["cells"][0].update(name="a|b_$x$ <i>\\input{y} 通义"))
    markdown, latex, page = (
        ise.report(folder, tmp_path / f"out.{form}").read_text("utf-8") for form in ("md", "tex", "html")
    )
    assert r"| a\|b\_\$x\$ \<i\>\\input{y} 通义 |" in markdown
    assert r"a\textbar{}b\_\$x\$ \textless{}i\textgreater{}\textbackslash{}input\{y\} 通义 &" in latex
    assert "a|b_$x$ &lt;i&gt;\\input{y} 通义" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=2), "format version 2"),
        (lambda manifest: manifest.pop("cells"), "damaged"),
        (lambda manifest: manifest["cells"][0].update(folder="../elsewhere"), "damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(edited, ise_cli, tmp_path, change, message):
    result = ise_cli("report", edited(change), "--out", tmp_path / "page.html")
    assert result.exit_code == 2
    assert message in result.stderr


def test_what_is_not_a_sweep_or_a_compiled_program_is_refused(stored_sweep, tmp_path):
    ise.load("direct").save(tmp_path / "untuned.json")
    for source, out, message in [
        (tmp_path, "a.html", "no sweep.json"),
        (tmp_path / "absent", "a.html", "Cannot read"),
        (tmp_path / "untuned.json", "a.html", "no results"),
        (stored_sweep, "a.pdf", "End its name in"),
    ]:
        with pytest.raises(ise.InputError, match=message):
            ise.report(source, tmp_path / out)


def test_a_rewritten_instruction_shows_what_went_and_what_came(edited, tmp_path):
    folder = edited(lambda manifest: manifest["cells"].pop())
    (path,) = folder.glob("cells/direct_*/cell.json")
    summary = json.loads(path.read_bytes())
    summary["changes"][0] |= {"before": "Decide. Be <b>bold</b>.", "after": "Decide. 深夜不要打扰。"}
    path.write_text(json.dumps(summary))
    page = ise.report(folder, tmp_path / "page.html").read_text("utf-8")
    assert "Decide. <del>Be &lt;b&gt;bold&lt;/b&gt;.</del>" in page
    assert "Decide. <ins>深夜不要打扰。</ins>" in page


def test_a_replay_refuses_another_kind_of_file_before_any_call(serve, tmp_path):
    server = serve()
    with pytest.raises(ise.InputError, match=r"end .* in \.html"):
        ise.replay("direct", [{"user": "a", "time": 1, "scenario": "x"}], out=tmp_path / "a.csv", **server.options)
    assert server.count == 0


def test_a_program_is_reported_with_no_call_and_its_errors_come_with_its_data(serve, sim_file, ise_cli, tmp_path):
    server, data = serve(), sim_file(60)
    program = ise.compile("direct", data, optimiser="none", split_seed=3, limit=40, **server.options)
    program.save(tmp_path / "program.json")
    sent, command = server.count, ["report", tmp_path / "program.json", "--out", tmp_path / "page.html"]
    assert ise_cli(*command).exit_code == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert re.findall('class="name">([^<]*)', page) == ["compiled", "untuned", "always-act", "tfidf"]
    assert "holds no test rows" in page

    assert ise_cli(*command, "--data", data, *server.flags).exit_code == 0
    test = program.results["test"]["compiled"]
    assert (tmp_path / "page.html").read_text("utf-8").count('<details class="error"') == test["fp"] + test["fn"]
    assert server.count == sent
    assert "not the rows behind the tables" not in (tmp_path / "page.html").read_text("utf-8")
    assert ise_cli(*command, "--data", data, "--limit", 60, *server.flags).exit_code == 0
    assert "not the rows behind the tables" in (tmp_path / "page.html").read_text("utf-8")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 100), st.integers(1, 3)), min_size=1), st.integers(0, 100))
def test_curves_agree_with_scikit_learn(rows, threshold):
    acts, percents, weights = map(np.array, zip(*rows, strict=True))
    outcomes = [Outcome(Row("id", "text", label_of(act), weight=weight), "ACT", p / 100) for act, p, weight in rows]
    histogram, decided = Histogram.of(Labels.of([one.row for one in outcomes]), percents / 100), percents >= threshold
    curves, how = curves_of(histogram, []), {"sample_weight": weights, "zero_division": 0}
    assert curves.rate("f1")[threshold] == pytest.approx(f1_score(acts, decided, **how))
    assert curves.rate("fpr")[threshold] == pytest.approx(recall_score(~acts, decided, **how))
    _, acted, share = reliability_of(histogram)
    assert acted @ share == pytest.approx(np.average(acts, weights=weights))


@pytest.fixture(scope="module")
def cell(stored_sweep):
    return standings_of(Folder(stored_sweep)).ranked[0]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(points=st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=1, unique=True))
def test_the_frontier_is_what_nothing_dominates(cell, points):
    def at(tokens, f1):
        spent = cell.test.per_decision.model_copy(update={"input_tokens": tokens, "output_tokens": 0, "cost": None})
        test = cell.test.model_copy(update={"f1": f1 / 10, "per_decision": spent})
        return cell.model_copy(update={"name": str((tokens, f1)), "test": test})

    best = [one for one in points if not any(it != one and it[0] <= one[0] and it[1] >= one[1] for it in points)]
    assert [one.name for one in frontier([at(*point) for point in points])] == [*map(str, sorted(best))]
