"""A chat-completions server on loopback that answers with any callable, and counts what it was sent."""

import json
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

CHARACTERS_PER_TOKEN = 4
BLANK_LINE_SECONDS = 0.05


@dataclass(frozen=True)
class Reply:
    """What the model says. `logprobs` is the wire's list of `{token, logprob, top_logprobs}`, one a token."""

    text: str
    finish_reason: str = "stop"
    logprobs: list[dict] | None = None
    reasoning: str | None = None


@dataclass(frozen=True)
class Fault:
    """What the server sends in place of a reply, after `hang` seconds. A text body is an error's message.

    With `queue`, the head leaves at once, and the body after that many seconds of blank lines.
    """

    status: int = 500
    body: dict | list | str | bytes = "simulated fault"
    headers: Mapping[str, str] = field(default_factory=dict)
    hang: float = 0.0
    queue: float = 0.0


def text_of(message: dict) -> str:
    """A message's content, whether it came as a string or in parts."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def count_tokens(text: str) -> int:
    return max(1, round(len(text) / CHARACTERS_PER_TOKEN))


class Server:
    """Serve `model(request body)` for the length of a `with` block.

    `fault(index, body)` is asked about every request, counted from 0 in order of arrival. `count`, `requests` and
    `headers` include the requests that met a fault; the token totals cover the replies alone, as a bill would.
    Header names can be looked up in any case.
    """

    path = "/chat/completions"

    def __init__(
        self,
        model: Callable[[dict], str | Reply],
        *,
        delay: float = 0.0,
        fault: Callable[[int, dict], Fault | None] | None = None,
        keep_requests: bool = True,
    ) -> None:
        self.model = model
        self.delay = delay
        self.fault = fault
        self.keep_requests = keep_requests
        self.requests: list[dict] = []
        self.headers: list[Any] = []
        self.paths: list[str] = []
        self.count = self.input_tokens = self.output_tokens = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._closed.clear()
        self._http = _Listener(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self._listening = threading.Thread(target=self._listen, daemon=True)
        self._listening.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        with socket.socket() as caller:  # It wakes the listener, where `serve_forever` would have to poll.
            caller.connect(self._http.server_address)
        self._listening.join()
        self._http.server_close()

    def _listen(self) -> None:
        while not self._closed.is_set():
            self._http.handle_request()

    def _answer(self, path: str, headers: Any, body: dict) -> dict | Fault:
        with self._lock:
            index = self.count
            self.count += 1
            if self.keep_requests:
                self.requests.append(body)
                self.headers.append(headers)
                self.paths.append(path)
        if not path.partition("?")[0].endswith(self.path):
            return Fault(404, f"no such path: {path}")
        if self.fault and (fault := self.fault(index, body)):
            self._closed.wait(fault.hang)
            return fault
        self._closed.wait(self.delay)
        reply = self.model(body)
        return self._completion(index, body, Reply(reply) if isinstance(reply, str) else reply)

    def _completion(self, index: int, body: dict, reply: Reply) -> dict:
        sent = sum(count_tokens(text_of(message)) for message in body.get("messages", []))
        written = count_tokens((reply.reasoning or "") + reply.text)
        with self._lock:
            self.input_tokens += sent
            self.output_tokens += written
        message = {"role": "assistant", "content": reply.text}
        if reply.reasoning is not None:
            message["reasoning_content"] = reply.reasoning
        logprobs = {"content": reply.logprobs} if reply.logprobs and body.get("logprobs") else None
        return {
            "id": f"chatcmpl-{index}",
            "object": "chat.completion",
            "created": 0,
            "model": body.get("model"),
            "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason, "logprobs": logprobs}],
            "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
        }


class _Listener(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def __init__(self, owner: Server) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.owner = owner

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients and let them time out on purpose.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # Headers and body leave in one write.
    server: _Listener

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        raw = self.rfile.read(length)
        # A connection kept alive must not outlive the server, or a test of an outage would get answers.
        if len(raw) < length or self.server.owner._closed.is_set():
            self.close_connection = True
            return
        try:
            answer = self.server.owner._answer(self.path, self.headers, json.loads(raw))
        except Exception as error:
            # A broken model is a bug in the test: 400, unlike 500, is not retried.
            traceback.print_exc()
            answer = Fault(400, f"the simulated model raised {error!r}")
        if isinstance(answer, Fault):
            body = {"error": {"message": answer.body}} if isinstance(answer.body, str) else answer.body
            self._send(answer.status, body, answer.headers or {}, round(answer.queue / BLANK_LINE_SECONDS))
        else:
            self._send(200, answer, {})

    def _send(self, status: int, body: dict | bytes, headers: Mapping[str, str], blanks: int = 0) -> None:
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {
            "Content-Type": "application/json",
            **headers,
            "Content-Length": blanks + len(payload),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(blanks):
            self.wfile.write(b"\n")
            self.wfile.flush()
            time.sleep(BLANK_LINE_SECONDS)
        self.wfile.write(payload)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep test output quiet."""
