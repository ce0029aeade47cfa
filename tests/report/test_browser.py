"""The report in a real browser."""

import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import sync_playwright

import ise_dspy as ise
from ise_dspy.reporting import details
from tests.report.conftest import LONG_REASONING

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium")
SHOWN = "#errors .error:visible"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def address(stored_sweep, tmp_path_factory):
    return ise.report(stored_sweep, tmp_path_factory.mktemp("report") / "report.html").as_uri()


@pytest.fixture
def page(browser, address):
    """The open report, which may fetch nothing, break nothing and show no dialog."""
    page, events = browser.new_page(offline=True), []
    for kind in ("request", "console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(address)
    yield page
    page.close()
    assert events == [address]


def wrong_rows(folder, name):
    cell = next(one for one in json.loads((folder / "sweep.json").read_bytes())["cells"] if one["name"] == name)
    rows = map(json.loads, (folder / cell["folder"] / "predictions.jsonl").read_bytes().splitlines())
    return [row for row in rows if row["decision"] != row["label"]]


def test_the_leaderboard_sorts_by_figures_and_by_name(page):
    table = page.locator("#leaderboard table").first

    def column(title):
        index = table.locator("thead th").all_inner_texts().index(title) + 1
        return [text.split()[0] for text in table.locator(f"tbody tr > :nth-child({index})").all_inner_texts()]

    unsorted = [int(text.replace(",", "")) for text in column("Tokens")]
    table.get_by_role("button", name="Tokens").click()
    tokens = [int(text.replace(",", "")) for text in column("Tokens")]
    assert tokens == sorted(tokens) != unsorted
    table.get_by_role("button", name="Tokens").click()
    assert [int(text.replace(",", "")) for text in column("Tokens")] == tokens[::-1]
    table.get_by_role("button", name="Program").click()
    assert table.locator(".name").all_inner_texts() == ["always-act", "direct", "self-refine", "tfidf"]


def test_errors_filter_by_cell_kind_category_and_words(page, stored_sweep):
    for name in ("direct", "self-refine"):
        page.locator("#errors [data-chooser]").select_option(label=name)
        wrong = wrong_rows(stored_sweep, name)
        assert page.locator(SHOWN).count() == len(wrong)
    assert page.locator("#instructions h4 code:visible").all_inner_texts() == ["draft", "criticise", "revise"]

    page.select_option("#kind", "false alarm")
    assert 0 < page.locator(SHOWN).count() == sum(row["decision"] == "ACT" for row in wrong) < len(wrong)
    page.select_option("#kind", "")
    page.select_option("#category", "ambiguous")
    assert 0 < page.locator(SHOWN).count() == sum(row["category"] == "ambiguous" for row in wrong) < len(wrong)
    page.select_option("#category", "")
    page.fill("#search", "面试")
    assert page.inner_text("#count") == f"Showing 1 of {len(wrong)}."


def test_markup_and_chinese_show_as_text_with_the_whole_inner_speech(page, stored_sweep):
    (row,) = [row for row in wrong_rows(stored_sweep, "self-refine") if "<script>" in row["scenario"]]
    page.locator("#errors [data-chooser]").select_option(label="self-refine")
    page.fill("#search", "<script>")
    page.locator(f"{SHOWN} summary").click()
    assert page.inner_text(f"{SHOWN} .scenario") == row["scenario"]
    assert page.locator(f"{SHOWN} h5").all_inner_texts() == [call["stage"].capitalize() for call in row["trace"]]
    assert page.locator("script").count() == 1


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_its_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("svg:visible").count() == 4


@pytest.fixture
def varied(browser, varied_sweep):
    page, errors = browser.new_page(offline=True, viewport={"width": 390, "height": 800}), []
    page.on("pageerror", errors.append)
    page.goto((varied_sweep / "report.html").as_uri())
    yield page
    page.close()
    assert errors == []


# The contrast of each piece of text with the nearest background behind it, by WCAG's formula.
CONTRASTS = """() => {
  const ink = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colour) => {
    ink.fillStyle = colour;
    ink.fillRect(0, 0, 1, 1);
    const linear = [...ink.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const worded = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const nodes = [...document.querySelectorAll("body *")];
  return nodes.filter((node) => node.checkVisibility() && worded(node)).map((node) => {
    const ratio = light(getComputedStyle(node)[node.ownerSVGElement ? "fill" : "color"]) / light(behind(node));
    return [Math.max(ratio, 1 / ratio), node.outerHTML.slice(0, 80)];
  });
}"""


@pytest.mark.parametrize(("theme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(18, 22, 28)")])
def test_on_a_phone_everything_fits_and_can_be_read_in_both_themes(varied, theme, paper):
    varied.emulate_media(color_scheme=theme)
    varied.evaluate("document.querySelectorAll('details').forEach((part) => { part.open = true; })")
    assert varied.evaluate("getComputedStyle(document.body).backgroundColor") == paper
    assert varied.evaluate("document.documentElement.scrollWidth") == 390
    contrast, culprit = min(varied.evaluate(CONTRASTS))
    assert contrast >= 4.5, culprit
    size = "(all) => all.map((t) => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a)"
    assert min(varied.locator("svg:visible text").evaluate_all(size)) >= 11
    assert {"consistent", "inconsistent", "undecided"} == {*varied.locator("#findings .tag").all_inner_texts()}
    assert varied.locator("[title]").count() == 0


def test_a_focused_heading_is_never_hidden(varied):
    on_top = """(button) => {
      button.focus();
      const box = button.getBoundingClientRect();
      return [box.left + 1, box.right - 1].every((x) => document.elementFromPoint(x, box.top + 4) === button);
    }"""
    buttons = varied.locator("#leaderboard th button").all()
    assert all(button.evaluate(on_top) for button in [*buttons, *reversed(buttons)])


def test_the_slider_gives_development_rates_and_a_command_that_reaches_them(varied, ise_cli, tmp_path):
    varied.locator("#curves [data-chooser]").select_option(label="direct + screen")
    mover = varied.locator(".mover:visible")
    assert varied.locator("figure:visible", has_text="F1 against calls").count() == 1
    chosen, cursor = mover.inner_text(), varied.locator("#curves [data-cell]:visible .cursor path")
    places = []
    for threshold in ("0.05", "0.95"):
        mover.locator("input").fill(threshold)
        places.append(cursor.bounding_box()["x"])
        _, *command, _ = shlex.split(mover.locator("pre").inner_text())
        assert ise_cli(*command, tmp_path / "moved.json").exit_code == 0
        points = json.loads(ise_cli("threshold", tmp_path / "moved.json", "--json").stdout)["points"]
        (point,) = [one for one in points if one["current"]]
        assert point["threshold"] == float(threshold)
        recall, fpr, _, f1, calls = mover.locator("dd").all_inner_texts()
        assert [*map(float, (recall, fpr, f1, calls))] == pytest.approx(
            [point[k] for k in ("recall", "fpr", "f1", "calls")], abs=0.005
        )
    assert places[1] - places[0] > 200
    mover.get_by_role("button").click()
    assert mover.inner_text() == chosen


def test_the_search_finds_words_and_not_labels_and_chinese_is_marked(varied):
    varied.locator("#errors [data-chooser]").select_option(label="cot")
    assert varied.locator("#category option").count() == 1 + 15
    for label in ("should", "ABSTAIN", "P(ACT)", "reasoning", "类别"):
        varied.fill("#search", label)
        assert varied.locator(SHOWN).count() == 0, label
    varied.fill("#search", "权衡")
    error = varied.locator(SHOWN).first
    error.locator("summary").click()
    assert error.locator(".speech [lang=zh]").inner_text() == LONG_REASONING
    assert re.findall(r"(program’s|model's own|) P\(ACT\) \d", error.inner_text()) == ["program’s", "model's own"]


def test_the_count_is_of_all_the_errors_where_the_page_holds_fewer(browser, stored_sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MOST_ERRORS", 1)
    page = browser.new_page(offline=True)
    page.goto(ise.report(stored_sweep, tmp_path / "page.html").as_uri())
    page.locator("#errors [data-chooser]").select_option(label="self-refine")
    assert page.inner_text("#count") == f"Showing 1 of {len(wrong_rows(stored_sweep, 'self-refine'))}."
