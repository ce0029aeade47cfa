import json
from contextlib import suppress

import pytest

from ise_dspy.errors import OutageError, TooLongError
from ise_dspy.models.negotiation import ModelWarning
from tests.models.calls import SCHEMA, VERDICT, decide, in_threads, metered, rows, verdict
from tests.simulated.server import Fault, Reply, Server


def form(body):
    return body.get("response_format", {}).get("type")


def refusing(offends, message, status=400):
    return Server(verdict, fault=lambda index, body: Fault(status, message) if offends(body) else None)


@pytest.mark.parametrize(
    ("offends", "message", "status", "refusals", "left"),
    [
        (lambda body: form(body) == "json_schema", "json_schema is not supported", 400, 1, "json_object"),
        (lambda body: form(body) == "json_schema", "Failed to parse grammar", 500, 1, "json_object"),
        (form, "Unknown parameter: response_format", 422, 2, None),
        (lambda body: "logprobs" in body, "logprobs are not supported", 400, 1, "json_schema"),
        (lambda body: "logprobs" in body, "You are not allowed to request logprobs", 403, 1, "json_schema"),
        (lambda body: "temperature" in body, "temperature is fixed when thinking", 400, 1, "json_schema"),
        (lambda body: "max_tokens" in body, "'max_tokens' is not supported", 400, 1, "json_schema"),
        (lambda body: "chat_template_kwargs" in body, "Unrecognized: chat_template_kwargs", 400, 1, "json_schema"),
    ],
)
def test_a_refused_feature_is_dropped_once_for_all_threads(offends, message, status, refusals, left):
    with refusing(offends, message, status) as server:
        model, meter = metered(server)
        with pytest.warns(ModelWarning, match=f"{message}.*from now on"):
            assert [reply.text for reply in in_threads(lambda row: decide(model, row), rows(20))] == [VERDICT] * 20
        assert meter.usage.calls == server.count == 20 + refusals + 1  # The last shows that it was no fluke.
        decide(metered(server)[0], "A new connection remembers.")
    assert server.count == 22 + refusals
    last = server.requests[-1]
    assert form(last) == left
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 2048


@pytest.mark.parametrize("field", ["response_format", "logprobs", "temperature", "max_tokens"])
def test_a_refusal_that_names_nothing_costs_only_the_guilty_feature(field):
    with refusing(lambda body: field in body, "Bad request") as server:
        model, _ = metered(server)
        assert [reply.text for reply in in_threads(lambda row: decide(model, row), rows(20))] == [VERDICT] * 20
    assert server.count <= 20 + 10
    assert {"response_format", "logprobs", "temperature", "max_tokens"} - server.requests[-1].keys() == {field}


def test_a_feature_first_used_late_is_still_tried_by_one_thread():
    with refusing(lambda body: "logprobs" in body, "no logprobs") as server:
        model, _ = metered(server)
        model("A plain call succeeds first.")
        in_threads(lambda row: decide(model, row), rows(20))
    assert server.count == 23


def test_one_refused_value_leaves_the_feature_to_other_calls():
    hard = SCHEMA | {"title": "hard"}
    with refusing(lambda body: "hard" in str(body), "The schema is too complex") as server:
        model, _ = metered(server)
        for row, schema in zip(rows(4), [SCHEMA, hard, hard, SCHEMA], strict=True):
            decide(model, row, schema)
    assert list(map(form, server.requests[-2:])) == ["json_object", "json_schema"] and server.count == 6


def test_thinking_that_was_asked_for_is_not_dropped_silently():
    with refusing(lambda body: True, "x does not support thinking") as server:
        with pytest.raises(OutageError, match="does not support thinking"):
            decide(metered(server, "ollama/x", thinking=True)[0])
        assert all(body["reasoning_effort"] == "medium" for body in server.requests)


def test_a_server_that_refuses_everything_is_an_error_and_teaches_nothing():
    with refusing(lambda body: True, "Bad request") as server:
        with pytest.raises(OutageError, match="refused the request: Bad request"):
            decide(metered(server)[0], "odd")
        server.fault = None
        decide(metered(server)[0])
    assert form(server.requests[-1]) == "json_schema" and server.requests[-1]["logprobs"]


@pytest.mark.parametrize("message", ["temperature must be at most 2", "logprobs: try later", "Bad request"])
@pytest.mark.parametrize("flukes", [{0}, {0, 1, 2, 3}, {5}, {5, 6}])
def test_a_refusal_that_does_not_repeat_costs_no_feature(message, flukes, recwarn):
    with Server(verdict, fault=lambda index, body: Fault(400, message) if index in flukes else None) as server:
        for row in rows(8):
            with suppress(OutageError):
                decide(metered(server)[0], row)
    kept = {row: body for body in server.requests for row in rows(8) if row in str(body)}
    assert all(body.keys() == server.requests[0].keys() and form(body) == "json_schema" for body in kept.values())
    assert not [warning for warning in recwarn if warning.category is ModelWarning]


def test_what_has_worked_is_dropped_for_good_only_when_a_second_call_is_refused_it():
    with refusing(lambda body: "odd" in str(body) and "temperature" in body, "temperature is not allowed") as server:
        model, _ = metered(server)
        for row in ("plain 1", "odd 1", "plain 2", "odd 2", "odd 3", "plain 3"):
            decide(model, row)
    assert ["temperature" in body for body in server.requests if "plain" in str(body)] == [True, True, False]


def test_the_command_line_tells_of_a_dropped_feature_once(serve, ise_cli, sim_file):
    server = serve(fault=lambda index, body: "temperature" in body and Fault(400, "temperature is fixed"))
    result = ise_cli("decide", "direct", "--input", sim_file(5), *server.flags)
    assert result.exit_code == 0 and result.stderr.count("Warning: openai/simulated refused the temperature") == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda index, body: body.get("logprobs") and Fault(400, "logprobs are not supported"), "refused to give log"),
        (None, "replied without log"),
    ],
)
def test_log_probabilities_that_a_readout_needs_are_never_done_without(fault, cause):
    top = [{"token": VERDICT, "logprob": 0.0, "top_logprobs": [{"token": "x", "logprob": -9.0}]}]
    with Server(verdict, fault=fault) as server:
        decide(metered(server)[0])  # Another program does without them, and caches its reply.
        before = server.count
        with pytest.raises(OutageError, match=f"{cause}.*--optimiser none"):
            decide(metered(server)[0], needs_logprobs=True)
        server.fault, server.model = None, lambda body: Reply(VERDICT, logprobs=top)
        assert decide(metered(server)[0], needs_logprobs=True).logprobs
    assert {body["logprobs"] for body in server.requests[before:]} == {True}


@pytest.mark.parametrize(
    ("thinking", "message"),
    [
        (None, "This model only support stream mode, please enable the stream parameter to access the model."),
        (True, "parameter.enable_thinking only support stream call"),
    ],
)
def test_a_model_that_only_streams_is_streamed(thinking, message, monkeypatch):
    deltas = [{"reasoning_content": "Hm."}, {"content": VERDICT[:9]}, {"content": VERDICT[9:]}]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": "stop"}]}]
    chunks.append({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})
    events = [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]

    def streaming(index, body):
        whole = b"".join(events[:2] if index == 3 else [*events, b"data: [DONE]\n\n"])  # One stream breaks off.
        return Fault(200, whole) if body.get("stream") else Fault(400, message)

    monkeypatch.setenv("DASHSCOPE_API_KEY", "none")
    with Server(verdict, fault=streaming) as server:
        model, meter = metered(server, "dashscope/qwq-plus", thinking=thinking)
        assert [decide(model, row).text for row in rows(2)] == [VERDICT] * 2
    assert (server.count, meter.usage.input_tokens, form(server.requests[-1])) == (5, 14, "json_schema")


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 16384 tokens. However, you requested {total} tokens ({prompt} in the "
        "messages, {limit} in the completion). Please reduce the length of the messages or completion.",
        "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context length is 16384 "
        "tokens and your request has {prompt} input tokens ({limit} > 16384 - {prompt}).",
    ],
)
def test_a_reasoning_model_gets_the_room_that_a_small_context_has(message):
    def small(index, body):
        prompt, limit = len(str(body["messages"])), body["max_tokens"]
        said = message.format(prompt=prompt, limit=limit, total=prompt + limit)
        return prompt + limit > 16384 and Fault(400, {"object": "error", "message": said})

    with Server(verdict, fault=small) as server:
        model, _ = metered(server, "vllm/DeepSeek-R1-Distill-Qwen-7B")
        assert [decide(model, row).text for row in ("a", "b" * 10_000, "c")] == [VERDICT] * 3
        assert [body["max_tokens"] for body in server.requests] == [16384, 8192, 8192, 4096, 8192]
        with pytest.raises(TooLongError):
            decide(model, "d" * 20_000)
