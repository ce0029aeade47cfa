import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import ise_dspy as ise
from ise_dspy.data.log import opened
from ise_dspy.data.log_tables import DECISIONS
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
def model(serve):
    return serve(sensible)


@pytest.fixture
def direct(service, model):
    """A service on the `sensible` model, with no cache, so that every question reaches it."""
    return lambda **options: service("direct", **model.options | {"cache": False} | options)


@pytest.fixture
def clock(monkeypatch):
    """The wall clock stands still, until a test changes its `now`."""
    clock = SimpleNamespace(now=time.time() // 1)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def logged(log):
    def rows(place=log):
        with opened(place) as connection:
            return connection.execute(DECISIONS.select().order_by(DECISIONS.c.id)).all()

    return rows
