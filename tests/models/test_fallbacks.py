import pytest

from ise_dspy.errors import OutageError
from tests.models.calls import SCHEMA, VERDICT, decide, in_threads, metered, rows, verdict
from tests.simulated.server import Fault, Server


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
        assert [reply.text for reply in in_threads(lambda row: decide(model, row), rows(20))] == [VERDICT] * 20
        assert meter.usage.calls == server.count == 20 + refusals
        decide(metered(server)[0], "A new connection remembers.")
    assert server.count == 21 + refusals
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
    assert server.count == 22


def test_one_refused_value_leaves_the_feature_to_other_calls():
    hard = SCHEMA | {"title": "hard"}
    with refusing(lambda body: "hard" in str(body), "The schema is too complex") as server:
        model, _ = metered(server)
        for row, schema in zip(rows(4), [SCHEMA, hard, hard, SCHEMA], strict=True):
            decide(model, row, schema)
    assert list(map(form, server.requests)) == [
        "json_schema",
        "json_schema",
        "json_object",
        "json_object",
        "json_schema",
    ]


def test_thinking_that_was_asked_for_is_not_dropped_silently():
    with refusing(lambda body: True, "x does not support thinking") as server:
        with pytest.raises(OutageError, match="does not support thinking"):
            decide(metered(server, "ollama/x", thinking=True)[0])
        assert server.count == 1


def test_a_server_that_refuses_everything_is_an_error_and_teaches_nothing():
    with refusing(lambda body: "odd" in str(body), "Bad request") as server:
        with pytest.raises(OutageError, match="refused the request: Bad request"):
            decide(metered(server)[0], "odd")
        decide(metered(server)[0])
    assert form(server.requests[-1]) == "json_schema" and server.requests[-1]["logprobs"]
