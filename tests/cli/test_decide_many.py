"""`ise decide --input`: ids, order, streaming, and stopping early."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import ise_dspy as ise
from tests.simulated.replies import scripted
from tests.simulated.server import Fault, text_of

ROOT = Path(__file__).parents[2]
ROWS = [{"id": f"r{n}", "scenario": f"Event {n}."} for n in range(10)]


def about(request, text):
    return text in text_of(request["messages"][-1])


def ids(verdicts):
    return [verdict["id"] for verdict in verdicts]


def lines_in(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def start():
    """The command in a process of its own, reading a pipe that stays open."""
    with ExitStack() as stack:

        def run(*flags):
            command = [sys.executable, "-m", "ise_dspy", "decide", "direct", "--input", "-", *map(str, flags)]
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, text=True, bufsize=1, **pipes))
            watchdog = threading.Timer(60, process.kill)
            watchdog.start()
            stack.callback(watchdog.cancel)
            stack.callback(process.kill)
            process.send = lambda row: print(json.dumps(row), file=process.stdin, flush=True)
            return process

        yield run


def test_order_and_ids_are_kept_when_replies_come_out_of_order(serve, sim_file, ise_cli, tmp_path):
    last_asked = threading.Event()

    def model(request):
        if about(request, "Event 9."):
            last_asked.set()
        if about(request, "Event 1.") and server.count > 1:
            last_asked.wait(30)
        return scripted(reasoning=text_of(request["messages"][-1]))(request)

    server, out = serve(model), tmp_path / "out.jsonl"
    run = ise_cli("decide", "cot", "--input", sim_file(ROWS), "--json", "--out", out, *server.flags)
    verdicts = json.loads(run.stdout)
    assert ids(verdicts) == ids(ROWS) and verdicts == lines_in(out.read_text(encoding="utf-8"))
    assert all(row["scenario"] in verdict["rationale"] for row, verdict in zip(ROWS, verdicts, strict=True))


def test_a_spreadsheet_without_ids_is_numbered(serve, ise_cli, tmp_path):
    (tmp_path / "in.csv").write_text('Event;Note\r\n"Rain;\nsoon";x\r\n面试;y\r\n', encoding="utf-8-sig")
    server = serve(scripted(probability=0.8))
    run = ise_cli("decide", "direct", "--input", tmp_path / "in.csv", "--scenario-column", "event", *server.flags)
    assert [line.split() for line in run.stdout.splitlines()] == [
        [n, "ACT", "P(ACT)", "0.80", "uncalibrated"] for n in "12"
    ]


def test_records_are_rendered_as_the_compile_rendered_them(serve, sim_file, ise_cli):
    server, record = serve(), {"place": "家", "secret": "x", "EVENT": "Rain."}
    command = ["decide", ROOT / "tests/fixtures/program-v1.json", "--no-cache", *server.flags]
    ise_cli(*command, json.dumps(record))
    ise_cli(*command, "--input", sim_file([record]))
    ise_cli(*command, "--input", "-", input=json.dumps({"scenario": record}))
    sent = [text_of(request["messages"][-1]) for request in server.requests]
    assert sent == ["<scenario>\nevent: Rain.\nplace: 家\n</scenario>"] * 3


@pytest.mark.parametrize(("trouble", "code"), [("reply", 1), ("length", 2)])
def test_a_row_that_fails_has_no_verdict_and_the_rest_go_on(serve, sim_file, ise_cli, trouble, code):
    too_long = Fault(400, "This model's maximum context length is 10 tokens.")
    server = serve(
        lambda request: "No." if about(request, "Event 3.") else scripted()(request),
        fault=lambda _, request: too_long if trouble == "length" and about(request, "Event 3.") else None,
    )
    run = ise_cli("decide", "direct", "--input", sim_file(ROWS), "--json", *server.flags)
    verdicts = json.loads(run.stdout)
    assert [verdict["decision"] for verdict in verdicts] == ["ACT"] * 3 + [None] + ["ACT"] * 6
    assert run.exit_code == code and "The first is r3" in run.stderr and verdicts[3]["error"]


@pytest.mark.parametrize(("flags", "code"), [(["--max-calls", 4], 3), (["--retry-for", 0], 1)])
def test_a_cap_or_an_outage_loses_no_verdict_and_a_repeat_pays_for_the_rest(serve, sim_file, ise_cli, flags, code):
    server = serve(fault=lambda index, _: Fault(503) if index >= 4 else None)
    command = ["decide", "direct", "--input", sim_file(ROWS), "--json", *server.flags]
    run = ise_cli(*command, *flags)
    kept = ids(json.loads(run.stdout))
    assert (run.exit_code, len(kept), kept) == (code, 4, sorted(kept))
    server.fault, before = None, server.count
    assert ids(json.loads(ise_cli(*command).stdout)) == ids(ROWS)
    assert server.count - before == 6


def test_a_bad_line_on_a_pipe_is_named_after_the_earlier_verdicts(serve, ise_cli):
    run = ise_cli(
        "decide", "direct", "--input", "-", "--out", "-", *serve().flags, input=json.dumps(ROWS[0]) + "\n{oh\n"
    )
    assert (run.exit_code, ids(lines_in(run.stdout))) == (2, ["r0"])
    assert "line 2" in run.stderr


def test_the_input_is_never_overwritten(serve, sim_file, ise_cli):
    path = sim_file(ROWS)
    assert ise_cli("decide", "direct", "--input", path, "--out", path, *serve().flags).exit_code == 2
    assert lines_in(path.read_text(encoding="utf-8")) == ROWS


def test_an_open_pipe_gets_each_verdict_at_once_and_hears_of_a_spent_budget(serve, start):
    process = start("--out", "-", "--max-calls", 2, *serve().flags)
    for row in ROWS[:2]:
        process.send(row)
        assert json.loads(process.stdout.readline())["id"] == row["id"]
    process.send(ROWS[2])
    assert process.wait() == 3
    (message,) = process.stderr.read().splitlines()
    assert "--max-calls 2" in message


def test_ctrl_c_keeps_the_verdicts_that_waited_behind_a_slow_row(serve, start, tmp_path):
    reached = threading.Event()

    def fault(_, request):
        if about(request, "Event 3."):
            reached.set()
        return Fault(hang=60) if about(request, "Event 1.") or about(request, "Event 3.") else None

    out = tmp_path / "out.jsonl"
    process = start("--out", out, "--threads", 2, *serve(fault=fault).flags)
    process.send(ROWS[0])
    assert process.stdout.readline().startswith("r0")
    for row in ROWS[1:4]:
        process.send(row)
    assert reached.wait(30)  # One thread hangs on r1, so the other has finished r2.
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert ids(lines_in(out.read_text(encoding="utf-8"))) == ["r0", "r2"]
    assert "Traceback" not in process.stderr.read()


def test_a_dry_run_makes_no_call_and_a_limit_takes_the_first_rows(serve, ise_cli, sim_file, tmp_path):
    server, out = serve(), tmp_path / "verdicts.jsonl"
    command = ["decide", "direct", "--input", sim_file(ROWS), "--limit", 4, "--out", out, *server.flags]
    estimate = json.loads(ise_cli(*command, "--dry-run", "--price", "1,2", "--json").stdout)
    assert (estimate["expected_calls"], server.count, out.exists()) == (4, 0, False)
    assert 0 < estimate["expected_cost"] < estimate["max_cost"]
    assert ise_cli(*command).exit_code == 0
    assert ids(lines_in(out.read_text())) == ["r0", "r1", "r2", "r3"] and server.count == 4


def test_a_chat_on_the_command_line_reads_as_it_does_in_a_file(serve, ise_cli, sim_file):
    server, chat = serve(), [{"role": "user", "content": "明天下雨吗？"}]
    ise_cli("decide", "direct", json.dumps(chat), *server.flags)
    ise_cli("decide", "direct", "--input", sim_file([{"scenario": chat}]), *server.flags)
    assert server.count == 1 and about(server.requests[0], "明天下雨吗？")


def test_a_threshold_binds_one_scenario_and_a_file(serve, ise_cli, sim_file):
    flags = [*serve(scripted(decision="ACT", probability=0.8)).flags, "--threshold", 0.9, "--json"]
    one = json.loads(ise_cli("decide", "direct", "Rain.", *flags).stdout)
    many = json.loads(ise_cli("decide", "direct", "--input", sim_file(ROWS), *flags).stdout)
    assert {(verdict["decision"], verdict["threshold"]) for verdict in [one, *many]} == {("ABSTAIN", 0.9)}


def test_a_screen_alone_decides_and_labels_a_file_for_nothing(ise_cli, sim_file, tmp_path):
    ise.compile("direct", sim_file(60), screen=True, max_mean_calls=0).save(program := tmp_path / "screen.json")
    command = ["decide", program, "--input", (events := sim_file(ROWS, "events.jsonl")), "--json"]
    assert json.loads(ise_cli(*command, "--dry-run").stdout)["max_calls"] == 0
    assert {verdict["decided_by"] for verdict in json.loads(ise_cli(*command).stdout)} == {"screen"}
    assert ise.label(events, out=events, program=program).label_sources == {"model": 10}
