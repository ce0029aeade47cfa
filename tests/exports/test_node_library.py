"""decide.mjs inside someone's application: its options, its errors, its types, and a bundler."""

import json
import shutil
import subprocess

import pytest

import ise_dspy as ise
from tests.simulated.server import Fault

APPLICATION = """
import { BadReply, DecideError, ServerError, decide, program, type Verdict } from "./decide.mjs";

const send = async () => ({ choices: [{ message: { content: '{"decision": "ACT", "probability": 0.6}' } }] });

async function run(): Promise<void> {
  const verdict: Verdict = await decide([{ role: "user", content: "Rain." }], { send, threshold: 0.7 });
  const failure = await decide({ app: "Weather" }).catch((error: unknown) => {
    if (error instanceof ServerError) return error.status;
    return error instanceof DecideError && !(error instanceof BadReply) && error.name;
  });
  console.log(verdict.decision, program.variant, failure);
  // @ts-expect-error
  const misspelt = () => decide("Rain.", { apibase: "" });
  // @ts-expect-error
  const mistaken = verdict.decision === "act";
}
run();
"""


@pytest.fixture
def folder(tmp_path):
    folder = ise.export("direct", tmp_path / "web", format="prompts")
    (folder / "app.mts").write_text(APPLICATION)
    return folder


def tool(name, folder, arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *arguments.split()], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_declarations_pass_strict_typescript(folder):
    tool("tsc", folder, "--strict --noEmit --module nodenext --target es2022 app.mts")


@pytest.mark.parametrize(
    ("name", "flags"),
    [("app.mjs", "--platform=node --format=esm"), ("app.cjs", "--platform=node"), ("app.js", "--platform=browser")],
)
def test_a_bundle_runs_alone_and_does_not_start_the_command(name, flags, folder, node, tmp_path):
    tool("esbuild", folder, f"app.mts --bundle --minify --log-level=warning {flags} --outfile=../{name}")
    shutil.rmtree(folder)

    done = node(tmp_path, name)

    assert (done.returncode, done.stdout, done.stderr) == (0, "ABSTAIN direct InputError\n", "")


def test_errors_can_be_told_apart_and_an_unknown_option_warns_once(folder, node, serve):
    script = """
        import * as library from "./decide.mjs";
        for (const options of JSON.parse(process.argv[1])) {
          const error = await library.decide("Rain.", options).catch((error) => error);
          console.log(error instanceof library[error.name] && error.name, error.status, error.retryable);
        }
    """

    def failing(fault):
        return {"apiBase": serve(fault=lambda index, body: fault).url}

    cases = [
        ({"api_base": "x"}, "InputError undefined undefined"),
        ({"api_base": "x", "threshold": 50} | failing(None), "InputError undefined undefined"),
        ({"apiBase": "http://not an address"}, "InputError undefined undefined"),
        ({"apiBase": serve(lambda body: "No.").url}, "BadReply undefined undefined"),
        (failing(Fault(401)), "ServerError 401 false"),
        (failing(Fault(503, headers={"Retry-After": "0"})), "ServerError 503 true"),
        (failing(Fault(429, headers={"Retry-After": "600"})) | {"timeout": 0.3}, "TimeoutError undefined undefined"),
    ]

    done = node(folder, "--input-type=module", "-e", script, json.dumps([options for options, _ in cases]))

    assert done.stdout.splitlines() == [outcome for _, outcome in cases]
    assert done.stderr.count('unknown option "api_base"') == 1
