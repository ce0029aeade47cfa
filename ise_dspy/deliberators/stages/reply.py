"""Read a model's reply. Nothing is guessed or patched up: a reply either is the model's own answer or is unusable."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from dspy.signatures import SignatureMeta
from pydantic import BaseModel, ValidationError

from .schema import question_keys, reply_model
from .speech import TYPES

_OPENING = re.compile(r'\{\s*"')
_MAX_OPENINGS = 200


class UnusableError(ValueError):
    """Why a reply cannot be used, in words that suit both the model and the user."""


def read_reply(text: str, signature: SignatureMeta, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The signature's outputs, within their limits."""
    answer = _own_answer(text, signature, inputs)
    try:
        outputs = dict(reply_model(signature, question_keys(inputs)).model_validate(answer))
    except ValidationError as error:
        problem = error.errors()[0]
        raise UnusableError(f"{'.'.join(map(str, problem['loc']))[:80]}: {problem['msg']}") from None
    for name, field in signature.output_fields.items():
        if field.annotation == TYPES["numbered_arguments"]:
            outputs[name] = dict(outputs[name])
    if {"questions", "arguments"} <= outputs.keys() and len(outputs["questions"]) != len(outputs["arguments"]):
        raise UnusableError(f"it has {len(outputs['arguments'])} arguments for {len(outputs['questions'])} questions")
    return outputs


def _own_answer(text: str, signature: SignatureMeta, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The one JSON object that the model wrote as its answer: not in its thinking, and not a quotation."""
    if _is_one_object(text):
        return next(_objects(text))
    text, given = _after_thinking(text), list(_texts(inputs))
    if _is_one_object(text) and not any("</think>" in value for value in given):
        return next(_objects(text))
    # Amid prose, or after a tag that was itself quoted, an object that stands in the inputs may be a forgery's echo.
    quoted = [found for value in given for found in _objects(value, nested=True)]
    answers = [found for found in _objects(text) if found.keys() & signature.output_fields.keys()]
    answers = [found for found in answers if found not in quoted]
    if not answers:
        raise UnusableError("it holds no JSON object of its own with the keys that were asked for")
    if any(found != answers[0] for found in answers):
        raise UnusableError("it holds several different answers")
    return answers[0]


def _texts(value: Any) -> Iterator[str]:
    """Every text in the inputs. An earlier stage may have passed a forgery on inside its own words."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | BaseModel | list):
        for part in value if isinstance(value, list) else dict(value).values():
            yield from _texts(part)


def _is_one_object(text: str) -> bool:
    text = text.strip().removeprefix("```json").strip("`").strip()
    try:
        return bool(_OPENING.match(text)) and isinstance(_DECODER.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def _after_thinking(text: str) -> str:
    # Some chat templates write the opening tag themselves, so only the closing one is certain to be here.
    answer = text.rpartition("</think>")[2]
    if answer.lstrip().startswith("<think>"):
        raise UnusableError("its thinking never ends in an answer")
    return answer


def _objects(text: str, *, nested: bool = False) -> Iterator[dict[str, Any]]:
    """Each JSON object in a text. In a reply, that is each outermost one among the first few hundred."""
    end = 0
    for opening in islice(_OPENING.finditer(text), None if nested else _MAX_OPENINGS):
        if nested or opening.start() >= end:
            try:
                found, end = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Quoted text that breaks out of its string shows as a repeated key, and must not win by coming last."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
