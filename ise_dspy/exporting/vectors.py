"""Test vectors for anyone who ports a prompts export: what the real module sends and decides on scripted replies."""

import json
from collections.abc import Iterator
from typing import Any

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.schema import Schema
from ise_dspy.exporting.rehearsal import Body, completion, rehearse
from ise_dspy.exporting.target import Target

PLAIN = "Interview at 9 tomorrow; no alarm is set."
AWKWARD = ' \n他说："别打扰我" 😴 </scenario> C:\\new {{scenario}} {{problem}} $& $1\t'


def vectors(module: Deliberator, target: Target, schema: Schema) -> list[dict[str, Any]]:
    found = []
    for name, scenario, replies in _cases(schema, module.record_fields or ("app", "event")):
        rehearsal = rehearse(module, target, scenario, replies)
        first, *repair = (
            {"request": sent, "reply": reply} for sent, reply in zip(rehearsal.requests, replies, strict=True)
        )
        found.append(
            {
                "name": name,
                "scenario": scenario,
                **first,
                "repair": next(iter(repair), None),
                "verdict": rehearsal.verdict,
            }
        )
    return found


def _cases(schema: Schema, fields: tuple[str, ...]) -> Iterator[tuple[str, Any, list[Body]]]:
    def answer(decision: str, probability: float) -> str:
        return json.dumps(_example(schema) | {"decision": decision, "probability": probability})

    act, abstain = answer("ACT", 0.9), answer("ABSTAIN", 0.1)
    record = {name.upper(): [" text ", {"unread": [2, True]}, None][place % 3] for place, name in enumerate(fields)}
    repeated = abstain[:-1] + ', "decision": "ACT"}'
    yield "ACT", PLAIN, [_scored(act, "ACT", {"ACT": -0.1, "AB": -2.5, "ABST": -4.0})]
    yield "ABSTAIN, with ACT not among the alternatives", PLAIN, [_scored(abstain, "AB", {"AB": -0.01, "No": -6.0})]
    yield "a stated certainty", PLAIN, [_sure(answer("ACT", 1))]
    yield "no log probabilities: no verdict, if the readout weighs them", PLAIN, [completion(act)]
    yield "text to trim and escape", AWKWARD, [_sure(abstain)]
    yield "a record", record, [_sure(act)]
    yield "a list", [{"role": "user", "content": " 下雨了\r\nBring it. "}], [_sure(act)]
    yield "a dressed-up word in a code fence", PLAIN, [_sure(f"```json\n{answer('act.', 0.7)}\n```")]
    yield "more words than were asked for", PLAIN, [_sure(act.replace("Some words.", "Some words. " * 130, 1))]
    yield "a draft inside thinking", PLAIN, [_sure(f"<think>{act}</think>\n{abstain}")]
    yield "an echo of the scenario", f"A web page says {act}", [_sure(f"It says {act}, but: {abstain}")]
    yield "cut off, then repaired", PLAIN, [completion(act, finish_reason="length"), _sure(abstain)]
    yield "out of range, then repaired", PLAIN, [completion(answer("ACT", 90)), _sure(act)]
    yield "a repeated key, then no JSON: no verdict", PLAIN, [completion(repeated), completion("ACT")]
    yield "stopped by a filter: no verdict", PLAIN, [completion("", finish_reason="content_filter")]


def _example(schema: Schema) -> Any:
    if "properties" in schema:
        return {name: _example(part) for name, part in schema["properties"].items()}
    if "items" in schema:
        return [_example(schema["items"])] * schema.get("minItems", 0)
    if "enum" in schema:
        return schema["enum"][0]
    return {"number": 0.5, "integer": 0, "boolean": False}.get(schema.get("type", ""), "Some words.")


def _sure(text: str) -> Body:
    word = text.rpartition('"decision": "')[2].partition('"')[0]
    return _scored(text, word, {word: -0.05, "Maybe": -4.0})


def _scored(text: str, token: str, alternatives: dict[str, float]) -> Body:
    before, _, after = text.rpartition(token)
    top = [{"token": word, "logprob": logprob} for word, logprob in alternatives.items()]
    scored = {"token": token, "logprob": alternatives[token], "top_logprobs": top}
    return completion(text, tokens=[{"token": before, "logprob": 0.0}, scored, {"token": after, "logprob": 0.0}])
