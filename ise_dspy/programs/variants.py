"""A variant's untuned form, in the user's wording, and the way to add a variant."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import field_validator

from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.one_call import OneCall
from ise_dspy.deliberators.phrases import Language
from ise_dspy.deliberators.state import MaxSteps, StageState, State
from ise_dspy.deliberators.variants import VARIANTS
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


def register_variant(name: str, module: type[Deliberator], *, signatures: str | os.PathLike[str] | None = None) -> None:
    """Make a `Deliberator` of your own usable by name, in this process. `signatures` holds its own signature files."""
    if name in BUILT_IN or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise InputError(f"{name!r} cannot name a new variant. Use a free name of lower-case letters and hyphens.")
    if not (isinstance(module, type) and issubclass(module, Deliberator) and getattr(module, "stages", None)):
        raise InputError("A variant is a subclass of ise_dspy.Deliberator that declares its `stages`.")
    if taken := [stage for stage in module.stages if hasattr(module, stage)]:
        raise InputError(f"A deliberator already has an attribute {taken[0]!r}. Give that stage another name.")
    if signatures is not None:
        _own_signatures[name] = Path(signatures).resolve()
    VARIANTS[name] = module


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


def untuned(variant: str, wording: WordingOptions, *, released: bool = False) -> State:
    if variant not in VARIANTS:
        raise unknown_name("variant", variant, VARIANTS)
    module, language = VARIANTS[variant], wording.language or "en"
    own = _own_signatures.get(variant)
    specs = load_signatures(module.stages, language, own=own, overrides=wording.signatures, released=released)
    stages = {name: StageState(signature=spec) for name, spec in specs.items()}
    state = State(variant=variant, revision=module.revision, language=language, stages=stages)
    return reworded(state, wording.model_copy(update={"signatures": None}))


def unfit_stage(state: State) -> str | None:
    """Why the variant's code could not run a stored state, if it could not: that code passes and reads named fields."""
    if issubclass(VARIANTS[state.variant], OneCall):
        signature = state.stages["decide"].signature
        fits = [*signature.inputs] == ["scenario"] and signature.decides
        return None if fits else "its call must take `scenario` alone, and give `decision` and `probability`"
    for name, stage in untuned(state.variant, WordingOptions(language=state.language)).stages.items():
        if state.stages[name].signature.types != stage.signature.types:
            return f"the stage {name} does not have the fields and types that {state.variant} uses"
    return None


def reworded(state: State, wording: WordingOptions) -> State:
    """A state with the user's policy, instructions and step cap, where they gave them."""
    if wording.signatures or wording.language not in (None, state.language):
        raise InputError(
            "A program file holds its own signatures, so --signatures and --language cannot change it. "
            f"Compile again from the variant's name, {state.variant}."
        )
    stages = {
        name: stage.model_copy(update={"signature": stage.signature.with_instructions(wording.instructions)})
        if wording.instructions and stage.signature.decides
        else stage
        for name, stage in state.stages.items()
    }
    return state.but(stages=stages, **wording.model_dump(include={"policy", "max_steps"}, exclude_none=True))
