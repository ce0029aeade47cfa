"""`ise serve` as a process, over HTTP and MCP."""

import asyncio
import os
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters

import ise_dspy as ise
from tests.serving.running import COMMAND, ROUTINE, STRANGER, URGENT, Running, sensible
from tests.simulated.server import Fault, Server


@pytest.fixture(scope="module")
def running(screened, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "decisions.db"
    with Server(sensible, fault=lambda _, body: Fault(503) if "Outage" in str(body) else None) as model:
        flags = "--api-base", model.url, "--no-cache", "--retry-for", 0, "--log", log, "--cooldown", "10m"
        with Running(screened, *flags) as server:
            yield server


def test_decide_feedback_health_metrics_and_the_schema(running):
    first, second = (running.decide(STRANGER, user="ada") for _ in range(2))
    assert (first["decision"], first["decided_by"], first["calls"], second["decided_by"]) == (
        "ACT",
        "model",
        1,
        "limit",
    )
    assert running.decide(ROUTINE, user=2, threshold=0)["decision"] == "ACT"
    assert running.request("/feedback", {"id": first["id"], "label": "act"}) == (
        200,
        {"id": first["id"], "label": "ACT"},
    )
    assert running.request("/health")[1]["status"] == "ok"
    assert 'ise_decisions_total{decided_by="limit",decision="ABSTAIN"} 1.0' in running.request("/metrics")[1]
    schema = running.request("/openapi.json")[1]
    assert schema["components"]["schemas"]["ServedVerdict"]["properties"].keys() == first.keys()
    assert "scenario" in str(schema["paths"]["/decide"]["post"]["requestBody"])


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/decide", b"{", {}, 422, "Invalid JSON"),
        ("/decide", b'{"scenario": "\xff"}', {}, 422, "Invalid JSON"),
        ("/decide", b'{"scenario": ' + b"[" * 5000, {}, 422, "Invalid JSON"),
        ("/decide", {"text": URGENT}, {}, 422, "scenario, user, threshold"),
        ("/decide", {"scenario": ""}, {}, 422, "empty"),
        ("/decide", {"scenario": 5}, {}, 422, "scenario"),
        ("/decide", {"scenario": URGENT, "threshold": 50}, {}, 422, "threshold"),
        ("/decide", {"scenario": "x" * 1_000_000}, {}, 413, "1,000,000 bytes"),
        ("/decide", {"scenario": URGENT}, {"Content_Type": "text/plain"}, 415, "application/json"),
        ("/decide", {"scenario": URGENT}, {"Origin": "http://localhost:3000"}, 403, "another origin"),
        ("/decide", {"scenario": URGENT}, {"Origin": "http://a.test", "Host": "a.test"}, 403, "loopback"),
        ("/decide", {"scenario": "Outage somewhere upstream"}, {}, 503, "unavailable"),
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
        held = pool.submit(server.decide, STRANGER)
        while not (model.count or held.done()):
            time.sleep(0.01)
        assert server.request("/decide", {"scenario": STRANGER})[0] == 503
        assert server.decide(URGENT)["decided_by"] == "screen"
        server.process.terminate()
        time.sleep(0.3)
        release.set()
        assert (held.result()["decided_by"], server.process.wait(30)) == ("model", 0)


def test_the_sdks_own_client_decides_and_gives_feedback(screen_only, log, logged):
    arguments = [*COMMAND[1:], str(screen_only), "--mcp", "--log", str(log), "--cooldown", "1m"]

    async def converse():
        async with Client(StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == {"decide", "feedback"}
            refused = await client.call_tool("decide", {"scenario": " "})
            assert refused.is_error and "empty" in refused.content[0].text
            results = [await client.call_tool("decide", {"scenario": URGENT, "user": user}) for user in ("7", 7)]
            await client.call_tool("feedback", {"id": results[0].structured_content["id"], "label": "ACT"})
            return [result.structured_content["decided_by"] for result in results]

    assert asyncio.run(converse()) == ["screen", "limit"]
    assert [row.label for row in logged()] == ["ACT", None]
