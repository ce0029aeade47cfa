"""Each provider's answer, met by one scenario among others, ends as its kind of fault should."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ise_dspy as ise
from ise_dspy.errors import TooLongError
from ise_dspy.models.faults import Fault as Sorted
from ise_dspy.models.faults import Kind, fault_in
from tests.models.answers import ANSWERS, FLAGGED, error
from tests.models.calls import verdict
from tests.models.dialects import Anthropic, Gemini
from tests.simulated.server import Fault, Server

# The error, its words, and the requests that it may cost. One that may be any row's also costs a control.
ROWS_OWN = {Kind.FILTERED, Kind.CUT_OFF, Kind.OFF_SCHEMA, Kind.TOO_LONG}
OUTCOMES = {
    Kind.FILTERED: (ise.BadReplyError, "content filter", 1),
    Kind.CUT_OFF: (ise.BadReplyError, "token limit", 2),
    Kind.OFF_SCHEMA: (ise.BadReplyError, "not following the schema", 2),
    Kind.TOO_LONG: (TooLongError, "too long", 1),
    Kind.TRANSIENT: (ise.OutageError, "unavailable after 10 attempts", 10),
    Kind.REFUSED: (ise.OutageError, "refused the request", 4),
    Kind.NO_CREDIT: (ise.OutageError, "out of credit", 1),
    Kind.BAD_KEY: (ise.OutageError, "refused the key", 1),
    Kind.NO_MODEL: (ise.InputError, "does not know the model", 1),
    Kind.NO_PATH: (ise.InputError, "no model", 1),
    Kind.RESPONSES_ONLY: (ise.InputError, "Responses API", 1),
    Kind.UNAVAILABLE: (ise.OutageError, "cannot be used here", 1),
}


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda one: f"{one.provider}-{one.status}-{one.kind and one.kind.name}")
def test_an_answer_ends_as_its_kind_should_and_leaves_nothing_behind(answer, monkeypatch):
    monkeypatch.setenv("MINE", "a-key")
    dialect = {"anthropic": Anthropic, "gemini": Gemini}.get(answer.provider, lambda: Server(verdict))
    with dialect() as server:
        program = ise.load("direct", model=f"{answer.provider}/x", api_base=server.url, api_key_env="MINE")
        program.decide("First.")
        before, server.fault = server.count, lambda index, body: Fault(answer.status, answer.body)
        if answer.kind is not None:
            kind, words, requests = OUTCOMES[answer.kind]
            with pytest.raises(kind, match=words):
                program.decide("Second.")
            assert server.count - before <= requests + (answer.kind not in ROWS_OWN) * (
                1 + (answer.kind is Kind.REFUSED)
            )
            server.fault = None
        assert program.decide("Second.").decision == "ACT"


def test_a_scenario_that_an_error_quotes_is_not_shown():
    assert "credit" not in fault_in(403, error("Flagged.", metadata=FLAGGED)).said


KEYS = st.sampled_from(["error", "choices", "candidates", "message", "code", "metadata", "finish_reason", "refusal"])
LEAVES = st.none() | st.integers() | st.floats() | st.text(max_size=5)
BODIES = st.recursive(LEAVES, lambda parts: st.lists(parts, max_size=2) | st.dictionaries(KEYS, parts, max_size=3))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from([200, 204, 301, 400, 418, 500, 599, 999]), BODIES)
def test_any_answer_is_sorted_and_no_error_passes_for_a_reply(status, body):
    fault = fault_in(status, body)
    assert isinstance(fault, Sorted) or (fault is None and status < 300)
