"""A recipe: the lists whose product is a sweep's cells, what to compare, and any of a compile's options."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import dspy
from pydantic import Field, field_validator, model_validator

from ise_dspy.data.benchmarks import BENCHMARKS
from ise_dspy.data.sources import BUNDLED
from ise_dspy.deliberators.variants import DEFAULT_VARIANT, VARIANTS
from ise_dspy.errors import InputError, unknown_name
from ise_dspy.files import bundled, read_yaml
from ise_dspy.models.options import ModelOptions
from ise_dspy.optimise.optimisers.table import OPTIMISERS
from ise_dspy.optimise.options import DEFAULT_OPTIMISER, Options
from ise_dspy.settings import Settings

MAX_CELLS = 5000
RecipeSource = str | os.PathLike[str] | Mapping[str, Any]
_PLURALS = {"model": "models", "variant": "variants", "optimiser": "optimisers", "seed": "seeds"}


class ModelEntry(ModelOptions):
    """`label` tells apart two entries of one name. No `name` means the default model."""

    name: str | dspy.BaseLM | None = None
    label: str | None = None


class Comparison(Settings):
    """A claim that one variant's own decisions are `better` than another's."""

    title: str = ""
    better: str
    than: str
    category: str | None = None
    test: Literal["bootstrap", "mcnemar"] = "bootstrap"
    published: str = ""
    needs_tokens: int = Field(0, ge=0)  # The claim is about scenarios at least this long.

    @field_validator("better", "than", "test", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


class Recipe(Settings):
    name: str = "sweep"
    data: Any = "pidb-synth"
    models: list[ModelEntry] = Field([ModelEntry()], min_length=1)
    variants: list[str] = Field([DEFAULT_VARIANT], min_length=1)
    optimisers: list[str] = Field([DEFAULT_OPTIMISER], min_length=1)
    seeds: list[int] = Field([0], min_length=1)
    screen: list[bool] = Field([False], min_length=1)
    folds: int = Field(0, ge=0, le=100)
    comparisons: list[Comparison] = []
    options: dict[str, Any] = Field({}, repr=False)

    @field_validator("variants", "optimisers", "seeds", "screen", mode="before")
    @classmethod
    def _words(cls, value: Any) -> Any:
        words = (word.strip().lower() for item in _listed(value) for word in _scalar(item).split(","))
        return list(dict.fromkeys(filter(None, words)))

    @field_validator("models", mode="before")
    @classmethod
    def _entries(cls, value: Any) -> Any:
        return [ModelEntry.of(item if isinstance(item, Mapping) else {"name": item}) for item in _listed(value)]

    @field_validator("comparisons", mode="before")
    @classmethod
    def _claims(cls, value: Any) -> Any:
        if not all(isinstance(item, Mapping) and {"better", "than"} & item.keys() for item in _listed(value)):
            raise ValueError("write each as {better: VARIANT, than: VARIANT}")
        return [Comparison.of(item) for item in _listed(value)]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        compared = [name for claim in self.comparisons for name in (claim.better, claim.than)]
        for kind, names, known in (
            ("variant", self.variants + compared, VARIANTS),
            ("optimiser", self.optimisers, OPTIMISERS),
        ):
            if unknown := [name for name in names if name not in known]:
                raise unknown_name(kind, unknown[0][:200], known)
        cells = len(self.models) * len(self.variants) * len(self.optimisers) * len(self.seeds) * len(self.screen)
        if cells > MAX_CELLS:
            raise InputError(f"The lists make {cells:,} cells, and the limit is {MAX_CELLS:,}. Divide the sweep.")
        return self


def read_recipe(source: RecipeSource, overrides: Mapping[str, Any]) -> Recipe:
    """A file, a bundled recipe's name or a dictionary. `overrides` take the place of its values."""
    values = _plural(source) if isinstance(source, Mapping) else _from_file(_find(source))
    given = _plural(overrides)
    own = _recipe(values).models
    recipe = _recipe(values | given)
    # A model chosen by name keeps its entry, so that its scenarios still go to its own server.
    entries = {entry.label or entry.name: entry for entry in reversed(own)} if "models" in given else {}
    forced = ModelOptions.of({name: given[name] for name in given.keys() & ModelOptions.model_fields.keys()})
    models = [
        (entries.get(entry.name, entry) if entry.model_fields_set == {"name"} else entry).model_copy(
            update=forced.model_dump(exclude_unset=True)
        )
        for entry in recipe.models
    ]
    return recipe.model_copy(update={"models": models})


def _recipe(values: Mapping[str, Any]) -> Recipe:
    options = {name: value for name, value in values.items() if name in Options.model_fields and name != "screen"}
    return Recipe.of({name: values[name] for name in values.keys() - options.keys()} | {"options": options})


def _find(source: str | os.PathLike[str]) -> Path:
    recipes, path = {path.stem: path for path in sorted(bundled("optimise").glob("*.yaml"))}, Path(source)
    if isinstance(source, str) and source == path.stem and (len(source) > 200 or not path.is_file()):
        if source.lower() not in recipes:
            raise unknown_name("recipe", source[:200], recipes)
        return recipes[source.lower()]
    return path.expanduser()


def _from_file(path: Path) -> dict[str, Any]:
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a recipe. Write it as keys and values, such as `variants: [direct, cot]`.")
    try:
        values = {"name": path.stem} | _plural(document)
        _recipe(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key in values.keys() & {"data", "policy", "instructions", "signatures"}:
        several = key == "data" and isinstance(values[key], list)
        texts = values[key] if several else [values[key]]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{path}: `{key}` must be a text, such as a path.")
        found = [_beside(path.parent, key, text) for text in texts]
        values[key] = found if several else found[0]
    return values


def _beside(folder: Path, key: str, value: str) -> str | Path:
    """A path in a recipe starts from the recipe's folder. A name or a text stays as it is."""
    kind, _, rest = value.partition(":")
    if key == "data" and kind in BENCHMARKS and rest:
        return f"{kind}:{_beside(folder, 'folder', rest)}"
    if key == "data" and (value in BUNDLED or kind in ("hf", *BENCHMARKS) or rest.startswith("//")):
        return value
    path = folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises on an unknown user)
    is_text = key in ("policy", "instructions") and not re.fullmatch(r".+\.(md|txt)", value, re.IGNORECASE)
    return value if is_text and not os.path.isfile(path) else path  # noqa: PTH113 (Path's raises on a long text)


def _plural(values: Mapping[str, Any]) -> dict[str, Any]:
    """The given keys, checked. `model: X` is a list of one, and `max-fpr` is `max_fpr`."""
    known = [name for name in Recipe.model_fields | Options.model_fields if name != "options"]
    found: dict[str, Any] = {}
    for key, value in values.items():
        name = str(key).strip().lower().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in known:
            raise unknown_name("key", str(key)[:200], known)
        if name in found:
            raise InputError(f"`{name}` is given twice, once as `{key}`. Keep one.")
        if value is not None:
            found[name] = value
    return found


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _scalar(value: Any) -> str:
    if not isinstance(value, str | int):
        raise ValueError("list plain names or numbers")
    return str(value)
