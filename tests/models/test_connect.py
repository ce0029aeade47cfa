import asyncio
import copy
import os
import subprocess
import sys
import warnings

import dspy
import pytest
from dspy.clients.base_lm import GLOBAL_HISTORY
from dspy.lm15 import Message, RateLimitError, Response, Usage

from ise_dspy.errors import InputError, OutageError
from ise_dspy.models.connect import DEFAULT_MODEL, connect
from ise_dspy.models.meter import Meter
from tests.models.calls import decide, echo, metered, verdict
from tests.simulated.server import Server


class Engine:
    def __init__(self, text, errors=()):
        self.text, self.errors = text, list(errors)

    def complete(self, request):
        if self.errors:
            raise self.errors.pop(0)
        usage = Usage(input_tokens=3, output_tokens=2)
        return Response(None, request.model, Message.assistant(self.text), "stop", usage)


@pytest.mark.parametrize(
    ("name", "options", "fix"),
    [
        ("opnai/gpt-4o", {}, "Did you mean 'openai'"),
        ("gpt-4o", {}, "PROVIDER/NAME"),
        ("openai/", {}, "PROVIDER/NAME"),
        ("", {}, "PROVIDER/NAME"),
        ("http://localhost:8080/v1", {}, "--api-base ADDRESS"),
        (7, {}, "a name or a dspy.LM"),
        ("hf/a/b", {"api_base": "http://localhost:1"}, "takes no --api-base"),
        ("openai/x", {"api_base": "localhost:8080"}, "http or https"),
        ("openai/x", {"api_base": ""}, "http or https"),
        ("openai/x", {"api_base": "http://localhost:port/v1"}, "http or https"),
        ("openai/x", {"api_base": "http://[::1/v1"}, "http or https"),
        ("openai/x", {"price": "0.4"}, "such as 0.4,1.2"),
        ("openai/x", {"price": "-1,2"}, "price"),
        ("openai/x", {"price": "nan,2"}, "price"),
        ("openai/x", {"temprature": 1}, "Did you mean 'temperature'"),
        (dspy.LM("openai/x", api_version="1"), {}, "api_version"),
    ],
)
def test_a_bad_name_or_option_is_refused_with_the_fix(name, options, fix):
    with pytest.raises(InputError, match=fix):
        connect(name, **options)


def test_the_default_model_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("ISE_MODEL", "ollama/qwen3")
    assert connect().model == "ollama/qwen3"


@pytest.mark.embedded
def test_the_default_model_is_embedded_and_free():
    meter = Meter()
    model = connect(max_tokens=4).bound(meter)
    assert (model.model, model.embedded, model.default_threads) == (DEFAULT_MODEL, True, 32)
    assert model("Say hello.") == model("Say hello.")
    assert (meter.usage.calls, meter.usage.cached_calls, meter.usage.cost) == (1, 1, 0)


def test_a_key_is_needed_at_the_first_call_and_not_before():
    with Server(echo) as server:
        model, meter = metered(server, "dashscope/qwen-plus")
        with pytest.raises(InputError, match="Set DASHSCOPE_API_KEY"):
            model("hello")
    assert server.count == meter.usage.calls == 0


def test_settings_rebuild_the_model_and_hold_no_endpoint():
    model = connect("openai/x", api_base="http://localhost:1/v1", api_key_env="MINE", thinking=True)
    assert model.settings == {"temperature": 0.0, "max_tokens": 16384, "thinking": True}
    assert connect("openai/x", **model.settings).settings == model.settings
    assert model.private and not connect("ollama/x").private


def test_a_model_is_returned_as_it_is_or_changed():
    with Server(echo) as server:
        model, meter = metered(server)
        assert connect(model) is connect(model, cache=True) is model
        connect(model, max_tokens=9)("hello")
    assert server.requests[0]["max_tokens"] == 9
    assert (meter.usage.calls, model.settings["max_tokens"]) == (1, 2048)


def test_an_address_in_the_environment_makes_the_model_private(monkeypatch):
    with Server(echo) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        model = connect("openai/gpt-4o-mini")
        assert model.private and model.price is None
        assert model("hello") == ["hello"]


def test_a_dspy_lm_reaches_chat_completions_with_its_settings():
    with Server(echo) as server:
        own = {"api_key": "mine", "top_p": 0.5, "extra_headers": {"X-Team": "a"}, "extra_body": {"min_p": 0.1}}
        meter = Meter()
        model = connect(dspy.LM("openai/x", api_base=server.url, max_tokens=50, **own)).bound(meter)
        assert model("hello") == ["hello"]
    assert server.requests[0].items() >= {"top_p": 0.5, "min_p": 0.1, "max_tokens": 50}.items()
    assert (server.headers[0]["Authorization"], server.headers[0]["X-Team"]) == ("Bearer mine", "a")
    assert model.private and meter.usage.calls == 1


def test_a_custom_engine_is_metered_and_retried():
    meter = Meter()
    model = connect(dspy.LM("mine", engine=Engine("yes", [RateLimitError("slow")])), price=(1, 2)).bound(meter)
    assert model("hello") == model("hello") == ["yes"]
    assert (meter.usage.calls, meter.usage.cached_calls, meter.usage.cost) == (2, 1, pytest.approx(7e-6))


def test_two_engines_of_one_name_share_no_reply():
    assert [connect(dspy.LM("mine", engine=Engine(text)))("hello") for text in "ab"] == [["a"], ["b"]]


def test_a_broken_engine_stops_the_run():
    meter = Meter()
    with pytest.raises(OutageError, match="KeyError"):
        connect(dspy.LM("mine", engine=Engine("", [KeyError("oops")]))).bound(meter)("hello")
    assert meter.stopped


def test_dspy_can_use_and_copy_a_model_quietly(capsys):
    history = len(GLOBAL_HISTORY)
    with Server(lambda body: '{"answer": "4"}') as server, warnings.catch_warnings(action="error"):
        model, meter = metered(server)
        with dspy.context(lm=copy.deepcopy(model), adapter=dspy.JSONAdapter()):
            assert dspy.Predict("question -> answer", n=3)(question="2+2?").completions.answer == ["4"] * 3
            assert asyncio.run(dspy.Predict("question -> answer").acall(question="3+1?")).answer == "4"
        assert len(model.copy(rollout_id=1, temperature=1.0)("hello", n=2)) == 2
        model.inspect_history()
    assert server.requests[0]["response_format"]["type"] == "json_schema"
    assert meter.usage.calls == server.count == 6
    assert (model.history, len(GLOBAL_HISTORY)) == ([], history)
    assert tuple(capsys.readouterr()) == ("", "")


def test_each_reply_has_a_receipt_and_no_raw_payload():
    with Server(verdict) as server:
        model, _ = metered(server, price="1,2")
        first, again = decide(model).provider_data, decide(model).provider_data
    cost = (server.input_tokens + 2 * server.output_tokens) / 1e6
    tokens = {"input_tokens": server.input_tokens, "output_tokens": server.output_tokens}
    assert first == {"receipt": {"cached": False, "seconds": first["receipt"]["seconds"], "cost": cost, **tokens}}
    assert again == {"receipt": first["receipt"] | {"cached": True}}


def test_a_local_model_causes_no_other_connection():
    script = """
import sys
def only_the_server(event, args):
    if event == "socket.getaddrinfo" and f"//{args[0]}:{args[1]}/" not in sys.argv[1]:
        print("tried", args[:2])
        raise OSError("not the server")
sys.addaudithook(only_the_server)
import dspy
from ise_dspy.models.connect import connect
with dspy.context(lm=connect("openai/x", api_base=sys.argv[1]), adapter=dspy.JSONAdapter()):
    print(dspy.Predict("question -> answer")(question="?").answer, connect("openai/gpt-4o").price is not None)
"""
    kept = {name: value for name, value in os.environ.items() if "LITELLM" not in name and "proxy" not in name.lower()}
    with Server(lambda body: '{"answer": "4"}') as server, Server(echo) as proxy:
        environment = kept | {"http_proxy": proxy.url}
        done = subprocess.run(
            [sys.executable, "-c", script, server.url], env=environment, capture_output=True, text=True
        )
    assert (done.stdout, done.stderr, proxy.count) == ("4 True\n", "", 0)


def test_options_and_the_meter_load_without_dspy():
    script = "import sys, ise_dspy.models.meter; sys.exit('dspy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
