"""Replies that fit a request's schema, and small models for tests that care about HTTP more than about judgement."""

import itertools
import json
import math
import re
import threading
from collections.abc import Callable
from typing import Any

from tests.simulated.server import Reply, text_of

Model = Callable[[dict], str | Reply]


def fill(schema: dict, /, **fields: Any) -> dict:
    """A minimal valid object for `schema`, in its order. Those of `fields` that it names are used as given."""
    properties = resolve(schema, schema).get("properties", {})
    return {name: fields[name] if name in fields else minimal(part, schema) for name, part in properties.items()}


def resolve(part: dict, root: dict) -> dict:
    """Follow references, and take the first choice that is not null."""
    if reference := part.get("$ref"):
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        return resolve(target, root)
    if choices := part.get("anyOf") or part.get("oneOf") or part.get("allOf"):
        return resolve(next((choice for choice in choices if choice.get("type") != "null"), choices[0]), root)
    return part


def minimal(part: dict, root: dict) -> Any:
    part = resolve(part, root)
    if "const" in part:
        return part["const"]
    if "enum" in part:
        return part["enum"][0]
    kind = part.get("type", "object" if "properties" in part else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: minimal(child, root) for name, child in part.get("properties", {}).items()}
        case "array":
            return [minimal(part.get("items", {}), root) for _ in range(part.get("minItems", 0))]
        case "string":
            return "text".ljust(part.get("minLength", 0), ".")[: part.get("maxLength")]
        case "integer":
            return math.ceil(_number(part))
        case "number":
            return float(_number(part))
        case "boolean":
            return False
    return None


def _number(part: dict) -> float:
    highest = part.get("maximum", part.get("exclusiveMaximum", math.inf))
    if "exclusiveMinimum" in part:
        return min(part["exclusiveMinimum"] + 1, (part["exclusiveMinimum"] + highest) / 2)
    return part.get("minimum", 0 if highest > 0 else highest - 1)


def schema_of(request: dict) -> dict:
    """The reply's schema, from `response_format` or else from the skeleton that ends the system message."""
    if schema := (request.get("response_format") or {}).get("json_schema", {}).get("schema"):
        return schema
    last_line = text_of(request["messages"][0]).rstrip().rpartition("\n")[2]
    try:
        return _describe(json.loads(last_line[last_line.find("{") :]))
    except ValueError:
        return _describe({"decision": "ACT|ABSTAIN", "probability": 0.0})


def _describe(skeleton: Any) -> dict:
    match skeleton:
        case dict():
            return {"type": "object", "properties": {name: _describe(value) for name, value in skeleton.items()}}
        case [first, *_]:
            return {"type": "array", "items": _describe(first), "minItems": len(skeleton)}
        case str() if re.fullmatch(r"\w+(\|\w+)+", skeleton):
            return {"enum": skeleton.split("|")}
    return {"type": {bool: "boolean", int: "integer", float: "number", list: "array"}.get(type(skeleton), "string")}


def scripted(**fields: Any) -> Model:
    """A model that answers every request with these fields, and fills in the rest of the schema."""
    return lambda request: json.dumps(fill(schema_of(request), **fields), ensure_ascii=False)


def in_turn(*turns: str | Reply | Model) -> Model:
    """A model that gives each reply, or asks each model, in turn, and then repeats the last."""
    remaining = itertools.chain(turns, itertools.repeat(turns[-1]))
    lock = threading.Lock()

    def model(request: dict) -> str | Reply:
        with lock:
            turn = next(remaining)
        return turn(request) if callable(turn) else turn

    return model
