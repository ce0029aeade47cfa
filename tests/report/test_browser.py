"""The report in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

import ise_dspy as ise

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
