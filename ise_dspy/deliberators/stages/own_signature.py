"""The signature of a plain `dspy.Predict`, as plain data. Its types stay in the user's code."""

from typing import Literal, Self

import dspy
from dspy.adapters.utils import get_annotation_name
from pydantic.fields import FieldInfo

from .prompt import description_of
from .signature import Frozen, Worded


class OwnField(Frozen):
    """`type` only tells whether some code fits. It is never looked up."""

    type: str
    description: str

    @classmethod
    def of(cls, field: FieldInfo) -> Self:
        return cls(type=get_annotation_name(field.annotation), description=description_of(field))


class OwnSignature(Worded):
    """It stands wherever a `SignatureSpec` does."""

    own: Literal[True] = True
    instructions: str
    inputs: dict[str, OwnField]
    outputs: dict[str, OwnField]

    @classmethod
    def of(cls, signature: dspy.SignatureMeta) -> Self:
        inputs, outputs = (
            {name: OwnField.of(field) for name, field in side.items()}
            for side in (signature.input_fields, signature.output_fields)
        )
        return cls(instructions=signature.instructions, inputs=inputs, outputs=outputs)

    def build(self) -> dspy.SignatureMeta:
        """The same words with every field a text, which is enough to size a prompt."""
        fields = {
            name: (str, make(desc=field.description))
            for make, side in ((dspy.InputField, self.inputs), (dspy.OutputField, self.outputs))
            for name, field in side.items()
        }
        return dspy.make_signature(fields, self.instructions)

    def onto(self, signature: dspy.SignatureMeta) -> dspy.SignatureMeta:
        """The user's signature, in these words."""
        if self.of(signature) == self:
            return signature
        for name, field in (self.inputs | self.outputs).items():
            signature = signature.with_updated_fields(name, desc=field.description)
        return signature.with_instructions(self.instructions)
