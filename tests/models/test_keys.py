import base64
import traceback

import dspy
import pytest

from ise_dspy.errors import InputError, IseError
from ise_dspy.models.connect import connect
from tests.models.calls import echo, metered
from tests.simulated.server import Fault, Server

KEY = "planted/0123456789abcdef"


def shown(raised):
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("name", ["openai/sim", "openai/gpt-4o", "vllm/sim"])
def test_openais_key_goes_to_another_server_only_by_name(monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Server(echo) as server:
        metered(server, name)[0]("one")
        connect(dspy.LM(name, api_base=server.url))("two")
        metered(server, name, api_key_env="OPENAI_API_KEY")[0]("three")
    assert [KEY in str(headers) for headers in server.headers] == [False, False, True]


def test_a_planted_key_is_kept_nowhere(isolated_home):
    with Server(echo) as server:
        model = connect(dspy.LM("openai/x", api_base=server.url, api_key=KEY, extra_headers={"X-Key": KEY}))
        model("hello")
    (reply,) = isolated_home.rglob("*.json")
    kept = [reply.read_text(), model, model.kwargs, model.settings, model.options, model.dump_state()]
    assert KEY not in repr([*kept, model.engine.identity])


@pytest.mark.parametrize("status", [200, 400, 401, 402, 404, 413, 500])
@pytest.mark.parametrize(
    "body", [f"You sent {KEY}", f"{'x' * 290}{KEY}\x1b[2J".encode(), f"{'x ' * 245}{KEY}".encode()]
)
def test_a_key_that_the_server_echoes_is_not_shown(monkeypatch, status, body):
    monkeypatch.setenv("MINE", KEY)
    with Server(echo, fault=lambda *_: Fault(status, body)) as server, pytest.raises(IseError) as raised:
        metered(server, api_key_env="MINE", limits={"retry_for": 0})[0]("hello")
    assert KEY[:7] not in shown(raised)
    assert str(raised.value).isprintable() and len(str(raised.value)) < 600


def test_a_password_in_the_address_is_sent_and_never_shown():
    with Server(echo, fault=lambda *_: Fault(401, "me:hunter22 is wrong")) as server:
        model = connect("openai/x", api_base=server.url.replace("//", "//me:hunter22@"))
        with pytest.raises(IseError) as raised:
            model("hello")
    assert server.headers[0].get_all("Authorization") == [f"Basic {base64.b64encode(b'me:hunter22').decode()}"]
    assert "hunter22" not in shown(raised) + repr([model.options, model.engine.identity])


@pytest.mark.parametrize(
    "options",
    [
        {"api_key_env": KEY},
        {"api_key_env": "gsk_planted"},
        {"api_key_env": "BROKEN"},
        {"api_base": "ftp://me:planted@localhost"},
        {"api_base": "http://localhost/v1?key=planted"},
    ],
)
def test_a_key_in_the_wrong_place_is_not_repeated(monkeypatch, options):
    monkeypatch.setenv("BROKEN", f"{KEY}\nand a second line")
    with Server(echo) as server, pytest.raises(InputError) as raised:
        connect("openai/x", **{"api_base": server.url, **options})("hello")
    assert "planted" not in shown(raised) and server.count == 0
