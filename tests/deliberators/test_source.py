"""Imports point down the layers, and the examples in docstrings hold."""

import ast
import doctest
import importlib
import sys
from pathlib import Path

import dspy
import pytest

import ise_dspy

PACKAGE = Path(ise_dspy.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))}
LAYERS = [
    {"cli", "__main__", "__init__"},
    {"serving", "sweeps.sweep"},  # A sweep ends by writing the report, which reads the rest of sweeps/.
    {"reporting", "exporting"},
    {"sweeps"},
    {"labelling"},
    {"optimise"},
    {"evaluation"},
    {"programs"},
    {"fitting"},
    {"stats"},
    {"models"},
    {"data", "upgrade"},  # Readers call `upgrade`, whose steps write the present tables and columns.
    {"deliberators"},
    {"files", "settings"},
    {"errors"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    for node in ast.walk(ast.parse(SOURCES[path])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def dotted(path):
    return path.relative_to(PACKAGE.parent).with_suffix("").parts


def depth(parts):
    return DEPTH.get(".".join(parts[1:3]), DEPTH.get(parts[1], 0))


def test_imports_point_down():
    """`keywords` holds only types, so any layer may import it, and it may name any."""
    upward = [
        (path.name, name)
        for path in SOURCES
        for name in imports(path)
        if name.startswith("ise_dspy.")
        and "keywords" not in (path.stem, name.split(".")[1])
        and depth(name.split(".")) < depth(dotted(path))
    ]
    assert upward == []


def test_the_deliberators_need_only_dspy_pydantic_and_what_runs_an_encoder():
    names = {name for path in SOURCES if "deliberators" in path.parts for name in imports(path)}
    outside = {name.split(".")[0] for name in names} - sys.stdlib_module_names
    for_encoders = {"huggingface_hub", "numpy", "onnxruntime", "tokenizers", "torch", "transformers"}
    assert outside - for_encoders == {"", "dspy", "pydantic", "pydantic_core"}
    assert not any(name.startswith("...") for name in names)


WITH_EXAMPLES = [
    pytest.param(".".join(dotted(path)), marks=[pytest.mark.embedded] * (path.parent.name == "embedded"))
    for path, text in SOURCES.items()
    if ">>> " in text
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings(module):
    assert (
        doctest.testmod(importlib.import_module(module.removesuffix(".__init__")), extraglobs={"dspy": dspy}).failed
        == 0
    )
