"""Compiled programs, and the two places where their exports run: a Python with only DSPy, and Node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ise_dspy as ise
from tests.exports.environments import link_packages
from tests.exports.programs import AWKWARD
from tests.simulated.judge import Judge
from tests.simulated.server import Server
from tests.simulated.world import scenarios


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """The file of a really compiled variant, whose instructions, policy and demos hold awkward text."""
    folder = tmp_path_factory.mktemp("programs")
    rows = [row | {"scenario": f"{row['scenario']} {AWKWARD}"} for row in scenarios("exception", 30)]

    def compile(variant, optimiser="bootstrap"):
        path = folder / f"{variant}.json"
        if not path.exists():
            wording = {"instructions": f"Decide. {AWKWARD}", "policy": f"Be kind. {AWKWARD}"}
            with Server(Judge(), keep_requests=False) as server:
                model = {"model": "openai/simulated", "api_base": server.url}
                search = {"optimiser": optimiser, "require_demos": optimiser != "none", "cache": False, "threads": 2}
                ise.compile(variant, rows, **search, **wording, **model).save(path)
        return path

    return compile


@pytest.fixture(scope="session")
def only_dspy(tmp_path_factory):
    return link_packages(tmp_path_factory.mktemp("site"), ["dspy"])


@pytest.fixture
def elsewhere(only_dspy, tmp_path):
    """Run agent.py on some jobs, in an empty folder and an ASCII locale."""

    def run(*jobs):
        empty = tmp_path / "empty"
        empty.mkdir(exist_ok=True)
        settings = {"LC_ALL": "C", "DSPY_CACHEDIR": str(tmp_path / "dspy-cache")}
        command = [sys.executable, "-I", "-S", "-X", "utf8=0", Path(__file__).with_name("agent.py"), only_dspy]
        sent = json.dumps(jobs, default=str)
        done = subprocess.run(command, input=sent, cwd=empty, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert not list(empty.iterdir())
        return json.loads(done.stdout)

    return run


@pytest.fixture
def node():
    """Run Node in a folder."""
    if not shutil.which("node"):
        pytest.skip("Node is not installed")

    def run(folder, *arguments, input=""):
        return subprocess.run(["node", *arguments], input=input, cwd=folder, capture_output=True, encoding="utf-8")

    return run


@pytest.fixture
def node_decides(node):
    """Import decide.mjs and decide each case, on a server or on the case's own `replies`."""
    script = """
        import { readFileSync } from "node:fs";
        import { BadReply, MissingEvidence, decide } from "./decide.mjs";
        const results = [];
        for (const { scenario, replies, ...options } of JSON.parse(readFileSync(0, "utf8"))) {
          const requests = [];
          const send = replies && ((body) => replies[requests.push(body) - 1]);
          const noVerdict = (error) =>
            error instanceof BadReply || error instanceof MissingEvidence ? null : Promise.reject(error);
          results.push({ verdict: await decide(scenario, { send, ...options }).catch(noVerdict), requests });
        }
        console.log(JSON.stringify(results));
    """

    def run(folder, cases):
        done = node(folder, "--input-type=module", "-e", script, input=json.dumps(cases))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
