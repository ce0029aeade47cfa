"""`ise serve` as a real process, and events whose verdicts are known."""

import json
import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

from tests.simulated.replies import scripted

URGENT, ROUTINE = "Flight was cancelled, nobody knows", "Newsletter arrived in the inbox"
STRANGER = "Smoke alarm ringing downstairs while everybody sleeps"
COMMAND = [sys.executable, "-m", "ise_dspy", "serve"]


def routine_rows(count=240):
    texts = ["Backup finished without trouble", ROUTINE, URGENT]
    return [{"scenario": f"{texts[n % 3]}, code x{n}", "label": n % 3 == 2} for n in range(count)]


def sensible(request):
    acts = re.search("Flight|Smoke", json.dumps(request["messages"][-1]))
    return scripted(decision="ACT" if acts else "ABSTAIN", p_act=0.95 if acts else 0.05)(request)


class Running:
    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments), "--port", "0"], stderr=subprocess.PIPE, text=True
        )
        self._port = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    @property
    def port(self):
        self._port = self._port or int(self.awaited(r"http://\S+:(\d+)")[1])
        return self._port

    def awaited(self, pattern):
        said = ""
        for line in self.process.stderr:
            said += line
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"The server ended, saying: {said}")

    def request(self, path, body=None, **headers):
        """The status, and the body as JSON if it is that."""
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def decide(self, scenario, **more):
        status, verdict = self.request("/decide", {"scenario": scenario, **more})
        assert status == 200, verdict
        return verdict
