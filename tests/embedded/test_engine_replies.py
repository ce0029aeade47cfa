"""Whatever the logits, a reply follows its schema and ends in time. The vocabulary is SmolLM2's; no weights load."""

import json
from typing import Annotated, Literal

import llguidance.hf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, StringConstraints
from transformers import AutoTokenizer

from ise_dspy.errors import InputError
from ise_dspy.models.embedded.checkpoint import find_checkpoint
from ise_dspy.models.embedded.grammar import compile_grammar
from ise_dspy.models.embedded.replies import SchemaReply

pytestmark = pytest.mark.embedded

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Question(BaseModel):
    question: Text
    weight: Fraction


class Verdict(BaseModel):
    decision: Literal["ACT", "ABSTAIN"]


class Speech(BaseModel):
    questions: list[Question] = Field(min_length=2, max_length=7)
    notes: list[str]
    aside: Text | None
    decision: Literal["ACT", "ABSTAIN"]
    probability: Fraction


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.fixture(scope="module")
def vocabulary():
    # By name, transformers would ask the Hub, and could move the cache's `main` to a revision that has no weights yet.
    folder = find_checkpoint("hf/HuggingFaceTB/SmolLM2-135M-Instruct").fetch()
    return llguidance.hf.from_tokenizer(AutoTokenizer.from_pretrained(folder))


def grammar_of(model, vocabulary):
    return compile_grammar(json.dumps(model.model_json_schema()), vocabulary, 0.4)


def write(vocabulary, grammar, logits, max_tokens=4096):
    reply = SchemaReply(vocabulary, grammar, max_tokens=max_tokens, temperature=0, seed=None)
    while not reply.finish_reason:
        reply.choose(logits(reply)[reply.allowed])
    return reply


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 99), spare=st.integers(0, 150), habit=st.sampled_from(["", " \n", "饕餮", '\\"', "0", ', "'])
)
def test_any_logits_give_a_valid_reply_within_the_limit(vocabulary, seed, spare, habit):
    random, grammar = np.random.default_rng(seed), grammar_of(Speech, vocabulary)
    bias = np.zeros(vocabulary.vocab_size)
    bias[vocabulary.tokenize_str(habit)] = 2
    reply = write(vocabulary, grammar, lambda _: bias + random.random(len(bias)), grammar.closing_tokens + spare)
    assert reply.finish_reason == "stop"
    assert len(reply.tokens) <= grammar.closing_tokens + spare
    speech = Speech.model_validate_json(reply.text)
    assert len(speech.questions) == 2
    assert all(len(each.question) <= 80 and each.weight == round(each.weight, 2) for each in speech.questions)


def test_a_limit_too_small_for_any_reply_is_reported(vocabulary):
    reply = write(vocabulary, grammar_of(Speech, vocabulary), lambda _: np.zeros(vocabulary.vocab_size), max_tokens=12)
    assert (reply.finish_reason, len(reply.tokens)) == ("length", 12)


@pytest.mark.parametrize(("word", "sign"), [("ACT", 1), ("ABSTAIN", -1)])
def test_the_decision_logit_is_the_top_level_decisions(vocabulary, word, sign):
    class Nested(BaseModel):
        decision: Literal["ACT", "ABSTAIN"]
        earlier: Verdict

    def logits(reply):
        values = np.zeros(vocabulary.vocab_size)
        values[vocabulary.tokenize_str("ACT" if "earlier" in reply.text else word)[0]] = 9
        return values

    reply = write(vocabulary, grammar_of(Nested, vocabulary), logits)
    assert reply.text == json.dumps({"decision": word, "earlier": {"decision": "ACT"}})
    assert 7 < sign * reply.decision_logit < 9.1


def test_a_schema_that_cannot_be_followed_is_refused(vocabulary):
    with pytest.raises(InputError, match="recursive"):
        grammar_of(Tree, vocabulary)
    with pytest.raises(InputError, match="cannot follow"):
        compile_grammar(json.dumps({"type": "array", "uniqueItems": True}), vocabulary, 1.0)
