"""The program file: one JSON document, with no endpoint, key or code in it."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator

from ise_dspy.deliberators.stages.signature import Frozen
from ise_dspy.deliberators.state import State
from ise_dspy.errors import InputError, first_problem
from ise_dspy.files import read_text, write_whole
from ise_dspy.fitting.goal import Goal
from ise_dspy.programs.variants import unfit_stage
from ise_dspy.upgrade import upgrade

SCORES = "scores"  # The key under `results` that holds the tables of scores.
MAX_BYTES = 100_000_000

Role = Literal["target", "gate", "teacher"]


class Generation(Frozen):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    thinking: bool | None = None


class ModelRecord(Frozen):
    """`needs_endpoint` marks a model that was private. `features` is the version of an embedded one's hidden state."""

    name: str
    revision: str | None = None
    settings: Generation = Generation()
    needs_endpoint: bool = False
    features: int | None = None


class ProgramFile(Frozen):
    format_version: Literal[3] = 3
    models: dict[Role, ModelRecord] = {}
    goal: Goal = Goal()
    seeds: dict[str, int] = {}
    versions: dict[str, str] = {}
    deliberator: State
    results: dict[str, JsonValue] = {}
    fitted_on: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _a_readout_has_its_model(self) -> Self:
        if self.deliberator.calibration and self.needs_model and "target" not in self.models:
            raise ValueError("it has a readout but names no target model")
        return self

    @property
    def compiled(self) -> bool:
        return bool(self.models or self.deliberator.calibration)

    @property
    def needs_model(self) -> bool:
        return self.deliberator.calibration is None or self.deliberator.calibration.needs_model

    @property
    def figures(self) -> dict[str, JsonValue]:
        """Its results, without the tables that they were worked out from."""
        return {name: value for name, value in self.results.items() if name != SCORES}

    @property
    def notices(self) -> list[str]:
        """What must be said beside any of its figures."""
        notices = self.results.get("notices")
        return [*map(str, notices)] if isinstance(notices, list) else []

    @property
    def sample(self) -> set[str]:
        """The fingerprints of the test rows that set its threshold, if people's answers did."""
        match self.results:
            case {"scores": {"sample": list(sample)}}:
                return set(map(str, sample))
        return set()

    @classmethod
    def read(cls, path: Path) -> Self:
        fix = "Restore it from a copy, or compile it again."
        try:
            document = json.loads(read_text(path, max_bytes=MAX_BYTES))
        except (ValueError, RecursionError) as error:
            place = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
            raise InputError(f"{path} is not a whole JSON document{place}: cut short, or edited. {fix}") from None
        try:
            file = cls.model_validate(upgrade("program", document, path))
            problem = unfit_stage(file.deliberator)
        except ValidationError as error:
            problem = first_problem(error)
        if problem:  # It may quote the file's own keys, of any length and with line breaks.
            raise InputError(f"{path} is not a valid program file ({' '.join(problem.split())[:400]}). {fix}")
        return file

    def write(self, path: Path) -> None:
        write_whole(path, readable(self.model_dump(mode="json")) + "\n")


def readable(value: JsonValue, indent: str = "") -> str:
    """Indented JSON, except that a list of plain values takes one line: a readout has thousands of weights."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        entries = [f"{inner}{readable(key)}: {readable(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[\n" + ",\n".join(inner + readable(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
