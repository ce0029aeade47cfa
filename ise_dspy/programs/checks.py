"""Refuse, before any call, models that a program cannot use."""

import os
from collections.abc import Mapping

from ise_dspy.deliberators.stages.questions import generated_outputs
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError
from ise_dspy.models.connect import NAME_A_MODEL
from ise_dspy.models.model import Model
from ise_dspy.programs.file import ProgramFile, Role
from ise_dspy.programs.roles import RunOptions
from ise_dspy.programs.verdict import foreign_readout


def check_gate(state: State, options: RunOptions) -> None:
    if options.gate_model is not None and state.kind.gate is None:
        raise InputError(f"{state.variant} has no gate, so --gate-model does not apply. Use it with ise-gated.")


def check_a_model_is_named(file: ProgramFile, options: RunOptions) -> None:
    """The default model is of use only behind a fitted readout."""
    if not (file.models or options.model is not None or os.environ.get("ISE_MODEL")):
        raise InputError(NAME_A_MODEL)


def check_decision_models(state: State, roles: Mapping[Role, Model]) -> None:
    if (teacher := roles.get("teacher")) and teacher.is_decision_model:
        raise InputError(f"{teacher.model} writes no text, so it cannot teach. Name a chat model with --teacher.")
    if not any(model.is_decision_model for model in roles.values()):
        return
    for name, predictor in state.build().named_predictors():
        model = roles.get("gate", roles["target"]) if name == state.kind.gate else roles["target"]
        if model.is_decision_model and (written := generated_outputs(predictor.signature)):
            raise InputError(
                f"{model.model} only answers yes/no questions, and {state.variant} needs generated text "
                f"(`{written[0]}`). Use the variant `direct`, or a chat model."
            )


def check_readouts(file: ProgramFile, roles: Mapping[Role, Model]) -> None:
    """A readout holds for the model and the sampling that it was fitted on. A token limit changes no whole reply."""
    for role, model in roles.items() if file.deliberator.calibration else ():
        record = file.models.get(role, file.models["target"])
        if model.model != record.name:
            raise foreign_readout(f"it was compiled for {record.name}, not {model.model}")
        if record.revision and model.revision != record.revision:
            raise foreign_readout(f"it was compiled for revision {record.revision} of {record.name}")
        fitted, given = record.settings.temperature, model.options.temperature
        if given is not None and given != fitted and not model.is_decision_model:
            was = "the model's own temperature" if fitted is None else f"temperature {fitted:g}"
            raise foreign_readout(f"it was compiled at {was}, not {given:g}")
        if bool(record.settings.thinking) != bool(model.settings["thinking"]):
            raise foreign_readout(f"it was compiled {'with' if record.settings.thinking else 'without'} --thinking")
