"""Tighten a reply's JSON schema, and compile it with llguidance, which then says which tokens may come next.

A reply that follows the tightened schema is sure to validate, and to end.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher, LLTokenizer

from ise_dspy.errors import InputError

Schema = dict[str, Any]

MAX_DEPTH = 16
DEFAULT_MAX_LENGTH = 1500
DEFAULT_MAX_ITEMS = 5
NOT_BLANK = r"^[^\s\x00-\x1f]"
# A character may take a token for each of its four bytes, and each quotation mark may take one more.
TOKENS_PER_CHARACTER = 4
TOKENS_PER_NUMBER = 6
# Replies are laid out as `json.dumps` lays out the demos. A small model writes junk where the two differ.
LAYOUT: Any = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "json_allowed_escapes": '"\\n',
}


@dataclass(frozen=True)
class Grammar:
    """`matcher` stands at the start of a reply, and is copied for each."""

    matcher: LLMatcher
    closing_tokens: int
    decides: bool


@lru_cache(maxsize=32)
def compile_grammar(schema_json: str, vocabulary: LLTokenizer, string_share: float) -> Grammar:
    schema = tighten(json.loads(schema_json), string_share=string_share)
    grammar = LLMatcher.grammar_from_json_schema(schema, overrides=LAYOUT)
    matcher = LLMatcher(vocabulary, grammar, log_level=0)
    if matcher.is_error():
        cause = matcher.get_error().splitlines()[0]
        raise InputError(f"The embedded model cannot follow the reply's schema: {cause}. Simplify the output types.")
    closing = closing_tokens(schema, lambda text: len(vocabulary.tokenize_str(text)))
    return Grammar(matcher, closing, decides="decision" in schema.get("properties", {}))


def tighten(schema: Schema, *, string_share: float = 1.0) -> Schema:
    """A schema without `$ref` that allows a subset of `schema`'s values, with strings cut to `string_share`."""

    def visit(node: Any, depth: int) -> Any:
        if not isinstance(node, dict):
            return node
        if depth > MAX_DEPTH:
            raise InputError(f"The reply's schema is recursive, or more than {MAX_DEPTH} levels deep. Flatten it.")
        node = {key: value for key, value in node.items() if key not in ("$defs", "definitions")}
        if "$ref" in node:
            return visit({**_resolve(schema, node.pop("$ref")), **node}, depth + 1)
        for key in node.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
            node[key] = [visit(part, depth + 1) for part in node[key]]
        for key in node.keys() & {"items", "additionalProperties"}:
            node[key] = visit(node[key], depth + 1)
        if "properties" in node:
            node["properties"] = {name: visit(part, depth + 1) for name, part in node["properties"].items()}
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node if node.keys() & {"enum", "const"} else node | _bounds(node, string_share)

    return visit(schema, 0)


def _resolve(root: Schema, reference: str) -> Schema:
    try:
        for key in reference.removeprefix("#").split("/")[1:]:
            root = root[key]
    except KeyError:
        raise InputError(f"The reply's schema refers to {reference}, which it lacks. Define it in $defs.") from None
    return root


def _bounds(node: Schema, string_share: float) -> Schema:
    match node.get("type"):
        case "string" if not node.keys() & {"pattern", "format"} and node.get("maxLength") != 0:
            shortest = max(node.get("minLength", 0), 1)
            longest = max(round(node.get("maxLength", DEFAULT_MAX_LENGTH) * string_share), shortest)
            return {"minLength": shortest, "maxLength": longest, "pattern": NOT_BLANK}
        case "number":
            return {"multipleOf": node.get("multipleOf", 0.01)}
        case "array":
            # With a fixed length, lists that must be equally long always are.
            return {"maxItems": node.get("minItems") or node.get("maxItems", DEFAULT_MAX_ITEMS)}
    return {}


def closing_tokens(schema: Any, count: Callable[[str], int]) -> int:
    """Tokens enough to finish a reply from any point, if each string and list that is open ends as soon as it may."""
    if not isinstance(schema, dict):
        return 0
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return max(len(json.dumps(value, ensure_ascii=False).encode()) for value in values)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return max(closing_tokens(choice, count) for choice in choices)
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {}).items()
            return 2 + sum(count(f', "{name}": ') + closing_tokens(part, count) for name, part in fields)
        case "array":
            items = [*schema.get("prefixItems", []), *[schema.get("items")] * max(schema.get("minItems", 0), 1)]
            return 2 + sum(2 + closing_tokens(item, count) for item in items)
        case "string":
            return 2 + TOKENS_PER_CHARACTER * schema.get("minLength", 1)
    return TOKENS_PER_NUMBER
