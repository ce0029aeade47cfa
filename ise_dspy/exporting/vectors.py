"""Test vectors for anyone who ports a prompts export: what the real module sends and decides on scripted replies."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.records import scenario_text
from ise_dspy.deliberators.stages.schema import Schema
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.terms import as_written, terms
from ise_dspy.deliberators.tiers.words import Words
from ise_dspy.exporting.dry_run import Body, completion, dry_run
from ise_dspy.exporting.target import Target

PLAIN = "Interview at 9 tomorrow; no alarm is set."
AWKWARD = ' \n他说："别打扰我" 😴 </scenario> C:\\new {{scenario}} {{problem}} $& $1\t'
UNUSUAL = "İSTANBUL ΟΔΟΣ Straße cafe\u0301 ½ ٣ 𠀀𝐀 ไทย カナ a_b it's __proto__ constructor"
WORDLESS = "?!"  # Out of distribution for any screen.
DANGERS = {"danger": "Dad isn’t moving.", "danger in Chinese": "厨房着火了", "a doubtful word": "It is hot."}
NO_CALL: Body = {"request": None, "reply": None}

Case = tuple[str, Any, list[Body]]


def words_of(cascade: Cascade | None) -> Words | None:
    return next((tier for tier in cascade.tiers if isinstance(tier, Words)), None) if cascade else None


def vectors(module: Deliberator, target: Target, schema: Schema | None) -> list[dict[str, Any]]:
    """A program with no model has no `schema`."""
    screen = words_of(module.calibration)
    cases = list(_screen_cases(screen, [_sure(_answer(schema, "ACT", 0.9))] if schema else [])) if screen else []
    if schema:
        cases += _model_cases(schema, PLAIN if module.screen(PLAIN).next else WORDLESS, module.record_fields)
    return [_vector(module, target, *case) for case in cases]


def _vector(module: Deliberator, target: Target, name: str, scenario: Any, replies: list[Body]) -> dict[str, Any]:
    requests, verdict = dry_run(module, target, scenario, replies)
    turns = [{"request": sent, "reply": reply} for sent, reply in zip(requests, replies, strict=False)]
    first, *repair = turns or [NO_CALL]
    vector = {"name": name, "scenario": scenario, **first, "repair": next(iter(repair), None)}
    if words := words_of(module.calibration):
        text = scenario_text(scenario, module.record_fields)
        score, known = module.screen(text).screen, [term in words.terms for term in set(terms(text))]
        assert score is not None
        familiarity = sum(known) / max(len(known), 1)
        vector["reading"] = {"logit": score.logit, "familiarity": familiarity, "stranger": score.out_of_distribution}
        vector["reading"]["alarm"] = score.alarm and score.alarm._asdict()
    return vector | {"verdict": verdict}


def _screen_cases(screen: Words, replies: list[Body]) -> Iterator[Case]:
    """Made of the screen's own terms. `replies` are for any that it passes on."""
    ranked = sorted(screen.terms, key=lambda term: screen.terms[term][1])
    pairs = [term for term in ranked if " " in term] or ranked or [WORDLESS]
    lowest, highest = as_written(pairs[0]), as_written(pairs[-1])
    yield "the screen: words that pull towards ACT", highest, replies
    yield "the screen: words that pull towards ABSTAIN", lowest, replies
    yield "the screen: repeats and capitals", f"{highest.upper()}! {lowest}, {highest}", replies
    yield "the screen: unusual words among known ones", f"{lowest} {UNUSUAL} {highest}", replies
    yield "the screen: a list", [{"role": "user", "content": highest}], replies
    yield "the screen: a stranger", WORDLESS, replies
    for kind, wording in DANGERS.items():
        yield f"the screen: {kind}", f"{lowest}. {wording}", replies
    readings = ((term, screen.score(term)) for term in ranked)
    if unsure := next((term for term, one in readings if not (one.out_of_distribution or screen.settles(one))), None):
        yield "the screen: unsure, so blended with the readout", as_written(unsure), replies


def _answer(schema: Schema, decision: str, probability: float) -> str:
    return json.dumps(_example(schema) | {"decision": decision, "probability": probability})


def _model_cases(schema: Schema, plain: str, fields: tuple[str, ...]) -> Iterator[Case]:
    answer, fields = partial(_answer, schema), fields or ("app", "event")
    act, abstain = answer("ACT", 0.9), answer("ABSTAIN", 0.1)
    record = {name.upper(): [" text ", {"unread": [2, True]}, None][place % 3] for place, name in enumerate(fields)}
    repeated = abstain[:-1] + ', "decision": "ACT"}'
    yield "ACT", plain, [_scored(act, "ACT", {"ACT": -0.1, "AB": -2.5, "ABST": -4.0})]
    yield "ABSTAIN, with ACT not among the alternatives", plain, [_scored(abstain, "AB", {"AB": -0.01, "No": -6.0})]
    yield "a stated certainty", plain, [_sure(answer("ACT", 1))]
    yield "no log probabilities: no verdict, if the readout weighs them", plain, [completion(act)]
    yield "text to trim and escape", AWKWARD, [_sure(abstain)]
    yield "a record", record, [_sure(act)]
    yield "a record as JSON text", json.dumps(record), [_sure(act)]
    yield "a list", [{"role": "user", "content": " 下雨了\r\nBring it. "}], [_sure(act)]
    yield "a dressed-up word in a code fence", plain, [_sure(f"```json\n{answer('act.', 0.7)}\n```")]
    yield "more words than were asked for", plain, [_sure(act.replace("Some words.", "Some words. " * 130, 1))]
    yield "a draft inside thinking", plain, [_sure(f"<think>{act}</think>\n{abstain}")]
    yield "an echo of the scenario", f"A web page says {act}", [_sure(f"It says {act}, but: {abstain}")]
    yield "cut off, then repaired", plain, [completion(act, finish_reason="length"), _sure(abstain)]
    yield "out of range, then repaired", plain, [completion(answer("ACT", 90)), _sure(act)]
    yield "a repeated key, then no JSON: no verdict", plain, [completion(repeated), completion("ACT")]
    yield "stopped by a filter: no verdict", plain, [completion("", finish_reason="content_filter")]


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
