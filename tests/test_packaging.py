"""Build the distributions with what is installed, and use the wheel away from the checkout."""

import json
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.exports.environments import link_packages

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

# The `ise` command, with only two folders of packages in sight.
COMMAND = """
import sys
from importlib.metadata import distribution
from importlib.util import find_spec

sys.path += [sys.argv.pop(1), sys.argv.pop(1)]
assert not any(map(find_spec, ["torch", "distributed", "signatures", "optimise", "tests"]))
distribution("ise-dspy").entry_points["ise"].load()()
"""


def run(*command, cwd):
    return subprocess.run([sys.executable, *map(str, command)], cwd=cwd, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, built from the sdist and unpacked."""
    folder = tmp_path_factory.mktemp("dist")
    done = run("-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """The core's dependencies in a plain folder, as `pip install --target` leaves them."""
    return link_packages(tmp_path_factory.mktemp("libraries"), PROJECT["dependencies"])


@pytest.fixture
def installed(site, core, tmp_path):
    return lambda *arguments: run("-I", "-S", "-c", COMMAND, site, core, *arguments, cwd=tmp_path)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


def test_the_wheel_holds_one_package_with_every_file_that_it_reads(site):
    bundled = {
        Path("bundled", name, path) for name in ("signatures", "datasets", "optimise") for path in files_in(ROOT / name)
    }

    assert {path.name for path in site.iterdir()} == {"ise_dspy", f"ise_dspy-{PROJECT['version']}.dist-info"}
    assert files_in(site / "ise_dspy") == files_in(ROOT / "ise_dspy") | bundled
    assert {Path("py.typed"), Path("exporting/templates/node/decide.js")} <= files_in(site / "ise_dspy")


def test_the_core_compiles_on_the_bundled_data_and_exports(installed, serve, tmp_path):
    done = installed(
        "compile", "direct", "--optimiser", "none", "--limit", 60, "--out", "p.json", "--json", *serve().flags
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["data"] == "pidb-synth"
    for format, written in (("dspy", "deliberator/serving.py"), ("prompts", "decide.mjs")):
        assert installed("export", "p.json", "--format", format, "--out", "out").returncode == 0
        assert (tmp_path / "out" / written).is_file()


def test_an_embedded_model_without_the_extra_names_the_command_that_adds_it(installed):
    done = installed("decide", "direct", "Rain.", "--model", "hf/HuggingFaceTB/SmolLM2-135M-Instruct")

    assert done.returncode == 2 and done.stderr.count("\n") == 1
    command = shlex.split(done.stderr.partition("Add it with: ")[2])
    assert sys.executable in command and "install" in command
    assert set(map(Requirement, command[-4:])) == set(map(Requirement, PROJECT["optional-dependencies"]["local"]))


def test_an_editable_install_holds_no_copy_to_go_stale(tmp_path):
    done = run("-c", "import sys, hatchling.build as b; b.build_editable(sys.argv[1])", tmp_path, cwd=ROOT)

    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        (link,) = [name for name in wheel.namelist() if ".dist-info/" not in name]
        assert wheel.read(link).decode().strip() == str(ROOT.resolve())
