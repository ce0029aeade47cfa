"""The manual says what the product does."""

import re
from pathlib import Path

import pytest

from ise_dspy.deliberators.variants import DEFAULT_VARIANT
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import Options
from tests.cli_reference import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_line_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text(encoding="utf-8") == reference(), "Run `make docs`."


def test_help_names_the_real_defaults():
    shown = " ".join(reference().split())
    assert f"{Options().optimiser} (the default)" in shown
    assert f"The default is {Options().effort}." in shown
    assert f"[default: {DEFAULT_VARIANT}]" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_use_real_flags(page):
    text = page.read_text(encoding="utf-8")
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    commands = re.findall(r"(?m)^(?:\.venv/bin/)?ise .*", text.replace("\\\n", " "))
    assert set(re.findall(r"--[a-z][a-z0-9-]*", " ".join(commands))) <= set(re.findall(r"--[a-z0-9-]+", reference()))


def test_every_optimiser_setting_is_documented():
    page = (ROOT / "docs/compile.md").read_text(encoding="utf-8")
    for name, optimiser in OPTIMISERS.items():
        line = next(line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
        assert all(f"`{setting}`" in line for setting in optimiser.model_fields)
