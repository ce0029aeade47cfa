"""The `prompts` format: a one-call program as plain data for any language, and the Node code that runs it."""

import copy
from typing import Any

import dspy

from ise_dspy.deliberators.adapter import CUT_OFF
from ise_dspy.deliberators.cascade import Cascade
from ise_dspy.deliberators.one_call import OneCall
from ise_dspy.deliberators.readout import PROBABILITY_FLOOR, TOKEN_LOGIT_LIMIT
from ise_dspy.deliberators.schema import Schema, reply_model, reply_schema
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.errors import InputError
from ise_dspy.exporting.package import TEMPLATES
from ise_dspy.exporting.rehearsal import completion, rehearse
from ise_dspy.exporting.target import Target
from ise_dspy.exporting.vectors import vectors
from ise_dspy.programs.file import ProgramFile, readable
from ise_dspy.programs.variants import BUILT_IN

FORMAT_VERSION = 1


def prompts_files(file: ProgramFile) -> dict[str, str]:
    state, target = file.deliberator, Target.of(file)
    module = state.build()
    if not isinstance(module, OneCall):
        covered = ", ".join(name for name in BUILT_IN if issubclass(VARIANTS[name], OneCall))
        raise InputError(
            f"{state.variant} makes several calls, and --format prompts covers the one-call variants: {covered}. "
            "Use --format dspy."
        )
    # The templates are the requests that the module itself makes, so they cannot drift from it.
    first, repair = rehearse(module, target, "{{scenario}}", [completion("{", finish_reason="length")] * 2).requests
    schema = _titled_schema(module.decide.signature)
    document: Any = {
        "format_version": FORMAT_VERSION,
        "variant": state.variant,
        "model": first.pop("model", None),
        "record_fields": list(state.record_fields),
        "messages": first.pop("messages"),
        "response_format": first.pop("response_format"),
        "settings": first,
        "reply_schema": schema,
        "repair": {
            "content": repair["messages"][-1]["content"].replace(CUT_OFF, "{{problem}}"),
            "response_format": repair["response_format"],
        },
        "readout": _readout(state.calibration) if state.calibration else None,
        "threshold": state.calibration.threshold if state.calibration else None,
        "test_vectors": vectors(module, target, schema),
    }
    return {"prompts.json": readable(document) + "\n", "decide.mjs": (TEMPLATES / "decide.mjs").read_bytes().decode()}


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
