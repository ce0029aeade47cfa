"""A variant's untuned form, in the user's wording, and the way to add a variant."""

import os
import re
from pathlib import Path
from typing import Any

import dspy
from pydantic import PydanticUserError, field_validator

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.stage_state import StageState
from ise_dspy.deliberators.stages.phrases import Language
from ise_dspy.deliberators.stages.plain import as_asked
from ise_dspy.deliberators.stages.schema import reply_schema
from ise_dspy.deliberators.state import MaxSteps, State
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.deliberators.variants.one_call import OneCall
from ise_dspy.deliberators.wrapper import Wrapper, wrapping
from ise_dspy.errors import InputError, unknown_name
from ise_dspy.files import read_text
from ise_dspy.programs.signatures import load_signatures
from ise_dspy.settings import Settings

MAX_WORDING_BYTES = 1_000_000
BUILT_IN = tuple(VARIANTS)
_own_signatures: dict[str, Path] = {}


class WordingOptions(Settings):
    """`policy` and `instructions` are texts. A `Path`, or a bare name that ends in `.md` or `.txt`, is read."""

    policy: str | None = None
    instructions: str | None = None
    signatures: Path | None = None
    language: Language | None = None
    max_steps: MaxSteps | None = None

    @field_validator("policy", "instructions", mode="before")
    @classmethod
    def _text(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike) or (isinstance(value, str) and re.fullmatch(r"\S+\.(md|txt)", value)):
            path = Path(value)
            if not (value := read_text(path, max_bytes=MAX_WORDING_BYTES)).strip():
                raise InputError(f"{path} is empty. Write the text in it, or leave the option out.")
        return value.strip() if isinstance(value, str) else value

    def for_language(self) -> "WordingOptions":
        return WordingOptions(language=self.language)


def register_variant(name: str, module: Any, *, signatures: str | os.PathLike[str] | None = None) -> None:
    """Make your own `Deliberator` class, `dspy.Module` or `dspy.Signature` usable by name, in this process.

    `signatures` holds a `Deliberator`'s own signature files.
    """
    if name in BUILT_IN or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise InputError(f"{name!r} cannot name a new variant. Use a free name of lower-case letters and hyphens.")
    kind = variant_from(module)
    if taken := [stage for stage in kind.stages if hasattr(kind, stage)]:
        raise InputError(f"A deliberator already has an attribute {taken[0]!r}. Give that stage another name.")
    if signatures is not None:
        _own_signatures[name] = Path(signatures).resolve()
    VARIANTS[name] = kind


def variant_from(code: Any) -> type[Deliberator]:
    if isinstance(code, dspy.SignatureMeta):
        code = dspy.Predict(code)
    elif isinstance(code, type) and issubclass(code, Deliberator):
        if code.deliberate is Deliberator.deliberate and not code.stages:
            raise InputError("A subclass of ise_dspy.Deliberator declares its `stages`, and has `deliberate`.")
        return code
    elif isinstance(code, type) and issubclass(code, dspy.Module):
        try:
            code = code()
        except TypeError as error:
            raise InputError(f"Give an instance of {code.__name__}, since it takes arguments ({error}).") from None
    if not (isinstance(code, dspy.Module) and hasattr(type(code), "forward")):
        raise InputError(
            "A variant is a subclass of ise_dspy.Deliberator, a dspy.Module with `forward`, or a signature."
        )
    if isinstance(code, dspy.Predict) and "decision" not in code.signature.output_fields:
        raise InputError("This signature has no output named `decision`. Add one: ACT or ABSTAIN, or a bool.")
    return wrapping(code)


def summaries() -> list[dict[str, Any]]:
    """What `ise variants` lists. Only a variant of one call can be exported as plain prompts."""
    modules = {name: untuned(name, WordingOptions()).build() for name in VARIANTS}
    return [
        {
            "name": name,
            "min_calls": module.call_range()[0],
            "max_calls": module.call_range()[1],
            "exports": ["dspy", "prompts"] if isinstance(module, OneCall) else ["dspy"],
            "summary": (type(module).__doc__ or "").partition("\n")[0],
        }
        for name, module in modules.items()
    ]


def untuned(variant: str, wording: WordingOptions, *, kind: type[Deliberator] | None = None) -> State:
    """`kind` is the code of a variant that is not registered."""
    if kind is None and variant not in VARIANTS:
        raise unknown_name("variant", variant, VARIANTS)
    kind, language = kind or VARIANTS[variant], wording.language or "en"
    own = _own_signatures.get(variant)
    specs = load_signatures(kind.stages, language, own=own, overrides=wording.signatures)
    stages = {name: StageState(signature=spec) for name, spec in specs.items()}
    for name, predictor in kind(specs, language=language).named_predictors():
        if name not in stages:
            _check_plain(name, predictor.signature)
            stages[name] = StageState.of(predictor)
    module = kind.__name__ if issubclass(kind, Wrapper) else None
    state = State(variant=variant, revision=kind.revision, language=language, stages=stages, module=module)
    return reworded(state.with_kind(kind) if module else state, wording.model_copy(update={"signatures": None}))


def _check_plain(name: str, signature: dspy.SignatureMeta) -> None:
    if taken := signature.fields.keys() & {"origin", "augmented"}:
        raise InputError(f"The predictor {name} has a field {min(taken)!r}, a name that demos use. Rename it.")
    try:
        reply_schema(as_asked(signature))
    except (RecursionError, PydanticUserError):
        raise InputError(f"The outputs of {name} are recursive, or have no JSON schema. Use plainer types.") from None


def unfit_stage(state: State) -> str | None:
    """Why the variant's code could not run a stored state, if it could not: that code passes and reads named fields."""
    if state.module:  # Its code may be yet to come.
        return None
    if problem := state.mismatch():
        return problem
    if issubclass(state.kind, OneCall):
        signature = state.stages["decide"].signature
        fits = [*signature.inputs] == ["scenario"] and signature.decides
        return None if fits else "its call must take `scenario` alone, and give `decision` and `probability`"
    for name, stage in untuned(state.variant, WordingOptions(language=state.language)).stages.items():
        if not stage.own and state.stages[name].signature.types != stage.signature.types:
            return f"the stage {name} does not have the fields and types that {state.variant} uses"
    return None


def reworded(state: State, wording: WordingOptions) -> State:
    """A state with the user's policy, instructions and step cap, where they gave them."""
    if wording.signatures or wording.language not in (None, state.language):
        raise InputError(
            "A program file holds its own signatures, so --signatures and --language cannot change it. "
            f"Compile again from the variant's name, {state.variant}."
        )
    if wording.instructions and not any(stage.signature.decides for stage in state.stages.values()):
        raise InputError(f"No call of {state.variant} has a `decision`, so --instructions has nothing to replace.")
    stages = {
        name: stage.model_copy(update={"signature": stage.signature.with_instructions(wording.instructions)})
        if wording.instructions and stage.signature.decides
        else stage
        for name, stage in state.stages.items()
    }
    return state.but(stages=stages, **wording.model_dump(include={"policy", "max_steps"}, exclude_none=True))
