"""The public functions' options are typed, and the types keep up with the options."""

import inspect
import tomllib
from pathlib import Path
from typing import get_args

import pytest

import ise_dspy as ise
from ise_dspy import keywords
from ise_dspy.data.options import DataOptions
from ise_dspy.evaluation.batch import BatchOptions
from ise_dspy.evaluation.evaluate import EvaluateOptions
from ise_dspy.labelling.label import LabelOptions
from ise_dspy.models.options import ModelOptions
from ise_dspy.optimise.options import Options
from ise_dspy.programs.moving import MoveOptions
from ise_dspy.programs.program import ProgramOptions
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.past_events import ReplayOptions
from ise_dspy.serving.serve import ServeOptions
from ise_dspy.sweeps.recipe import Recipe

TAKES = {
    ise.compile: Options.model_fields,
    ise.connect: ModelOptions.model_fields,
    ise.evaluate: EvaluateOptions.model_fields,
    ise.label: LabelOptions.model_fields,
    ise.load: ProgramOptions.model_fields,
    ise.load_dataset: DataOptions.model_fields,
    ise.Program.at: MoveOptions.model_fields,
    ise.replay: ReplayOptions.model_fields,
    ise.report: BatchOptions.model_fields,
    ise.serve: ServeOptions.model_fields,
    ise.Service: ServiceOptions.model_fields,
    ise.solve: ProgramOptions.model_fields,
    ise.sweep: {*Options.model_fields, *Recipe.model_fields, "variant"} - {"options"},
}


@pytest.mark.parametrize("function", TAKES, ids=lambda function: function.__name__)
def test_the_typed_keywords_are_the_options(function):
    *_, last = inspect.signature(function).parameters.values()
    name = (
        last.annotation[len("Unpack[") : -1]
        if isinstance(last.annotation, str)
        else get_args(last.annotation)[0].__name__
    )
    assert getattr(keywords, name).__optional_keys__ == set(TAKES[function])


def test_the_version_is_the_packages(ise_cli):
    version = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert (ise.__version__, ise_cli("--version").stdout) == (version, f"ise {version}\n")
    assert f"## {version}" in (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
