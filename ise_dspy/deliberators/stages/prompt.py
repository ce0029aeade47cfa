"""Render a stage's prompt. A stored program must keep sending the same bytes, so a test pins this format."""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from dspy.lm15 import Message
from dspy.signatures import SignatureMeta
from pydantic_core import to_jsonable_python

from .phrases import PHRASES, Language, Phrases
from .schema import Schema, reply_schema


def block(name: str, value: Any) -> str:
    """A value between tags. `</` is written `<\\/`, so no text can close its block and speak outside it."""
    text = value if isinstance(value, str) else one_line(value)
    escaped = text.replace("</", "<\\/")
    return f"<{name}>\n{escaped}\n</{name}>"


def blocks(names: Iterable[str], values: Mapping[str, Any]) -> str:
    return "\n".join(block(name, values[name]) for name in names if name in values)


def one_line(value: Any) -> str:
    """JSON as the embedded engine's grammar writes it: a small model copies its demos down to the spaces."""
    return json.dumps(as_json(value), ensure_ascii=False)


def as_json(value: Any) -> Any:
    """A user's own field may hold an object of any kind."""
    return to_jsonable_python(value, fallback=str)


def is_shown(demo: Mapping[str, Any], signature: SignatureMeta, *, partial: bool) -> bool:
    """A demo with a missing field teaches the model to omit it. Only a plain predictor keeps such a `partial` demo."""
    enough = any if partial else all
    return all(enough(name in demo for name in side) for side in (signature.input_fields, signature.output_fields))


def demo_messages(signature: SignatureMeta, demos: Iterable[Mapping[str, Any]], *, partial: bool) -> list[Message]:
    return [message for demo in demos for message in _demo_messages(signature, _Demo(demo.items()), partial)]


class _Demo(dict[str, Any]):
    """A copy that can key a cache. A demo whose values have been replaced is rendered anew."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(map(id, self.values())))


@functools.lru_cache(maxsize=512)
def _demo_messages(signature: SignatureMeta, demo: _Demo, partial: bool) -> tuple[Message, ...]:
    if not is_shown(demo, signature, partial=partial):
        return ()
    said = {name: demo[name] for name in signature.output_fields if name in demo}
    return Message.user(blocks(signature.input_fields, demo)), Message.assistant(one_line(said))


@functools.lru_cache(maxsize=512)
def system_message(signature: SignatureMeta, policy: str, language: Language) -> str:
    """The instructions, the policy, and a description of the reply that serves where a server takes no schema."""
    say = PHRASES[language]
    schema = reply_schema(signature, ("q1", "q2"))
    inputs = [f"- {name}: {description_of(field)}" for name, field in signature.input_fields.items()]
    outputs = [
        f"- {name}{_limits(schema['properties'][name], description_of(field), say)}: {description_of(field)}"
        for name, field in signature.output_fields.items()
    ]
    sections = [
        [signature.instructions],
        [say.policy, block("policy", policy)] if policy else [],
        [say.inputs, *inputs],
        [say.outputs, *outputs],
        [say.shape, one_line(_skeleton(schema))],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def description_of(field: Any) -> str:
    """DSPy writes `${name}` where there is none."""
    return re.sub(r"\A\$\{\w+\}\Z", "", str(field.json_schema_extra["desc"]))


def _limits(schema: Schema, description: str, say: Phrases) -> str:
    """A field's limits, unless its description already ends with them."""
    if "maxLength" in schema and description.endswith(say.one_text.format(most=schema["maxLength"])):
        return ""
    limits = (
        [say.items.format(least=schema.get("minItems", 0), most=schema["maxItems"])] if "maxItems" in schema else []
    )
    if lengths := _text_lengths(schema):
        limits.append(say.characters.format(most=min(lengths)))
    return f" ({', '.join(limits)})" if limits else ""


def _text_lengths(schema: Schema) -> list[int]:
    if "maxLength" in schema:
        return [schema["maxLength"]]
    parts = [schema["items"]] if "items" in schema else schema.get("properties", {}).values()
    return [length for part in parts for length in _text_lengths(part)]


def _skeleton(schema: Schema) -> Any:
    if "properties" in schema:
        return {name: _skeleton(part) for name, part in schema["properties"].items()}
    if "items" in schema:
        return [_skeleton(schema["items"])]
    if "enum" in schema:
        return "|".join(map(str, schema["enum"]))
    return {"number": 0.0, "integer": 0, "boolean": False}.get(schema.get("type", ""), "...")
