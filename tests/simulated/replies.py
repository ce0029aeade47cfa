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


def fit(value: Any, part: dict, root: dict) -> Any:
    """`value` cut or padded to suit the schema, as constrained decoding would have it."""
    part = resolve(part, root)
    if isinstance(value, dict) and "properties" in part:
        return {name: fit(value.get(name), child, root) for name, child in part["properties"].items()}
    empty = minimal(part, root)
    if "enum" in part:
        return value if value in part["enum"] else empty
    match value, empty:
        case list(), dict():
            return fit({f"q{number}": item for number, item in enumerate(value, 1)}, part, root)
        case list(), list():
            items = [fit(item, part.get("items", {}), root) for item in value[: part.get("maxItems")]]
            return items + empty[len(value) :]
        case (dict() | list(), str()) if value:
            return fit(json.dumps(value, ensure_ascii=False), part, root)
        case str() | float(), str():
            return str(value).ljust(part.get("minLength", 0), ".")[: part.get("maxLength")]
        case float(), float():
            return min(max(value, part.get("minimum", value)), part.get("maximum", value))
    return value if type(value) is type(empty) else empty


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
    """The reply's schema, from `response_format`, or else from the system message's outline of the reply."""
    if schema := (request.get("response_format") or {}).get("json_schema", {}).get("schema"):
        return schema
    system = text_of(request["messages"][0])
    if outline := system.partition("Outputs will be a JSON object with the following fields.\n\n")[2]:
        return _describe_notes(json.JSONDecoder().raw_decode(outline)[0])
    last_line = system.rstrip().rpartition("\n")[2]
    try:
        return _describe(json.loads(last_line[last_line.find("{") :]))
    except ValueError:
        return _describe({"decision": "ACT|ABSTAIN", "probability": 0.0})


def _describe_notes(notes: dict[str, str]) -> dict:
    """DSPy's JSON adapter gives each field's type in a note."""
    properties, definitions = {}, {}
    for name, note in notes.items():
        if schema := note.partition("JSON schema: ")[2]:
            properties[name] = json.loads(schema)
            definitions |= properties[name].get("$defs", {})
        elif choices := note.partition("one of: ")[2]:
            properties[name] = {"enum": choices.split("; ")}
        else:
            kinds = {"single float": "number", "single int": "integer", "True or False": "boolean"}
            properties[name] = {"type": next((kind for words, kind in kinds.items() if words in note), "string")}
    return {"type": "object", "properties": properties, "$defs": definitions}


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
