import functools
import gc
import json
import os
import signal
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from ise_dspy.cli import app
from ise_dspy.deliberators.tiers.encoder import default_for
from tests.simulated.judge import Judge
from tests.simulated.server import Server
from tests.simulated.world import scenarios

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

# The long files start first, so that no worker is left to run one alone at the end.
SLOWEST = ("test_tutorial", "embedded/", "optimise/", "sweeps/", "report/", "serving/", "exports/", "test_packaging")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [item.nodeid.startswith(f"tests/{start}") for start in SLOWEST], reverse=True)


def pytest_collection_finish():
    """The imported libraries hold a million objects, which the garbage collector need not scan again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_reaches_children():
    """A suite that runs in the background ignores Ctrl-C, and the processes that it starts would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    """Each test has a cache of its own, and none sees the developer's model or keys."""
    monkeypatch.setenv("ISE_HOME", str(tmp_path / "ise-home"))
    for name in list(os.environ):
        if name == "ISE_MODEL" or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    return tmp_path / "ise-home"


@pytest.fixture(autouse=True, scope="session")
def screens_of_words_alone():
    """An encoder costs seconds a compile, so a test that wants one names it, or uses `default_encoder`."""
    with patch("ise_dspy.fitting.encoding.default_for", lambda texts: "none"):
        yield


@pytest.fixture
def default_encoder(monkeypatch):
    monkeypatch.setattr("ise_dspy.fitting.encoding.default_for", default_for)


@pytest.fixture
def serve():
    """Start a simulated model. Its `.options` reach it from Python, and its `.flags` from the command line."""
    with ExitStack() as stack:

        def start(model=None, **settings):
            server = stack.enter_context(Server(model or Judge(), **settings))
            server.options = {"model": "openai/simulated", "api_base": server.url}
            server.flags = ["--model", "openai/simulated", "--api-base", server.url]
            return server

        yield start


@pytest.fixture(autouse=True, scope="session")
def commands_built_once():
    """Typer's runner would build every verb and flag again for each command."""
    with patch("typer.testing._get_command", functools.cache(get_command)):
        yield


@pytest.fixture
def ise_cli():
    """Run the `ise` command in this process. The result has `exit_code`, `stdout` and `stderr`."""

    def run(*arguments, input=None):
        return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)

    return run


@pytest.fixture
def sim_file(tmp_path):
    """Write rows, or that many simulated ones, as a JSONL file."""

    def write(rows=60, name="rows.jsonl"):
        rows = scenarios("exception", rows) if isinstance(rows, int) else rows
        path = tmp_path / name
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
        return path

    return write
