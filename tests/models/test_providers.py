import json

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.errors import TooLongError
from ise_dspy.models.connect import connect
from ise_dspy.models.negotiation import without_keywords
from ise_dspy.models.providers import BOUNDS
from tests.models.calls import SCHEMA, VERDICT, decide, echo, metered, verdict
from tests.models.dialects import Anthropic, Gemini, gemini_error
from tests.simulated.server import Fault, Server

ABSENT = None


@pytest.fixture(autouse=True)
def keys(isolated_home, monkeypatch):
    for provider in ("ANTHROPIC", "GEMINI", "DASHSCOPE", "ARK", "GROQ"):
        monkeypatch.setenv(f"{provider}_API_KEY", f"{provider.lower()}-key")


@pytest.mark.parametrize(
    ("name", "thinking", "fields"),
    [
        ("openai/gpt-4.1-mini", None, {"max_completion_tokens": 4096, "temperature": 0, "reasoning_effort": ABSENT}),
        ("openai/gpt-5.1", None, {"reasoning_effort": "none", "temperature": 0, "top_logprobs": 5}),
        ("openai/gpt-5.1", True, {"reasoning_effort": "medium", "temperature": ABSENT, "logprobs": ABSENT}),
        ("openai/gpt-5-mini", None, {"reasoning_effort": "minimal", "max_completion_tokens": 16384}),
        ("openai/o3", None, {"reasoning_effort": "low", "temperature": ABSENT, "max_tokens": ABSENT}),
        ("openai/qwen3", None, {"max_tokens": 2048, "chat_template_kwargs": {"enable_thinking": False}}),
        ("openai/deepseek-r1", None, {"max_tokens": 16384}),
        ("hosted_vllm/Qwen/Qwen3-8B", True, {"max_tokens": 16384, "chat_template_kwargs": {"enable_thinking": True}}),
        ("llamacpp/any", None, {"max_tokens": 2048, "top_logprobs": 5}),
        ("ollama_chat/qwen3:8b", None, {"max_tokens": 2048, "reasoning_effort": "none"}),
        ("dashscope/qwen-plus", None, {"max_tokens": 4096, "enable_thinking": False, "top_logprobs": 5}),
        ("dashscope/qwen-plus", True, {"max_tokens": 8192, "thinking_budget": 8192, "enable_thinking": True}),
        ("volcengine/doubao-seed-1-6", None, {"max_tokens": 4096, "thinking": {"type": "disabled"}}),
        ("volcengine/doubao-seed-1-6", True, {"max_tokens": ABSENT, "max_completion_tokens": 16384}),
        ("groq/llama-3.1-8b-instant", None, {"temperature": 0}),
    ],
)
def test_what_a_chat_provider_is_sent(name, thinking, fields):
    with Server(verdict) as server:
        assert decide(metered(server, name, thinking=thinking)[0]).text == VERDICT
    (body,) = server.requests
    assert {field: body.get(field) for field in fields} == fields
    assert body["model"] == name.partition("/")[2]
    assert body["response_format"]["json_schema"]["strict"]


@pytest.mark.parametrize(("name", "key"), [("dashscope/qwen-plus", "dashscope-key"), ("volcengine/ep-1", "ark-key")])
def test_the_usual_key_variable_is_read(name, key):
    with Server(verdict) as server:
        decide(metered(server, name)[0])
    assert server.headers[0]["Authorization"] == f"Bearer {key}"


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("openai/gpt-4o", "https://api.openai.com/v1"),
        ("dashscope/qwen-plus", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
        ("ollama/qwen3", "http://localhost:11434/v1"),
    ],
)
def test_a_name_alone_gives_the_address(name, address):
    assert connect(name).engine.endpoint.address == address


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions"])
def test_an_address_is_taken_as_people_write_it(ending):
    model = connect("ollama/x", api_base=f"http://localhost:1{ending}")
    assert model.engine.endpoint.address == "http://localhost:1/v1"


def test_prices_come_from_the_bundled_list_unless_private_or_given():
    assert connect("openai/gpt-4.1-mini").price == connect("openai/x", price="0.4, 1.6").price == (0.4, 1.6)
    assert connect("dashscope/qwen-flash").price == (0.05, 0.4)
    assert connect("openai/gpt-4.1-mini", api_base="http://localhost:1").price is None
    assert connect("openai/unheard-of").price is connect("ollama/llama3").price is None


@pytest.mark.parametrize(
    ("name", "thinking", "fields"),
    [
        ("claude-haiku-4-5", None, {"max_tokens": 4096, "temperature": 0, "thinking": ABSENT}),
        ("claude-haiku-4-5", True, {"temperature": ABSENT, "thinking": {"type": "enabled", "budget_tokens": 8192}}),
        ("claude-sonnet-4-6", True, {"max_tokens": 16384, "thinking": {"type": "adaptive"}}),
        ("claude-sonnet-5", None, {"temperature": ABSENT, "thinking": {"type": "disabled"}}),
    ],
)
def test_what_anthropic_is_sent(name, thinking, fields):
    with Anthropic() as server:
        model, meter = metered(server, f"anthropic/{name}", thinking=thinking)
        assert decide(model).text == VERDICT
    (body,) = server.requests
    assert {field: body.get(field) for field in fields} == fields
    assert body["output_config"]["format"]["schema"]["properties"]["decision"]["enum"] == ["ACT", "ABSTAIN"]
    assert (server.paths, server.headers[0]["x-api-key"]) == (["/v1/messages"], "anthropic-key")
    assert (meter.usage.input_tokens, meter.usage.output_tokens) == (30, 12)


@pytest.mark.parametrize(
    ("name", "switch", "limit"),
    [
        ("gemini-2.5-flash", {"thinkingBudget": 0}, 4096),
        ("gemini-3-flash-preview", {"thinkingLevel": "minimal"}, 16384),
        ("gemini-3-pro-preview", {"thinkingLevel": "low"}, 16384),
        ("gemini-3.1-pro-preview", {"thinkingLevel": "low"}, 16384),
    ],
)
def test_what_gemini_is_sent(name, switch, limit):
    with Gemini() as server:
        model, meter = metered(server, f"gemini/{name}")
        assert decide(model).text == VERDICT
    config = server.requests[-1]["generationConfig"]
    assert (config["thinkingConfig"], config["maxOutputTokens"]) == (switch, limit)
    assert config.get("temperature") == (0 if "2.5" in name else ABSENT)
    assert "minItems" in json.dumps(config["responseJsonSchema"]) and "maxLength" not in json.dumps(config)
    assert (server.paths[0], server.headers[0]["x-goog-api-key"]) == (
        f"/v1/models/{name}:generateContent",
        "gemini-key",
    )
    assert (meter.usage.calls, meter.usage.output_tokens) == (server.count, 12)


@pytest.mark.parametrize(
    ("dialect", "name", "ending", "finish_reason", "text"),
    [
        (Anthropic, "anthropic/claude", "max_tokens", "length", ""),
        (Anthropic, "anthropic/claude", "refusal", "content_filter", ""),
        (Gemini, "gemini/gemini", "MAX_TOKENS", "length", ""),
        (Gemini, "gemini/gemini", "SAFETY", "content_filter", ""),
        (Gemini, "gemini/gemini", "blocked", "content_filter", ""),
    ],
)
def test_how_a_reply_ended(dialect, name, ending, finish_reason, text):
    with dialect(ending=ending) as server:
        model, meter = metered(server, name)
        response = decide(model)
    assert (response.finish_reason, response.text, meter.stopped) == (finish_reason, text, False)


@pytest.mark.parametrize("word", ["word ", "提醒我", '{"a":12},', '"b c":[],'])
def test_a_prompt_that_ollama_cut_is_refused(word):
    cut = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 2050, "completion_tokens": 1}}
    with Server(verdict, fault=lambda index, body: Fault(200, cut)) as server:
        model, _ = metered(server, "ollama/x")
        assert model(word * 500) == ["ok"]
        with pytest.raises(TooLongError, match="OLLAMA_CONTEXT_LENGTH"):
            model(word * 4000)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*sorted(BOUNDS), "items", "properties", "note"]), min_size=1, max_size=4))
def test_stripping_bounds_keeps_properties_of_any_name(names):
    bounded, plain = SCHEMA["properties"]["probability"], {"type": "number"}
    for name in names:
        bounded = {"type": "array", "maxItems": 2, "items": {"properties": {name: bounded}}}
        plain = {"type": "array", "items": {"properties": {name: plain}}}
    assert without_keywords(bounded, BOUNDS) == plain


def test_gemini_3_gets_a_temperature_that_was_asked_for_and_the_lowest_level_that_it_takes():
    no_minimal = gemini_error(400, "INVALID_ARGUMENT", "Thinking level MINIMAL is not supported for this model.")
    with Gemini(fault=lambda index, body: "minimal" in str(body) and no_minimal) as server:
        model, _ = metered(server, "gemini/gemini-3.9-flash", temperature=0)
        model("one"), model("two")
    config = server.requests[-1]["generationConfig"]
    assert (config["thinkingConfig"], config["temperature"]) == ({"thinkingLevel": "low"}, 0)


DATED = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("variables", "own", "path"),
    [
        ({"AZURE_API_BASE": "ROOT/", "AZURE_API_KEY": "k", "AZURE_API_VERSION": "2024-10-21"}, {}, DATED),
        ({}, {"api_base": "ROOT", "api_key": "k", "api_version": "2024-10-21"}, DATED),
        ({"AZURE_API_KEY": "k"}, {"api_base": "ROOT/openai/deployments/mine", "api_version": "2024-10-21"}, DATED),
        ({"AZURE_OPENAI_ENDPOINT": "ROOT", "AZURE_OPENAI_API_KEY": "k"}, {}, "/openai/v1/chat/completions"),
        ({"AZURE_API_KEY": "k"}, {"api_base": "ROOT/openai/v1", "api_version": "v1"}, "/openai/v1/chat/completions"),
    ],
)
def test_azure_as_dspy_users_set_it_up(variables, own, path, monkeypatch):
    with Server(echo) as server:
        root = server.url.removesuffix("/v1")
        for name, value in variables.items():
            monkeypatch.setenv(name, value.replace("ROOT", root))
        lm = dspy.LM("azure/mine", **{name: value.replace("ROOT", root) for name, value in own.items()})
        assert connect(lm)("hello") == ["hello"]
    assert (server.paths, server.headers[0]["api-key"]) == ([path], "k")


def test_an_old_version_of_azures_api_gets_the_token_limit_by_its_old_name():
    unknown = Fault(400, "Unrecognized request argument supplied: max_completion_tokens")
    with Server(echo, fault=lambda index, body: "max_completion_tokens" in body and unknown) as server:
        model = connect(dspy.LM("azure/mine", api_base=server.url[:-3], api_key="k", api_version="2023-05-15"))
        assert model("one") + model("two") == ["one", "two"]
    assert server.requests[-1]["max_tokens"] == 4096


def test_two_azure_resources_with_one_deployment_name_share_no_reply(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    with Server(lambda body: "a") as one, Server(lambda body: "b") as other:
        for server, text in ((one, "a"), (other, "b"), (one, "a")):
            monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
            assert connect("azure/mine")("hello") == [text]
    assert one.count == other.count == 1
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    monkeypatch.setenv("AZURE_OPENAI_RESOURCE", "east")
    assert "https://east.openai.azure.com/openai/v1" in connect("azure/mine").engine.identity  # Nothing is sent.
