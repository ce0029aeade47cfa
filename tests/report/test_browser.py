"""The report in a real browser."""

import json
import re
import shlex
import shutil
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

from ise_dspy.sweeps.folder import Folder
from tests.report.conftest import LONG_REASONING, MARKUP

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium")
SHOWN = "#errors .error:visible"


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab = browser.new_page(offline=True)
        tab.events = []
        for kind in ("request", "console", "pageerror", "dialog"):
            tab.on(kind, lambda event: tab.events.append(getattr(event, "url", event)))
        yield tab


@pytest.fixture
def visit(tab, pages):
    """Open one of the pages, which may fetch nothing, break nothing and show no dialog."""
    visited = []

    def open_page(name, width=1280):
        tab.set_viewport_size({"width": width, "height": 800})
        visited.append(pages[name].as_uri())
        tab.goto(visited[-1])
        return tab

    yield open_page
    tab.goto("about:blank")
    events, tab.events = tab.events, []
    assert events == visited


@pytest.fixture
def page(visit):
    return visit("stored")


@pytest.fixture
def varied(visit):
    return visit("varied", 390)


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


def test_the_page_fits_its_screen(page):
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("svg:visible").count() == 4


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


def assert_legible_in_both_themes(page):
    for theme, paper in {"dark": "rgb(18, 22, 28)", "light": "rgb(255, 255, 255)"}.items():
        page.emulate_media(color_scheme=theme)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == paper
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
        contrast, culprit = min(page.evaluate(CONTRASTS))
        assert contrast >= 4.5, culprit


def test_on_a_phone_everything_fits_and_can_be_read_in_both_themes(varied):
    varied.evaluate("document.querySelectorAll('details').forEach((part) => { part.open = true; })")
    assert_legible_in_both_themes(varied)
    size = "(all) => all.map((t) => parseFloat(getComputedStyle(t).fontSize) * t.ownerSVGElement.getScreenCTM().a)"
    assert min(varied.locator("svg:visible text").evaluate_all(size)) >= 11
    assert {"held", "refuted", "undecided"} == {*varied.locator("#findings .tag").all_inner_texts()}
    assert varied.locator("[title]").count() == 0


def test_a_focused_heading_is_never_hidden(varied):
    on_top = """(all) => [...all, ...all.toReversed()].map((button) => {
      button.focus();
      const box = button.getBoundingClientRect();
      return [box.left + 1, box.right - 1].every((x) => document.elementFromPoint(x, box.top + 4) === button);
    })"""
    assert set(varied.locator("#leaderboard th button").evaluate_all(on_top)) == {True}


def test_the_slider_gives_development_rates_and_a_command_that_reaches_them(varied, ise_cli, tmp_path):
    varied.locator("#curves [data-chooser]").select_option(label="direct + screen")
    mover = varied.locator(".mover:visible")
    assert varied.locator("figure:visible", has_text="F1 against calls").count() == 1
    chosen, cursor = mover.inner_text(), varied.locator("#curves [data-cell]:visible .cursor path")
    places = []
    for stop in (1, int(mover.locator("input").get_attribute("max")) - 1):
        mover.locator("input").fill(str(stop))
        threshold = mover.locator("output").inner_text()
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
    assert places[1] - places[0] > 100
    mover.get_by_role("button").click()
    assert mover.inner_text() == chosen


def test_the_search_finds_words_and_not_labels_and_chinese_is_marked(varied):
    varied.locator("#errors [data-chooser]").select_option(label="cot")
    categories = varied.locator(".error").evaluate_all("(all) => all.map((error) => error.dataset.category)")
    assert set(varied.locator("#category option").all_inner_texts()[1:]) == set(categories)
    for label in ("should", "ABSTAIN", "P(ACT)", "reasoning", "类别"):
        varied.fill("#search", label)
        assert varied.locator(SHOWN).count() == 0, label
    varied.fill("#search", "权衡")
    error = varied.locator(SHOWN).first
    error.locator("summary").click()
    assert error.locator(".speech [lang=zh]").inner_text() == LONG_REASONING
    assert re.findall(r"(program’s|model's own|) P\(ACT\) \d", error.inner_text()) == ["program’s", "model's own"]


def test_an_error_is_found_by_its_id_and_says_who_decided(varied, varied_sweep):
    varied.locator("#errors [data-chooser]").select_option(label="direct + screen")
    wrong = wrong_rows(varied_sweep, "direct + screen")
    for row in wrong[:2]:
        varied.fill("#search", row["id"])
        assert ("decided by the screen" in varied.inner_text(SHOWN)) == row["screened"]
    varied.fill("#search", "")
    varied.locator("#errors [data-chooser]").select_option(label="direct")
    varied.select_option("#decider", "the model")
    own = [row for row in wrong_rows(varied_sweep, "direct") if row["own_decision"] == row["decision"]]
    assert varied.locator(SHOWN).count() == len(own) > 0


def test_the_slider_passes_one_score_at_a_time(varied, varied_sweep):
    varied.locator("#curves [data-chooser]").select_option(label="direct")
    folder, mover = Folder(varied_sweep), varied.locator(".mover:visible")
    (stored,) = folder.results(next(cell for cell in folder.manifest().cells if cell.name == "direct"))
    scores, passed = set(stored.development()[1].probabilities({})), []
    mover.locator("input").fill("0")
    for _ in range(int(mover.locator("input").get_attribute("max")) + 1):
        threshold = float(mover.locator("output").inner_text())
        passed.append(sum(score < threshold for score in scores))
        mover.locator("input").press("ArrowRight")
    assert sorted(set(passed)) == list(range(len(scores) + 1)) and len(scores) > 5


def test_every_dot_has_its_own_label_and_a_line_in_the_key(visit):
    for name in ("varied", "winner"):  # The winner's two seeds share one spot.
        page = visit(name)
        labels = page.locator("#cost svg text[style*='font-weight']")
        assert sorted(labels.all_text_contents()) == sorted(page.locator("#cost .key i").all_inner_texts())
        assert labels.count() == page.locator("#leaderboard .name").count()
        boxes = labels.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().toJSON())")
        for one, other in combinations(boxes, 2):
            assert any(a["right"] <= b["left"] or a["bottom"] <= b["top"] for a, b in ((one, other), (other, one)))
        assert {"A", "T"} & {*page.locator("#cost .edge i").all_inner_texts()}


def test_shares_by_category_agree_with_their_counts(varied):
    cells = [re.match(r"([\d.]+)\s+(\d+) of (\d+)", text) for text in varied.locator(".heat").all_inner_texts()]
    assert cells and all(cell[1] == f"{int(cell[2]) / int(cell[3]):.3f}" for cell in cells)


@pytest.mark.parametrize("name", ["varied", "broken", "replay"])
def test_a_thumb_can_hit_every_control_and_no_flag_is_split(visit, name):
    page = visit(name, 360)
    measure = "(all) => all.filter((one) => one.checkVisibility()).map((one) => one.getBoundingClientRect().height)"
    assert min(page.locator("button, select, input, summary, nav a").evaluate_all(measure)) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("nav a").evaluate_all("(all) => all.every((one) => one.scrollWidth <= one.clientWidth)")
    flags = page.locator("header .flag").evaluate_all("(all) => all.map((one) => one.getClientRects().length)")
    assert flags == [1] * len(re.findall("--[a-z]", page.inner_text("header")))


def test_a_clear_winner_is_recommended_beside_its_seeds_and_the_cells_that_failed(visit):
    page = visit("winner")
    assert re.match(r"Ship .*sharp.*: it scores F1 1\.000", page.inner_text("h1"))
    assert "sharp" in page.inner_text("#leaderboard tr.best") and page.locator(".tag.recommended").count() == 1
    assert page.locator("#seeds tbody td").all_inner_texts() == ["2", "1.000", "0.000", "1.000", "1.000"]
    page.locator("#unfinished summary").click()
    failed = page.locator("#unfinished p:visible").all_inner_texts()
    assert len(failed) == 2 and all(re.match(r".*closed, seed \d: .*repl", line) for line in failed)
    assert "closed" not in page.inner_text("#leaderboard")
    assert page.inner_text("#count") == "No errors to show."


def test_a_broken_goal_is_in_the_headline_and_on_its_figure(visit):
    page = visit("broken")
    assert "breaks the goal on the test rows: FPR is 1.000, against --max-fpr 0.2" in page.inner_text("h1")
    assert page.locator("#leaderboard tbody tr").first.locator(".broken").inner_text().startswith("1.000")
    assert page.locator(".tag.recommended").count() == 0


def test_bad_replies_are_one_warning_and_a_kind_of_error(varied):
    assert varied.text_content("header").count("Rows without a verdict") == 1
    varied.locator("#errors [data-chooser]").select_option(label="cot")
    varied.select_option("#kind", "bad reply")
    varied.locator(f"{SHOWN} summary").click()
    assert "No verdict:" in varied.inner_text(SHOWN) and "decided by" not in varied.inner_text(SHOWN)


def test_a_kept_program_does_not_read_as_a_new_one(visit):
    page = visit("kept")
    assert page.inner_text("h1").startswith("Keep the starting program")
    assert page.inner_text(".facts b") == "direct, unchanged"
    assert "the starting program" in page.locator("#leaderboard tbody tr").first.inner_text()
    assert "best, but not used" in page.inner_text("#instructions") and "chosen" not in page.inner_text("#instructions")


def test_the_count_is_of_all_the_errors_where_the_page_holds_fewer(visit):
    page = visit("errors")
    total = int(re.fullmatch(r"Showing 200 of (\d+)\.", page.inner_text("#count"))[1])
    assert total > 200 and f"it holds 200 of these {total} errors" in page.inner_text("#errors .warning")


def test_a_replay_shows_the_chosen_users_day_and_what_each_limit_stopped(visit):
    page = visit("replay")

    def timeline():
        return [" ".join(text.split()) for text in page.locator(".moments li:visible").all_inner_texts()]

    assert timeline() == [
        "09:00 told The parcel is at the depot.",
        "09:30 dropped The parcel is at the depot. This user was just told it.",
        "23:00 held The library loan runs out. Held by quiet hours, and told at 07:00 on 2025-03-04.",
        "23:30 urgent The kitchen is on fire. Urgent, so it passed quiet hours.",
    ]
    page.select_option("#day", "2025-03-04")
    page.select_option("#silent", "shown")
    assert [line[:12] for line in timeline()] == ["07:00 told T", "12:00 silent"]
    page.select_option("#user", label=MARKUP)
    assert timeline() == [f"10:00 told {MARKUP}"] and page.locator("script").count() == 1
    table = page.locator("#days table").first
    first_day = zip(*(table.locator("tr").nth(n).locator("> *").all_inner_texts() for n in (0, 1)), strict=True)
    assert (
        dict(first_day).items()
        >= {"With no limit": "4", "repeat": "1", "quiet_hours": "1", "Interruptions": "2"}.items()
    )
    assert_legible_in_both_themes(page)
