"""A signature as plain data, in one language, and the `dspy.Signature` that it stands for."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import dspy
from dspy.adapters.utils import get_annotation_name
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from .prompt import description_of
from .speech import TYPES

# `dspy.Predict` and its demos use these keywords themselves; `hint` and `policy` are blocks of the prompt.
RESERVED = {"signature", "demos", "config", "lm", "prediction", "augmented", "origin", "hint", "policy"}


def _known_type(name: str) -> str:
    if name not in TYPES:
        raise ValueError(f"unknown type {name[:60]!r}; choose from {', '.join(TYPES)}")
    return name


def _free_name(name: str) -> str:
    if name in RESERVED or hasattr(dspy.Signature, name) or hasattr(dspy.Prediction, name):
        raise ValueError(f"DSPy or the prompt already uses the name {name!r}; choose another")
    return name


FieldName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$"), AfterValidator(_free_name)]


class Frozen(BaseModel):
    """Stored state: it never changes, and an unknown key is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self  # Optimisers copy a module often, and it holds its state.


class FieldSpec(Frozen):
    type: Annotated[str, AfterValidator(_known_type)]
    description: str


class StoredSignature(Frozen):
    """What every stored signature can do. Each kind declares its own fields, whose order a stored file keeps."""

    if TYPE_CHECKING:
        instructions: str
        inputs: Mapping[str, Any]
        outputs: Mapping[str, Any]

    @property
    def decides(self) -> bool:
        return "decision" in self.outputs

    @property
    def types(self) -> list[dict[str, str]]:
        """The inputs' and the outputs' types by name: all that is not wording."""
        return [{name: field.type for name, field in side.items()} for side in (self.inputs, self.outputs)]

    def with_instructions(self, instructions: str) -> Self:
        return self.model_copy(update={"instructions": instructions.strip()})

    def with_types(self, types: Mapping[str, Any]) -> dspy.SignatureMeta:
        """As a `dspy.Signature`. A field whose type is not among `types` is a text."""
        fields = {
            name: (types.get(field.type, str), make(desc=field.description))
            for make, side in ((dspy.InputField, self.inputs), (dspy.OutputField, self.outputs))
            for name, field in side.items()
        }
        return dspy.make_signature(fields, self.instructions)


class SignatureSpec(StoredSignature):
    """A signature file's signature, whose types come from `TYPES`."""

    instructions: Annotated[str, Field(min_length=1)]
    inputs: Annotated[dict[FieldName, FieldSpec], Field(min_length=1, max_length=32)]
    outputs: Annotated[dict[FieldName, FieldSpec], Field(min_length=1, max_length=32)]

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if both := self.inputs.keys() & self.outputs.keys():
            raise ValueError(f"{min(both)!r} is both an input and an output")
        ending = [(name, field.type) for name, field in self.outputs.items()][-2:]
        if self.decides and ending != [("decision", "decision"), ("probability", "fraction")]:
            raise ValueError(
                "a call that decides ends with `decision` (type decision) and `probability` (fraction); "
                "fields are asked for in the order written, so their keys must not be sorted"
            )
        return self

    def build(self) -> dspy.SignatureMeta:
        return _build(self.model_dump_json())


@functools.lru_cache(maxsize=256)
def _build(document: str) -> dspy.SignatureMeta:
    return SignatureSpec.model_validate_json(document).with_types(TYPES)


class OwnField(Frozen):
    """`type` only tells whether some code fits. It is never looked up."""

    type: str
    description: str


class OwnSignature(StoredSignature):
    """The signature of a plain `dspy.Predict`. Its types stay in the user's code."""

    own: Literal[True] = True
    instructions: str
    inputs: dict[str, OwnField]
    outputs: dict[str, OwnField]

    @classmethod
    def of(cls, signature: dspy.SignatureMeta) -> Self:
        def stored(field: Any) -> OwnField:
            return OwnField(type=get_annotation_name(field.annotation), description=description_of(field))

        inputs = {name: stored(field) for name, field in signature.input_fields.items()}
        outputs = {name: stored(field) for name, field in signature.output_fields.items()}
        return cls(instructions=signature.instructions, inputs=inputs, outputs=outputs)

    def build(self) -> dspy.SignatureMeta:
        """The same words with every field a text, which is enough to size a prompt."""
        return self.with_types({})

    def onto(self, signature: dspy.SignatureMeta) -> dspy.SignatureMeta:
        """The user's signature, in these words."""
        if self.of(signature) == self:
            return signature
        for name, field in (self.inputs | self.outputs).items():
            signature = signature.with_updated_fields(name, desc=field.description)
        return signature.with_instructions(self.instructions)
