import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openpyxl
import pandas
import pytest


@pytest.fixture(scope="session")
def logged():
    """Make rows of a decision log, of which every `every`-th is ACT."""

    def make(count, every=3, **extra):
        return [
            {
                "id": f"r{n}",
                "scenario": f"Event {n} was noticed.",
                "label": "ABSTAIN" if n % every else "ACT",
                **{column: value(n) for column, value in extra.items()},
            }
            for n in range(count)
        ]

    return make


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or rows to a file, in the format that its name gives."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".json":
            write(name, json.dumps(content))
        elif path.suffix == ".jsonl":
            write(name, "".join(json.dumps(row) + "\n" for row in content))
        elif path.suffix == ".parquet":
            pandas.DataFrame(content).to_parquet(path)
        elif path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for row in [content[0].keys(), *(row.values() for row in content)]:
                book.active.append(list(row))
            book.save(path)
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, content[0], delimiter="\t" if path.suffix == ".tsv" else ",")
                writer.writeheader()
                writer.writerows(content)
        return path

    return write


@pytest.fixture
def web():
    """A loopback server. Set `answer(path)` to give bytes or None, and `headers(path)`; `asked` lists the paths."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(self.path)
            body = server.answer(self.path)
            self.send_response(404 if body is None else 200)
            for name, value in {"Content-Length": len(body or b""), **server.headers(self.path)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body or b"")

        do_HEAD = do_POST = do_GET

        def log_message(self, *args):
            """Keep the tests' output clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked, server.headers = f"http://127.0.0.1:{server.server_port}", [], lambda path: {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
