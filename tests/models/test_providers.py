import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.errors import InputError, OutageError, TooLongError
from ise_dspy.models.connect import connect
from ise_dspy.models.features import without_keywords
from ise_dspy.models.providers import BOUNDS
from tests.models.calls import SCHEMA, VERDICT, decide, metered, verdict
from tests.models.dialects import Anthropic, Gemini, anthropic_error, gemini_error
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
        ("gemini-3.1-pro-preview", {"thinkingLevel": "low"}, 16384),
    ],
)
def test_what_gemini_is_sent(name, switch, limit):
    with Gemini() as server:
        model, meter = metered(server, f"gemini/{name}")
        assert decide(model).text == VERDICT
    config = server.requests[-1]["generationConfig"]
    assert (config["thinkingConfig"], config["maxOutputTokens"]) == (switch, limit)
    assert "minItems" in json.dumps(config["responseJsonSchema"]) and "maxLength" not in json.dumps(config)
    assert (server.paths[0], server.headers[0]["x-goog-api-key"]) == (
        f"/v1/models/{name}:generateContent",
        "gemini-key",
    )
    assert (meter.usage.calls, meter.usage.output_tokens) == (server.count, 12)


@pytest.mark.parametrize(
    ("dialect", "name", "ending", "finish_reason", "text"),
    [
        (Anthropic, "anthropic/claude", "max_tokens", "length", VERDICT),
        (Anthropic, "anthropic/claude", "refusal", "content_filter", ""),
        (Gemini, "gemini/gemini", "MAX_TOKENS", "length", VERDICT),
        (Gemini, "gemini/gemini", "SAFETY", "content_filter", ""),
        (Gemini, "gemini/gemini", "blocked", "content_filter", ""),
    ],
)
def test_how_a_reply_ended(dialect, name, ending, finish_reason, text):
    with dialect(ending=ending) as server:
        model, meter = metered(server, name)
        response = decide(model)
    assert (response.finish_reason, response.text, meter.stopped) == (finish_reason, text, False)


@pytest.mark.parametrize(
    ("provider", "fault", "error"),
    [
        ("anthropic", anthropic_error(401, "authentication_error", "invalid x-api-key"), OutageError),
        ("anthropic", anthropic_error(404, "not_found_error", "model: claude-9"), InputError),
        ("anthropic", anthropic_error(400, "invalid_request_error", "prompt is too long: 9 > 8"), TooLongError),
        ("anthropic", anthropic_error(400, "invalid_request_error", "Your credit balance is too low"), OutageError),
        ("gemini", gemini_error(404, "NOT_FOUND", "models/x is not found for API version v1beta"), InputError),
        ("gemini", gemini_error(400, "INVALID_ARGUMENT", "The input token count (9) exceeds 8"), TooLongError),
        ("gemini", gemini_error(429, "RESOURCE_EXHAUSTED", "quota", {"quotaId": "RequestsPerDay"}), OutageError),
        (
            "gemini",
            gemini_error(
                400,
                "INVALID_ARGUMENT",
                "API key not valid.",
                {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"},
            ),
            OutageError,
        ),
        ("dashscope", Fault(400, {"error": {"code": "Arrearage", "message": "Access denied"}}), OutageError),
        ("dashscope", Fault(400, "Range of input length should be [1, 30720]"), TooLongError),
        ("volcengine", Fault(404, {"error": {"code": "InvalidEndpointOrModel.NotFound", "message": "no"}}), InputError),
        ("ollama", Fault(404, "model 'x' not found"), InputError),
        ("vllm", Fault(400, {"object": "error", "message": "maximum context length is 8 tokens"}), TooLongError),
        ("llamacpp", Fault(400, "request (9 tokens) exceeds the available context size (8 tokens)"), TooLongError),
    ],
)
def test_a_providers_lasting_error_costs_one_request(provider, fault, error):
    with Anthropic(fault=lambda index, body: fault) as server, pytest.raises(error) as raised:
        decide(metered(server, f"{provider}/x")[0])
    assert (type(raised.value), server.count) == (error, 1)


def test_a_providers_passing_error_is_retried():
    per_minute = Fault(429, {"error": {"code": "insufficient_quota", "message": "Allocated quota exceeded"}})
    busy = gemini_error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", {"retryDelay": "0.01s"})
    overloaded = anthropic_error(529, "overloaded_error", "Overloaded")
    for name, server in {
        "dashscope/x": Server(verdict, fault=lambda index, body: per_minute if index == 0 else None),
        "gemini/x": Gemini(fault=lambda index, body: busy if index == 0 else None),
        "anthropic/x": Anthropic(fault=lambda index, body: overloaded if index == 0 else None),
    }.items():
        with server:
            assert (metered(server, name)[0]("hello"), server.count) == ([VERDICT], 2)


@pytest.mark.parametrize("word", ["word ", "提醒我"])
def test_a_prompt_that_ollama_cut_is_refused(word):
    cut = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 2050, "completion_tokens": 1}}
    with Server(verdict, fault=lambda index, body: Fault(200, cut)) as server:
        model, _ = metered(server, "ollama/x")
        assert model(word * 1500) == ["ok"]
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
