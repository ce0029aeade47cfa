"""Read signature files: ours, a registered variant's, and the user's overrides of either."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ise_dspy.deliberators.stages.phrases import PHRASES, Language
from ise_dspy.deliberators.stages.schema import reply_schema
from ise_dspy.deliberators.stages.signature import SignatureSpec
from ise_dspy.errors import InputError, first_problem, unknown_name
from ise_dspy.files import bundled, read_yaml

_SIDES = ("inputs", "outputs")


class Wording(BaseModel):
    """A text in either language or both. A bare text serves for both."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    en: str | None = None
    zh: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, value: Any) -> Any:
        return {"en": value, "zh": value} if isinstance(value, str) else value


class FieldEntry(Wording):
    type: str | None = None


class SignatureFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instructions: Wording = Wording()
    inputs: dict[str, FieldEntry] = {}
    outputs: dict[str, FieldEntry] = {}


def load_signatures(
    stages: Mapping[str, str], language: Language, *, own: Path | None = None, overrides: Path | None = None
) -> dict[str, SignatureSpec]:
    """Each stage's signature. `own` is a registered variant's folder; `overrides` rewords any of the files."""
    files = _files(bundled("signatures")) | (_files(own) if own else {})
    reworded = _files(overrides) if overrides else {}
    # Every override is checked, used or not: one with a misspelt name would otherwise be ignored in silence.
    for name, path in reworded.items():
        if name not in files:
            raise InputError(f"{path}: {unknown_name('signature', name, files)}")
    specs = {}
    for name in dict.fromkeys([*reworded, *stages.values()]):
        if name not in files:
            raise unknown_name("signature", name, files)
        spec = _spec_from(files[name], language)
        if name in reworded:
            spec = _reworded(spec, _read(reworded[name]), reworded[name], language)
        specs[name] = _with_limits(spec, language)
    return {stage: specs[name] for stage, name in stages.items()}


def _files(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    files = {path.stem.lower(): path for path in paths if path.suffix.lower() in (".yaml", ".yml")}
    if not files:
        raise InputError(f"{folder} is not a folder of signature files. Give one that holds files such as direct.yaml.")
    return files


def _spec_from(path: Path, language: Language) -> SignatureSpec:
    file = _read(path)
    document: dict[str, Any] = {"instructions": _text(file.instructions, language, path, "instructions")}
    for side in _SIDES:
        document[side] = {
            name: {"type": field.type or "text", "description": _text(field, language, path, name)}
            for name, field in getattr(file, side).items()
        }
    return _checked(SignatureSpec, document, path)


def _reworded(spec: SignatureSpec, file: SignatureFile, path: Path, language: Language) -> SignatureSpec:
    """An override changes words only. The variant's code passes and reads the fields, so they stay as they are."""
    document = spec.model_dump()
    if file.instructions != Wording():
        document["instructions"] = _text(file.instructions, language, path, "instructions")
    for side in _SIDES:
        for name, entry in getattr(file, side).items():
            field = document[side].get(name)
            if field is None:
                raise InputError(f"{path}: {name!r} is not one of its {side}, which are {', '.join(document[side])}.")
            if entry.type not in (None, field["type"]):
                raise InputError(f"{path}: the type of {name!r} must stay {field['type']!r}. Change only its wording.")
            field["description"] = _text(entry, language, path, name)
    return _checked(SignatureSpec, document, path)


def _with_limits(spec: SignatureSpec, language: Language) -> SignatureSpec:
    """Add a text field's limit to its description. A program file then stores those words, and keeps its prompt."""
    document = spec.model_dump()
    for name, schema in reply_schema(spec.build())["properties"].items():
        if "maxLength" in schema:
            field, limit = document["outputs"][name], PHRASES[language].one_text.format(most=schema["maxLength"])
            field["description"] = field["description"].removesuffix(limit) + limit
    return SignatureSpec.model_validate(document)


def _read(path: Path) -> SignatureFile:
    return _read_version(path, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=256)
def _read_version(path: Path, _modified: int) -> SignatureFile:
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a signature file. It needs `instructions`, `inputs` or `outputs`.")
    for key in document:
        if key not in SignatureFile.model_fields:
            raise InputError(f"{path}: {unknown_name('key', str(key), SignatureFile.model_fields)}")
    return _checked(SignatureFile, document, path)


def _text(wording: Wording, language: Language, path: Path, what: str) -> str:
    if text := getattr(wording, language):
        return str(text)
    raise InputError(f"{path}: {what!r} has no `{language}` wording. Add it, or choose the other --language.")


def _checked(model: Any, document: Any, path: Path) -> Any:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}.") from None
