"""`ise serve` as a real process, and events whose verdicts are known."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted

NOTABLE, ROUTINE = "Flight was cancelled, nobody knows", "Newsletter arrived in the inbox"
EMERGENCY = "Smoke alarm ringing downstairs while everybody sleeps"
COMMAND = [sys.executable, "-m", "ise_dspy", "serve"]


def routine_rows(count=240):
    texts = ["Backup finished without trouble", ROUTINE, NOTABLE]
    return [{"scenario": f"{texts[n % 3]}, code x{n}", "label": n % 3 == 2} for n in range(count)]


def sensible(request):
    """Flights, reminders and alarms are worth telling, and only alarms are urgent. What says "again" is a repeat."""
    scenario = read_prompt(request).inputs["scenario"]
    acts = re.search("Flight|Reminder|提醒|Smoke|monoxide", scenario)
    urgent, repeat = bool(re.search("Smoke|monoxide", scenario)), bool(re.search("again|再", scenario))
    decision = {"decision": "ACT", "probability": 0.95} if acts else {"decision": "ABSTAIN", "probability": 0.05}
    return scripted(**decision, urgent=urgent, repeat=repeat)(request)


def second_questions(model):
    return [prompt for prompt in map(read_prompt, model.requests) if "urgent" in prompt.outputs]


def until(condition):
    """Wait for what another thread or process is about to do."""
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise AssertionError("It never happened.")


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

    def request(self, path, body=None, method=None, **headers):
        """The status, and the body as JSON if it is that."""
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text and "json" in response.headers.get(
            "Content-Type", ""
        ) else text

    def decide(self, scenario, **more):
        status, verdict = self.request("/decide", {"scenario": scenario, **more})
        assert status == 200, verdict
        return verdict
