"""A compile on a paid provider: estimates, caps, outages, and going on after a stop."""

import json
import random
import re
import signal
import subprocess
import sys
import threading

import pytest

from ise_dspy.optimise.optimisers.table import OPTIMISERS
from tests.simulated.habits import wordy
from tests.simulated.judge import Judge
from tests.simulated.server import Fault

SHORT = {"mipro": ["--optimiser", "mipro", "--set", "num_trials=2"], "gepa": ["--optimiser", "gepa"]}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "program.json"


@pytest.fixture
def compile_on(ise_cli, sim_file, out):
    def run(server, *flags, rows=60):
        return ise_cli("compile", "direct", "--data", sim_file(rows), "--out", out, *server.flags, *flags)

    return run


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_dry_run_makes_no_call_and_its_figures_hold(serve, compile_on, out, optimiser):
    server, flags = serve(wordy(Judge())), ["--optimiser", optimiser, "--price", "1,2", "--json"]
    estimate = json.loads(compile_on(server, *flags, "--dry-run", rows=40).stdout)
    assert server.count == 0
    assert not out.exists()

    usage = json.loads(compile_on(server, *flags, rows=40).stdout)["usage"]
    assert estimate["expected_calls"] / 2 <= usage["calls"] <= 2 * estimate["expected_calls"]
    assert estimate["expected_cost"] / 2 <= usage["cost"] <= 2 * estimate["expected_cost"]
    assert all(usage[name] <= estimate[f"max_{name}"] for name in ("calls", "input_tokens", "output_tokens", "cost"))
    counted = (server.count, server.input_tokens, server.output_tokens)
    assert (usage["calls"], usage["input_tokens"], usage["output_tokens"]) == counted


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_cap_on_calls_holds_across_threads(serve, compile_on, out, optimiser):
    server = serve()  # 45 development rows, so the cap falls inside the search.
    result = compile_on(server, "--optimiser", optimiser, "--max-calls", 50, "--threads", 16)
    assert (result.exit_code, server.count) == (3, 50)
    assert "Repeat the command with a higher cap" in result.stderr
    assert not out.exists()


def test_a_cap_counts_the_teacher(serve, compile_on):
    target, teacher = serve(), serve()
    flags = ["--optimiser", "mipro", "--teacher", "openai/large", "--teacher-api-base", teacher.url]
    assert compile_on(target, *flags, "--max-calls", 50).exit_code == 3
    assert target.count + teacher.count == 50 and teacher.count > 0


def test_a_cap_on_cost_holds_and_needs_a_price(serve, compile_on):
    server = serve()
    refused = compile_on(server, "--max-cost", 0.01)
    assert (refused.exit_code, server.count) == (2, 0)
    assert "--price" in refused.stderr

    assert compile_on(server, "--max-cost", 0.01, "--price", "1,1", "--threads", 16).exit_code == 3
    assert 0 < (server.input_tokens + server.output_tokens) / 1e6 <= 0.01


def test_an_estimate_over_the_cap_is_announced_with_what_would_fit(serve, compile_on):
    server, flags = serve(), ["--optimiser", "bootstrap", "--max-calls", 200]
    advice = compile_on(server, *flags, "--effort", "heavy", "--dry-run", rows=400).stderr
    fitting = re.search(r"exceeds the cap\. (--effort light --limit \d+) would fit", advice)[1].split()
    result = compile_on(server, *flags, *fitting, rows=400)
    assert result.exit_code == 0
    assert "exceeds" not in result.stderr


@pytest.mark.parametrize("optimiser", SHORT)
def test_passing_faults_change_nothing(serve, compile_on, out, optimiser):
    def one_in_five(index, body):
        roll = random.Random(index).random()
        return Fault(429 if roll < 0.1 else 500, headers={"Retry-After": "0"}) if roll < 0.2 else None

    calm, stormy = serve(), serve(fault=one_in_five)
    compile_on(calm, *SHORT[optimiser], rows=40)
    expected = out.read_bytes()
    out.unlink()
    assert compile_on(stormy, *SHORT[optimiser], rows=40).exit_code == 0
    assert out.read_bytes() == expected
    assert stormy.count > 1.1 * calm.count


@pytest.mark.parametrize("optimiser", ["bootstrap", "random-search", "mipro", "gepa", "simba", "copro"])
def test_a_lasting_outage_fails_the_run_and_leaves_the_old_program(serve, compile_on, out, optimiser):
    server = serve(fault=lambda index, body: Fault(503) if index >= 48 else None)
    out.write_text("the old program")
    result = compile_on(server, "--optimiser", optimiser, "--retry-for", 0.1)
    assert (result.exit_code, result.stdout) == (1, "")
    assert out.read_text() == "the old program"


def test_a_wrong_key_fails_on_the_first_call(serve, compile_on):
    server = serve(fault=lambda index, body: Fault(401, "Incorrect API key"))
    assert (compile_on(server, "--threads", 16).exit_code, server.count) == (1, 1)


def test_an_unwritable_out_is_refused_before_the_first_call(serve, compile_on, out):
    server = serve()
    out.mkdir()
    result = compile_on(server)
    assert (result.exit_code, server.count) == (2, 0)
    assert "Cannot write" in result.stderr


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_a_stopped_compile_goes_on_without_paying_twice(serve, compile_on, sim_file, out, stop, code):
    undisturbed = serve()
    compile_on(undisturbed, *SHORT["mipro"])
    expected = out.read_bytes()
    out.unlink()

    half_way = threading.Event()

    def hang_once_in_the_search(index, body):
        if index == 80:
            half_way.set()
            return Fault(500, hang=60)
        return None

    server = serve(fault=hang_once_in_the_search)
    command = ["compile", "direct", "--data", sim_file(), "--out", out, *SHORT["mipro"], "--threads", "2"]
    with subprocess.Popen(
        [sys.executable, "-m", "ise_dspy", *command, *server.flags], stderr=subprocess.PIPE
    ) as process:
        assert half_way.wait(120)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == code
    assert not out.exists()

    assert compile_on(server, *SHORT["mipro"]).exit_code == 0
    assert out.read_bytes() == expected
    assert server.count <= undisturbed.count + 2  # Only the requests in flight are sent again.
    assert json.loads(compile_on(server, *SHORT["mipro"], "--json").stdout)["usage"]["calls"] == 0


def test_a_dry_run_over_its_cap_on_calls_needs_no_price(serve, compile_on):
    result = compile_on(serve(), "--max-calls", 5, "--max-cost", 1, "--dry-run")
    assert result.exit_code == 0
    assert "exceeds the cap" in result.stderr


def test_an_unknown_price_of_the_teacher_names_its_own_option(serve, compile_on):
    result = compile_on(serve(), "--max-cost", 1, "--price", "1,2", "--teacher", "openai/large")
    assert result.exit_code == 2
    assert "--teacher-price" in result.stderr


def test_the_estimate_prices_the_samples_that_simba_takes_from_its_teacher(serve, compile_on):
    server, teacher = serve(), ["--teacher", "openai/large", "--teacher-price", "10,10"]
    flags = ["--optimiser", "simba", "--price", "0,0", *teacher, "--json"]
    estimate = json.loads(compile_on(server, *flags, "--dry-run", rows=24).stdout)
    cost = json.loads(compile_on(server, *flags, rows=24).stdout)["usage"]["cost"]
    assert estimate["expected_cost"] / 2 <= cost <= min(2 * estimate["expected_cost"], estimate["max_cost"])
