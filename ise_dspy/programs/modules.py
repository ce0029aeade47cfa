"""Convert DSPy's objects to a program file: a user's module or signature, or a deliberator that has been changed."""

import warnings
from typing import Any, Literal, TypeAlias, get_args, get_origin

import dspy
from pydantic import ValidationError

from ise_dspy.deliberators.deliberator import STALE, Deliberator
from ise_dspy.deliberators.stage_state import OUTSIDE, StageState
from ise_dspy.deliberators.stages.prompt import description_of, is_shown
from ise_dspy.deliberators.stages.signature import OwnSignature, SignatureSpec
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.wrapper import Wrapper
from ise_dspy.errors import InputError, first_problem
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.variants import WordingOptions, untuned, variant_from

Own: TypeAlias = dspy.Module | dspy.SignatureMeta
_TYPES = {str: "text", bool: "boolean", int: "integer"}


def is_own(source: Any) -> bool:
    return isinstance(source, dspy.Module | dspy.SignatureMeta | type(dspy.Module))


def file_from(source: Own, wording: WordingOptions) -> ProgramFile:
    """The stored form of a module or a signature. A deliberator of ours keeps the rest of its program's file."""
    if isinstance(source, Deliberator):
        return _file_of_deliberator(source)
    if isinstance(source, dspy.SignatureMeta) and (state := _as_direct(source, wording)):
        return ProgramFile(deliberator=state)
    kind = variant_from(source)
    return ProgramFile(deliberator=untuned(kind.__name__, wording.for_language(), kind=kind))


def with_code(file: ProgramFile, module: Own) -> ProgramFile:
    """A stored program, on the code that it was compiled from."""
    state = file.deliberator
    if not is_own(module):
        raise InputError(f"`module` is a dspy.Module or a dspy.Signature, not a {type(module).__name__}.")
    if state.module is None:
        if isinstance(module, dspy.SignatureMeta | dspy.Predict | state.kind):
            return file
        raise InputError(f"This program is the variant {state.variant}, not a module of your own. Leave out `module`.")
    state = state.with_kind(type(module) if isinstance(module, Wrapper) else variant_from(module))
    check_it_can_run(state)
    return file.model_copy(update={"deliberator": state})


def check_it_can_run(state: State) -> None:
    if state.module and state.kind is Wrapper:
        name = state.module[:60]
        raise InputError(
            f"This program was compiled from your own module, {name}, and its file holds no code. Give it with "
            f"ise.load(FILE, module={name}(...)), or pass it to ise.register_variant in a file for `ise --import`."
        )
    if state.module and (problem := state.mismatch()):
        raise InputError(f"This module is not the one that the program was compiled from: {problem[:400]}.")


def warn_if_stale(file: ProgramFile) -> None:
    if file.deliberator.stale:
        warnings.warn(STALE, stacklevel=3)


def own_lm(module: Own) -> dspy.BaseLM | None:
    """The LM that DSPy itself would run a module on."""
    bound = [one.lm for one in module.predictors() if one.lm] if isinstance(module, dspy.Module) else []
    if len({lm.model for lm in bound}) > 1:
        raise InputError("This module is bound to several LMs, and a program runs on one. Choose it with `model`.")
    return bound[0] if bound else dspy.settings.lm


def state_after(module: dspy.Module, state: State) -> State:
    """`state`, with the prompts that a module built from it has come to hold."""
    try:
        after = state.updated_from(module)
    except ValueError as error:
        raise InputError(first_problem(error) if isinstance(error, ValidationError) else str(error)) from None
    for name, predictor in module.named_predictors():
        if not all(is_shown(demo, predictor.signature, partial=after.stages[name].own) for demo in predictor.demos):
            warnings.warn(
                f"Some demos of {name} lack its fields, so no prompt shows them. Bootstrap them.", stacklevel=1
            )
    return after


def _file_of_deliberator(module: Deliberator) -> ProgramFile:
    if module.built_from is None:
        raise InputError("Register this variant with ise.register_variant, and give its name or ise.load(NAME).module.")
    untouched = module.prompts() == module.prompts_as_built
    state = module.present_state() if untouched else state_after(module, module.built_from)
    try:
        file = ProgramFile(**module.provenance, deliberator=state)
    except ValidationError as error:
        raise InputError(f"This module's state is damaged ({first_problem(error)}). Load its program again.") from None
    origins = [demo.origin for stage in state.stages.values() for demo in stage.demos]
    learnt = {origin.fingerprint for origin in origins if origin.id == OUTSIDE}
    return file.model_copy(update={"fitted_on": tuple(sorted({*file.fitted_on, *learnt}))})


def _as_direct(signature: dspy.SignatureMeta, wording: WordingOptions) -> State | None:
    """A signature with only our own types is stored as new wording for `direct`, and then needs no code to load."""
    own, fields = OwnSignature.of(signature), signature.fields
    kinds = {name: _type_of(name, field.annotation) for name, field in fields.items()}
    limited = any(field.metadata for name, field in fields.items() if name != "probability")
    if [*own.inputs] != ["scenario"] or not own.decides or limited:
        return None
    state = untuned("direct", wording.for_language())
    ours = state.stages["decide"].signature.model_dump()
    ours = ours["inputs"] | ours["outputs"]

    def entry(name: str) -> dict[str, Any]:
        fallback = ours.get(name, {}).get("description", "")
        return {"type": kinds[name], "description": description_of(fields[name]) or fallback}

    outputs = {name: entry(name) for name in own.outputs}
    outputs.setdefault("probability", ours["probability"])
    try:
        spec = SignatureSpec(instructions=own.instructions, inputs={"scenario": entry("scenario")}, outputs=outputs)
    except ValidationError:
        return None
    return state.but(stages={"decide": StageState(signature=spec)})


def _type_of(name: str, annotation: Any) -> str | None:
    labels = get_origin(annotation) is Literal and set(get_args(annotation)) == {"ACT", "ABSTAIN"}
    if name == "decision":
        return "decision" if labels or annotation is str else None
    if name == "probability":
        return "fraction" if annotation in (float, str) else None
    return _TYPES.get(annotation)
