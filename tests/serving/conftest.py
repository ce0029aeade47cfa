from contextlib import ExitStack

import pytest

import ise_dspy as ise
from ise_dspy.data.log import DECISIONS, opened
from tests.serving.running import routine_rows, sensible
from tests.simulated.server import Server


@pytest.fixture(scope="session")
def screen_only(tmp_path_factory):
    """The file of a program with no model."""
    path = tmp_path_factory.mktemp("programs") / "screen.json"
    ise.compile("direct", routine_rows(), screen=True, max_mean_calls=0).save(path)
    return path


@pytest.fixture(scope="session")
def screened(tmp_path_factory):
    """The file of a program whose screen passes strangers on to `sensible`."""
    path = tmp_path_factory.mktemp("programs") / "screened.json"
    with Server(sensible) as server:
        model = {"model": "openai/simulated", "api_base": server.url, "cache": False}
        ise.compile("direct", routine_rows(), screen=True, optimiser="none", limit=60, **model).save(path)
    return path


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.db"


@pytest.fixture
def service(log):
    with ExitStack() as stack:
        yield lambda program, **options: stack.enter_context(ise.Service(program, **{"log": log} | options))


@pytest.fixture
def logged(log):
    def rows(place=log):
        with opened(place) as connection:
            return connection.execute(DECISIONS.select().order_by(DECISIONS.c.id)).all()

    return rows
