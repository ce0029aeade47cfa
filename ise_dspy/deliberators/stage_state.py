"""One predictor's wording and demos as plain data, and the way from a live predictor to that and back."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import dspy
from pydantic import Discriminator, JsonValue, Tag, model_validator

from .records import fingerprint, render_record
from .stages.prompt import as_json, description_of, is_shown
from .stages.signature import Frozen, OwnSignature, SignatureSpec
from .stages.speech import Label, as_label

OUTSIDE = "outside"  # The id of a demo's row, where someone else's optimiser chose it.


class Origin(Frozen):
    """The training row that a demo came from. A demo from outside may not show its `label`."""

    id: str
    fingerprint: str
    label: Label | None


class Demo(Frozen):
    origin: Origin
    fields: dict[str, JsonValue]

    @classmethod
    def of(cls, example: Mapping[str, Any], signature: dspy.SignatureMeta) -> Self:
        fields = {name: as_json(example[name]) for name in signature.fields if name in example}
        if isinstance(origin := example.get("origin"), Origin | dict):
            return cls(origin=Origin.model_validate(origin), fields=fields)
        inputs = {name: fields[name] for name in signature.input_fields if name in fields}
        scenario = example.get("scenario") or (
            render_record(inputs) if len(inputs) > 1 else next(iter(inputs.values()))
        )
        origin = Origin(id=OUTSIDE, fingerprint=fingerprint(str(scenario)), label=as_label(example.get("decision")))
        return cls(origin=origin, fields=fields)

    def example(self) -> dspy.Example:
        # MIPROv2 shows its proposer only the demos that are marked `augmented`.
        return dspy.Example(**self.fields, origin=self.origin, augmented=True)


def _tag_of(signature: Any) -> str:
    own = "own" in signature if isinstance(signature, dict) else isinstance(signature, OwnSignature)
    return "own" if own else "typed"


class StageState(Frozen):
    signature: Annotated[
        Annotated[SignatureSpec, Tag("typed")] | Annotated[OwnSignature, Tag("own")], Discriminator(_tag_of)
    ]
    demos: tuple[Demo, ...] = ()

    @model_validator(mode="after")
    def _demos_are_complete(self) -> Self:
        names = {*self.signature.inputs, *self.signature.outputs}
        if any(demo.fields.keys() - names if self.own else demo.fields.keys() != names for demo in self.demos):
            raise ValueError("a demo must have exactly its signature's fields")
        return self

    @property
    def own(self) -> bool:
        """Whether it is the state of a plain predictor in a user's own module."""
        return isinstance(self.signature, OwnSignature)

    @classmethod
    def of(cls, predictor: dspy.Predict, was: Self | None = None) -> Self:
        """Demos that no prompt would show are left out."""
        live = predictor.signature
        typed = was.signature if was and isinstance(was.signature, SignatureSpec) else None
        shown = [demo for demo in predictor.demos if is_shown(demo, live, partial=typed is None)]
        demos = tuple(Demo.of(demo, live) for demo in shown)
        return cls(signature=_reworded(live, typed) if typed else OwnSignature.of(live), demos=demos)

    def apply_to(self, predictor: dspy.Predict) -> None:
        spec = self.signature
        predictor.signature = spec.onto(predictor.signature) if isinstance(spec, OwnSignature) else spec.build()
        predictor.demos = [demo.example() for demo in self.demos]


def _reworded(live: dspy.SignatureMeta, spec: SignatureSpec) -> SignatureSpec:
    if [*live.input_fields, *live.output_fields] != [*spec.inputs, *spec.outputs]:
        raise ValueError("A stage's fields have changed, and only its wording may. Write a variant of your own.")
    document = spec.model_dump()
    if live.instructions != spec.build().instructions:  # DSPy tidies the indentation.
        document["instructions"] = live.instructions
    for name, field in (document["inputs"] | document["outputs"]).items():
        field["description"] = description_of(live.fields[name])
    return SignatureSpec.model_validate(document)
