"""`ise serve` as a process, over HTTP and MCP."""

import asyncio
import json
import os
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import ise_dspy as ise
from tests.serving.running import COMMAND, EMERGENCY, NOTABLE, ROUTINE, Running, sensible, until
from tests.simulated.server import Fault, Server


@pytest.fixture(scope="module")
def running(screened, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "decisions.db"

    def slow_to_some(request):
        time.sleep(0.3 if "slowly" in str(request) else 0)
        return sensible(request)

    with Server(
        slow_to_some, fault=lambda _, body: Fault(400, "unknown words") if "Odd" in str(body) else None
    ) as model:
        flags = "--api-base", model.url, "--no-cache", "--retry-for", 0, "--log", log, "--cooldown", "10m"
        with Running(screened, *flags) as server:
            server.model, server.log = model, log
            yield server


def test_decide_feedback_health_metrics_and_the_schema(running):
    first, second = (running.decide(text, user="ada") for text in (EMERGENCY, NOTABLE))
    assert (first["decision"], first["decided_by"], first["calls"], second["decided_by"]) == (
        "ACT",
        "model",
        1,
        "limit",
    )
    assert (second["held"], second["held_until"][-1], running.request("/pending", {"user": "ada"})) == (
        "cooldown",
        "Z",
        (200, []),
    )
    assert running.decide("Flight \ud83d, \ud83d\ude00 \\ud83d", user="山田\u3000太郎")["id"]
    assert running.request("/taste", {"user": "ada"}) == (200, [])
    assert running.request("/clear_taste", {"user": "ada"}) == (200, {"cleared": 0})
    assert running.decide(ROUTINE, user=2, threshold=0)["decision"] == "ACT"
    assert running.request("/feedback", {"id": first["id"], "label": "act"}) == (
        200,
        {"id": first["id"], "label": "ACT"},
    )
    assert running.request("/health")[1]["status"] == "ok" and running.request("/health", method="HEAD")[0] == 200
    metrics = running.request("/metrics")[1]
    series = ['held_total{hold="cooldown"} 1', 'held_total{hold="taste"} 0', 'feedback_total{label="ABSTAIN"} 0']
    assert all(one in metrics for one in [*series, 'errors_total{status="429"} 0', 'bucket{le="30.0"}'])
    assert 'ise_decisions_total{decided_by="limit",decision="ABSTAIN"} 1.0' in running.request("/metrics")[1]
    schema = running.request("/openapi.json")[1]
    assert schema["components"]["schemas"]["ServedVerdict"]["properties"].keys() == first.keys()
    assert schema["info"]["version"] and schema["components"]["schemas"]["Health"]["properties"]["status"]["enum"]
    for path in ("/decide", "/pending", "/feedback"):
        operation = schema["paths"][path]["post"]
        assert "$ref" in str(operation["responses"]["200"]) and "Error" in str(operation["responses"]["503"])
    assert operation["requestBody"]["content"]["application/json"]["schema"]["properties"]["label"]["enum"]


def test_a_client_that_timed_out_gets_its_act_when_it_asks_again(running):
    for user, more in (("bao", {}), ("chidi", {"event_id": "e7"})):
        event = {"scenario": f"Smoke seen slowly by {user}", "user": user, **more}
        with closing(HTTPConnection("127.0.0.1", running.port)) as connection:
            connection.request("POST", "/decide", json.dumps(event), {"Content-Type": "application/json"})
            until(lambda user=user: f"slowly by {user}" in str(running.model.requests))
        assert running.decide(**event)["decision"] == "ACT"
        assert until(lambda user=user: (seen := ise.monitor(running.log, user=user)).faults and seen).acts == 1


def test_the_manuals_client_runs(running):
    example = re.search(
        r"(?s)```python\n(import httpx2.*?)```", (Path(__file__).parents[2] / "docs/serving.md").read_text()
    )[1]
    client = {}
    exec(example.replace("8000", str(running.port)), client)
    told = []
    client["on_event"]("dana", "e1", NOTABLE, lambda user, scenarios: told.append(scenarios) or "ABSTAIN")
    client["on_timer"]("dana", lambda user, scenarios: told.append(scenarios))
    assert told == [[NOTABLE]] and ise.monitor(running.log, user="dana").precision == 0


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/decide", b"{", {}, 422, "Invalid JSON"),
        ("/decide", b'{"scenario": "\xff"}', {}, 422, "Invalid JSON"),
        ("/decide", b'{"scenario": ' + b"[" * 5000, {}, 422, "Invalid JSON"),
        ("/decide", {"text": NOTABLE}, {}, 422, "user, scenario, threshold"),
        ("/decide", {"scenario": ""}, {}, 422, "empty"),
        ("/decide", {"scenario": 5}, {}, 422, "scenario"),
        ("/decide", {"scenario": NOTABLE, "threshold": 50}, {}, 422, "threshold"),
        ("/decide", {"scenario": "x" * 1_000_000}, {}, 413, "1,000,000 bytes"),
        ("/decide", {"scenario": NOTABLE}, {"Content_Type": "text/plain"}, 415, "application/json"),
        ("/decide", {"scenario": NOTABLE}, {"Origin": "http://localhost:3000"}, 403, "another origin"),
        ("/decide", {"scenario": NOTABLE}, {"Origin": "http://a.test", "Host": "a.test"}, 403, "loopback"),
        ("/decide", {"scenario": "Odd text upstream"}, {}, 502, "unknown words"),
        ("/feedback", {"id": "nosuch", "label": "ACT"}, {}, 404, "no decision"),
        ("/feedback", {"id": "nosuch", "label": "meh"}, {}, 422, "ACT or ABSTAIN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_has_its_status_and_names_the_cause(running, path, body, headers, status, message):
    found, answer = running.request(path, body, **headers)
    assert found == status and message in answer["detail"] and len(answer["detail"]) < 400


def test_what_cannot_be_served_is_refused_at_the_start(screen_only, ise_cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, message in (
            (["--host", "0.0.0.0"], "needs a token"),
            (["--token-env", "NO_SUCH_TOKEN"], "unset or empty"),
            (["--mcp", "--port", 1], "takes no --host"),
            (["--port", taken.getsockname()[1]], "Choose another"),
        ):
            run = ise_cli("serve", screen_only, *flags)
            assert run.exit_code == 2 and message in run.stderr


def test_a_token_a_new_program_file_and_a_kill(screen_only, tmp_path, log, logged, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "s3cret")
    path, token = shutil.copy(screen_only, tmp_path / "program.json"), {"Authorization": "Bearer s3cret"}
    answers, stop = [], threading.Event()

    def client():
        while not stop.wait(0.01):
            answers.append(server.request("/decide", {"scenario": ROUTINE}, **token))

    with Running(path, "--log", log, "--token-env", "SERVICE_TOKEN") as server, ThreadPoolExecutor(1) as pool:
        assert [server.request(path)[0] for path in ("/health", "/metrics")] == [200, 401]
        assert server.request("/decide", {"scenario": ROUTINE}, Authorization="Bearer wrong")[0] == 401
        traffic = pool.submit(client)
        try:
            path.write_text("{")
            server.awaited("Still serving")
            ise.load(screen_only).at(threshold=0).save(path)
            server.awaited("Took up")
        finally:
            stop.set()
        traffic.result()
        answers.append(server.request("/decide", {"scenario": ROUTINE}, **token))
        assert server.request("/feedback", {"id": answers[-1][1]["id"], "label": "ABSTAIN"}, **token)[0] == 200

    assert {status for status, _ in answers} == {200}
    assert (answers[0][1]["decision"], answers[-1][1]["decision"]) == ("ABSTAIN", "ACT")
    rows = logged()
    assert [row.id for row in rows] == [verdict["id"] for _, verdict in answers]
    assert rows[-1].label == "ABSTAIN" and len({row.program for row in rows}) == 2


def test_overload_is_refused_at_once_and_sigterm_drains(screened, serve, log):
    release = threading.Event()
    model = serve(lambda request: release.wait(30) and sensible(request))
    with Running(screened, *model.flags, "--log", log, "--max-in-flight", 1) as server, ThreadPoolExecutor(1) as pool:
        assert server.port
        held = pool.submit(server.decide, EMERGENCY)
        while not (model.count or held.done()):
            time.sleep(0.01)
        assert server.request("/decide", {"scenario": EMERGENCY})[0] == 503
        assert server.decide(NOTABLE)["decided_by"] == "screen"
        server.process.terminate()
        time.sleep(0.3)
        release.set()
        assert (held.result()["decided_by"], server.process.wait(30)) == ("model", 0)


def test_mcp_has_the_same_fields_and_refusals_and_a_cancelled_act_is_not_told(serve, log, logged):
    release = threading.Event()
    model = serve(lambda request: ("Smoke" not in str(request) or release.wait(30)) and sensible(request))
    arguments = [*COMMAND[1:], "direct", *model.flags, "--mcp", "--log", str(log), "--cooldown", "1m"]

    async def converse():
        async with Client(StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert (
                tools.keys() == {"decide", "pending", "feedback", "taste", "clear_taste"} and client.server_info.version
            )
            assert "held" in tools["decide"].output_schema["properties"]
            assert tools["feedback"].input_schema["properties"]["label"]["enum"] == ["ACT", "ABSTAIN"]
            for bad, message in (
                ({"scenario": " "}, "empty"),
                ({"user_id": 7}, "user_id"),
                ({"threshold": True}, "threshold"),
            ):
                refused = await client.call_tool("decide", {"scenario": NOTABLE} | bad)
                assert refused.is_error and message in refused.content[0].text

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            told, held = (
                await call("decide", scenario=NOTABLE, user="7"),
                await call("decide", scenario="Reminder", user=7),
            )
            assert (told["decision"], held["held"], await call("pending", user=7)) == (
                "ACT",
                "cooldown",
                {"result": []},
            )
            await call("feedback", id=told["id"], label="ACT")

            cancelled = asyncio.create_task(call("decide", scenario=EMERGENCY, user="ada"))
            await asyncio.to_thread(until, lambda: "Smoke" in str(model.requests))
            cancelled.cancel()
            await asyncio.wait([cancelled])
            await call("pending", user="ada")  # By its answer, the server has read the cancellation.
            release.set()
            assert (await call("decide", scenario=EMERGENCY, user="ada"))["decision"] == "ACT"

    asyncio.run(converse())
    assert [(row.label, row.fault, row.told is not None) for row in logged()] == [
        ("ACT", None, True),
        (None, None, False),
        (None, "abandoned", False),
        (None, None, True),
    ]
