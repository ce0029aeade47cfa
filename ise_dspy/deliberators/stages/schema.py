"""The shape of a stage's reply: a pydantic model that enforces its limits, and the JSON schema that asks for it."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

from dspy.signatures import SignatureMeta
from pydantic import BaseModel, ConfigDict, create_model

from .speech import TYPES, Argument

Schema = dict[str, Any]

_TWENTIETHS = [step / 20 for step in range(21)]


def question_keys(inputs: Mapping[str, Any]) -> tuple[str, ...]:
    """The keys under which a call was handed α's questions, if it was."""
    questions = inputs.get("questions")
    return tuple(questions) if isinstance(questions, Mapping) else ()


@functools.lru_cache(maxsize=512)
def reply_model(signature: SignatureMeta, keys: tuple[str, ...] = ()) -> type[BaseModel]:
    """DSPy enforces no limit on a top-level field, so the outputs are validated together as one model.

    Numbered arguments must answer exactly the questions in `keys`.
    """
    fields: dict[str, Any] = {}
    for name, field in signature.output_fields.items():
        if field.annotation == TYPES["numbered_arguments"]:
            answers: dict[str, Any] = dict.fromkeys(keys, (Argument, ...))
            fields[name] = create_model("Answers", __config__=ConfigDict(extra="forbid"), **answers)
        else:
            fields[name] = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return create_model("Reply", **fields)


@functools.lru_cache(maxsize=512)
def reply_schema(
    signature: SignatureMeta, keys: tuple[str, ...] = (), *, narrow: bool = False, label: str | None = None
) -> Schema:
    """A strict schema with no references, which is what the most servers accept.

    `narrow` is for a repair: lists have one length and fractions are spelt out, so that a server whose grammar
    ignores a number's range, or that let two lists differ in length, cannot make the same mistake again.
    `label` is for a hinted bootstrap, and leaves no other decision.
    """
    whole = reply_model(signature, keys).model_json_schema()

    def inline(node: Schema) -> Schema:
        if "$ref" in node:
            return inline(whole["$defs"][node["$ref"].rpartition("/")[2]])
        node = {key: value for key, value in node.items() if key not in ("title", "description", "default", "$defs")}
        if "properties" in node:
            properties = {name: inline(part) for name, part in node["properties"].items()}
            return {
                "type": "object",
                "properties": properties,
                "required": [*properties],
                "additionalProperties": False,
            }
        if "items" in node:
            node["items"] = inline(node["items"])
        if isinstance(node.get("additionalProperties"), dict):
            node["additionalProperties"] = inline(node["additionalProperties"])
        for key in node.keys() & {"anyOf", "oneOf", "prefixItems"}:
            node[key] = [inline(part) for part in node[key]]
        if narrow and "minItems" in node:
            node["maxItems"] = node["minItems"]
        if narrow and node.get("type") == "number" and (node.get("minimum"), node.get("maximum")) == (0, 1):
            node["enum"] = _TWENTIETHS
        return node

    schema = inline(whole)
    if label in schema["properties"].get("decision", {}).get("enum", ()):
        schema["properties"]["decision"]["enum"] = [label]
    return schema
