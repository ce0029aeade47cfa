"""Compile a reply's schema with llguidance, which then says which tokens may come next."""

import json
from dataclasses import dataclass
from functools import lru_cache

from llguidance import LLMatcher, LLTokenizer

from ise_dspy.errors import InputError
from ise_dspy.models.embedded.schemas import closing_tokens, tighten


@dataclass(frozen=True)
class Grammar:
    """`matcher` stands at the start of a reply, and is copied for each."""

    matcher: LLMatcher
    closing_tokens: int
    decides: bool


@lru_cache(maxsize=32)
def compile_grammar(schema_json: str, vocabulary: LLTokenizer, string_share: float) -> Grammar:
    """Replies are laid out as `json.dumps` lays out the demos. A small model writes junk where the two differ."""
    schema = tighten(json.loads(schema_json), string_share=string_share)
    grammar = LLMatcher.grammar_from_json_schema(
        schema,
        overrides={
            "item_separator": ", ",
            "key_separator": ": ",
            "whitespace_flexible": False,
            "json_allowed_escapes": '"\\n',
        },
    )
    matcher = LLMatcher(vocabulary, grammar, log_level=0)
    if matcher.is_error():
        cause = matcher.get_error().splitlines()[0]
        raise InputError(f"The embedded model cannot follow the reply's schema: {cause}. Simplify the output types.")
    closing = closing_tokens(schema, lambda text: len(vocabulary.tokenize_str(text)))
    return Grammar(matcher, closing, decides="decision" in schema.get("properties", {}))
