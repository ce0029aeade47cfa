"""The `prompts` format: a one-call program as plain data for any language, and the Node code that runs it."""

import copy
from typing import Any

import dspy

from ise_dspy.deliberators.stages.adapter import CUT_OFF
from ise_dspy.deliberators.stages.evidence import PROBABILITY_FLOOR, TOKEN_LOGIT_LIMIT
from ise_dspy.deliberators.stages.schema import Schema, reply_model, reply_schema
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.danger_words import patterns
from ise_dspy.deliberators.tiers.words import STOP_WORDS, Words
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.deliberators.variants.one_call import OneCall
from ise_dspy.errors import InputError
from ise_dspy.exporting.dry_run import completion, dry_run
from ise_dspy.exporting.package import TEMPLATES
from ise_dspy.exporting.target import Target
from ise_dspy.exporting.vectors import vectors, words_of
from ise_dspy.programs.file import ProgramFile, readable
from ise_dspy.programs.variants import BUILT_IN

# decide.mjs is one file, so that it can be copied anywhere. These are its sections, which share one scope.
SECTIONS = ("decide", "scenario", "screen", "danger", "reply", "readout", "server", "command")


def prompts_files(file: ProgramFile) -> dict[str, str]:
    state, target = file.deliberator, Target.of(file)
    cascade = state.calibration
    screen = words_of(cascade)
    asking = _asking(state, target) if file.needs_model else {"model": None}
    document: Any = {
        "format_version": 3 if screen or "argument_score" in (asking.get("readout") or {}).get("weights", ()) else 1,
        "variant": state.variant,
        "record_fields": list(state.record_fields),
        **asking,
        "threshold": cascade.threshold if cascade else None,
        **({"screen": _screen(screen, cascade)} if screen and cascade else {}),
        "test_vectors": vectors(state.build(), target, asking.get("reply_schema")),
    }
    return {
        "prompts.json": readable(document) + "\n",
        "decide.mjs": "\n".join(_template(f"{name}.js") for name in SECTIONS),
        "decide.d.mts": _template("decide.d.mts"),
    }


def _template(name: str) -> str:
    return (TEMPLATES / "node" / name).read_text("utf-8")


def _asking(state: State, target: Target) -> dict[str, Any]:
    """How the model is asked, and how its reply is read."""
    cascade = state.calibration
    module = state.but(calibration=cascade and cascade.without_screen()).build()
    if state.module:
        raise InputError(f"{state.variant} is your own code, which --format prompts cannot carry. Use --format dspy.")
    if not isinstance(module, OneCall):
        covered = ", ".join(name for name in BUILT_IN if issubclass(VARIANTS[name], OneCall))
        raise InputError(
            f"{state.variant} makes several calls, and --format prompts covers the one-call variants: {covered}. "
            "Use --format dspy."
        )
    # The templates are the requests that the module itself makes, so they cannot drift from it.
    first, repair = dry_run(module, target, "{{scenario}}", [completion("{", finish_reason="length")] * 2).requests
    return {
        "model": first.pop("model", None),
        "messages": first.pop("messages"),
        "response_format": first.pop("response_format"),
        "settings": first,
        "reply_schema": _titled_schema(module.decide.signature),
        "repair": {
            "content": repair["messages"][-1]["content"].replace(CUT_OFF, "{{problem}}"),
            "response_format": repair["response_format"],
        },
        "readout": _readout(cascade) if cascade else None,
    }


def _screen(screen: Words, cascade: Cascade) -> dict[str, Any]:
    stack = cascade.readouts["final"].stack if screen.band else None
    wordings = {section: pattern.pattern for section, pattern in patterns().items()}
    return {
        "blend": stack and {"bias": stack.bias, "model": stack.own, "screen": stack.screen},
        "danger": wordings | {"routine": list(screen.danger.routine)},
        "stop_words": sorted(STOP_WORDS),
        **_classifier(screen),
        "policy": screen.policy and _classifier(screen.policy),
    }


def _classifier(words: Words) -> dict[str, Any]:
    """The terms are a list, since some bundlers would take a key `__proto__` for the object's prototype."""
    terms = [[term, *numbers] for term, numbers in words.terms.items()]
    return words.model_dump(mode="json", include={"bias", "least_familiar", "band"}) | {"terms": terms}


def _readout(calibration: Cascade) -> dict[str, Any]:
    numbers = calibration.readouts["final"].model_dump(include={"bias", "weights"})
    return numbers | {"probability_floor": PROBABILITY_FLOOR, "token_logit_limit": TOKEN_LOGIT_LIMIT}


def _titled_schema(signature: dspy.SignatureMeta) -> Schema:
    """Every limit on a reply, and the names by which a repair refers to the items of a list."""
    schema = copy.deepcopy(reply_schema(signature))
    for name, part in reply_model(signature).model_json_schema()["properties"].items():
        if reference := part.get("items", {}).get("$ref"):
            schema["properties"][name]["items"]["title"] = reference.rpartition("/")[2]
    return schema
