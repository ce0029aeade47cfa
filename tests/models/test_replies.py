import json
from itertools import pairwise

import pytest
from dspy.lm15 import Message, Request, Response, Usage
from hypothesis import given, settings
from hypothesis import strategies as st

from ise_dspy.models.logprobs import thinned
from ise_dspy.models.replies import answer_only
from tests.models.calls import VERDICT, decide, metered
from tests.simulated.server import Reply, Server

DRAFT = '{"decision": "ABSTAIN"}'


def scored(text):
    return [{"token": letter, "logprob": -0.5, "top_logprobs": [{"token": "x", "logprob": -2.0}]} for letter in text]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(VERDICT, logprobs=scored(VERDICT)),
        Reply(f"<think>{DRAFT}</think>\n{VERDICT}", logprobs=scored(f"<think>{DRAFT}</think>\n{VERDICT}")),
        Reply(f"Perhaps {DRAFT}</think>{VERDICT}", logprobs=scored(f"Perhaps {DRAFT}</think>{VERDICT}")),
        Reply(VERDICT, reasoning=DRAFT, logprobs=scored(DRAFT + VERDICT)),
    ],
)
def test_text_and_tokens_are_the_answers_alone_fresh_or_cached(reply):
    with Server(lambda body: reply) as server:
        model, _ = metered(server)
        for response in (decide(model), decide(model)):
            assert response.text == "".join(token.token for token in response.logprobs) == VERDICT
            assert response.logprobs[0].top[0].logprob == -2.0


@pytest.mark.parametrize(
    ("reply", "text"),
    [(Reply(VERDICT[:9], "length"), ""), (Reply(f"<think>{DRAFT}", "length"), ""), (Reply("", "length"), "")],
)
def test_a_truncated_reply_says_so_and_is_cached(reply, text):
    with Server(lambda body: reply) as server:
        model, _ = metered(server)
        assert [(each.text, each.finish_reason) for each in (decide(model), decide(model))] == [(text, "length")] * 2
    assert server.count == 1


def test_free_text_that_was_cut_off_is_still_given():
    with Server(lambda body: Reply("Once upon a", "length")) as server:
        assert metered(server)[0]("Tell a story.") == ["Once upon a"]


@pytest.mark.parametrize("zero", [None, float("-inf")])
def test_a_token_that_the_schema_forbids_does_not_spoil_the_reply(zero):
    tokens = [{"token": VERDICT, "logprob": 0.0, "top_logprobs": [{"token": "x", "logprob": zero}]}]
    with Server(lambda body: Reply(VERDICT, logprobs=tokens)) as server:
        assert decide(metered(server)[0]).logprobs[0].top[0].logprob < -1000


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.integers(1, 60)))
def test_however_a_reply_is_split_the_decisions_tokens_keep_their_alternatives(cuts):
    text = '{"why": "in fact 提醒 is due", "decision": "ABSTAIN", "probability": 0.1}'
    spans = list(pairwise([0, *sorted(cuts), len(text)]))
    kept = thinned(scored(text[start:end] for start, end in spans))
    word = text.index("ABSTAIN")
    telling = [text[start:end] for start, end in spans if start == 0 or (start < word + 7 and end > word)]
    assert [token["token"] for token in kept if token.get("top_logprobs")] == telling
    assert "".join(token["token"] for token in kept) == text
    assert sum(token["logprob"] for token in kept) == -0.5 * len(spans)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "\n", "提醒", " "]) | st.text(max_size=3)).map("".join))
def test_a_tag_quoted_inside_a_json_reply_is_left_alone(quoted):
    text = json.dumps({"rationale": quoted}, ensure_ascii=False)
    request = Request(model="m", messages=(Message.user("Well?"),))
    assert answer_only(Response(None, "m", Message.assistant(text), "stop", Usage()), request).text == text
