"""Clients, a model and a peer that are too light to be what a service's benchmark measures."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

ACT_SHARE = 0.25
_REPLY_HEAD = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
_HEAD = "POST /decide HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"


class Answer(NamedTuple):
    event: dict
    status: int
    body: bytes
    seconds: float


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


async def send(port: int, events: Iterator[dict], clients: int) -> list[Answer]:
    """Each client sends the next event as soon as it has an answer. If it loses its server, it sends the same again."""
    answers = []

    async def client() -> None:
        writer = None
        for event in events:
            body, started = json.dumps(event).encode(), time.perf_counter()
            for _ in range(600):
                try:
                    if writer is None:
                        reader, writer = await asyncio.open_connection("127.0.0.1", port)
                    writer.write(_HEAD.format(len(body)).encode() + body)
                    head, answer = await read_message(reader)
                    break
                except (OSError, EOFError):
                    writer = None
                    await asyncio.sleep(0.1)
            else:
                raise TimeoutError("The server has been away for a minute.")
            answers.append(Answer(event, int(head[9:12]), answer, time.perf_counter() - started))
        if writer:
            writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return answers


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def started(*arguments: object, port: int | None = None) -> Iterator[tuple[psutil.Process, int]]:
    """A Python process that is given a port as its last argument, once it listens there."""
    port = port or free_port()
    with subprocess.Popen([sys.executable, *map(str, arguments), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield psutil.Process(process.pid), port
        finally:
            process.terminate()


def serving(*arguments: object, port: int | None = None):
    return started("-m", "ise_dspy", "serve", *arguments, "--port", port=port)


async def _model(delay: float, port: int) -> None:
    """A chat-completions server that says ACT to a fixed share of scenarios, and finds nothing urgent or a repeat."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            try:
                request = json.loads((await read_message(reader))[1])
            except (OSError, EOFError):
                return
            acts = zlib.crc32(str(request["messages"][-1]).encode()) < ACT_SHARE * 2**32
            said = {"decision": "ACT" if acts else "ABSTAIN", "probability": 0.9 if acts else 0.1}
            if "urgent" in request["response_format"]["json_schema"]["schema"]["properties"]:
                said = {"urgent": False, "repeat": False}
            choice = {"message": {"role": "assistant", "content": json.dumps(said)}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 12}})
            await asyncio.sleep(delay)
            writer.write((_REPLY_HEAD.format(len(body)) + body).encode())

    await (await asyncio.start_server(answer, "127.0.0.1", port, backlog=1024)).serve_forever()


def _peer(request_file: str, model_port: int, port: int) -> None:
    """A bare FastAPI route. It echoes, or with a model it forwards the request that our service would send."""
    import fastapi
    import httpx2
    import uvicorn

    app, idle = fastapi.FastAPI(), []
    with open(request_file, encoding="utf-8") as file:  # noqa: PTH123
        request = json.load(file)

    @app.post("/decide")
    async def decide(body: dict) -> dict:
        if not model_port:
            return body
        client = idle.pop() if idle else httpx2.AsyncClient(verify=False, trust_env=False)  # One large pool is slower.
        messages = [*request["messages"][:-1], {"role": "user", "content": body["scenario"]}]
        url = f"http://127.0.0.1:{model_port}/v1/chat/completions"
        reply = await client.post(url, json=request | {"messages": messages})
        idle.append(client)
        return json.loads(reply.json()["choices"][0]["message"]["content"])

    uvicorn.run(app, port=port, access_log=False, log_level="warning")


if __name__ == "__main__":
    match sys.argv[1:]:
        case "model", delay, port:
            asyncio.run(_model(float(delay), int(port)))
        case "peer", request_file, model_port, port:
            _peer(request_file, int(model_port), int(port))
