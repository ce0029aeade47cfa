import json
from pathlib import Path

import pytest

import ise_dspy as ise
from tests.simulated.server import Server
from tests.simulated.world import scenarios

LONG_REASONING = "用户也许已经知道这件事，所以要权衡打扰的代价和错过的后果。" * 12 + "x" * 150


@pytest.fixture(scope="session")
def stored_sweep():
    """A folder in the first format, written by a sweep on a simulated model. It must always open."""
    return Path(__file__).parents[1] / "fixtures" / "sweep-v1"


@pytest.fixture(scope="session")
def varied_sweep(tmp_path_factory):
    """Long and Chinese reasoning, fifteen categories, bad replies, screens, a broken cap and every kind of finding."""
    home, rows = tmp_path_factory.mktemp("varied"), scenarios("exception", 80)
    for number, row in enumerate(rows):
        row |= {"category": f"类别 {number % 15}", "split": "train" if number < 35 else "test"}
        row["scenario"] += " 用户明早九点有面试，却还没有设闹钟。" * (number % 2)

    def reply(request):
        last, reasons = request["messages"][-1]["content"], '"reasoning"' in json.dumps(request)
        if "<draft>" in last:
            return json.dumps({"feedback": "It stands.", "needs_revision": False})
        number = next(number for number, row in enumerate(rows) if row["scenario"] in last)
        if reasons and number == 79:
            return "I would rather not say."
        wrong = number in (51, 52, 53) if reasons else number % 2 if number >= 35 else number % 9 == 0
        act = (rows[number]["label"] == "ACT") != wrong
        words = {"reasoning": LONG_REASONING} if reasons else {"rationale": "So it seems."}
        probability = abs(act - 0.05 - number % 7 / 20)
        return json.dumps(words | {"decision": "ACT" if act else "ABSTAIN", "probability": probability})

    claims = [
        {"title": "推理有帮助", "better": "cot", "than": "direct", "published": "A gain of 0.05."},
        {"title": "Less is more", "better": "direct", "than": "cot", "test": "mcnemar"},
        {"title": "Reflection can hurt", "better": "direct", "than": "self-refine", "needs_tokens": 500},
        {"title": "One call beats four", "better": "direct", "than": "ise-full"},
    ]
    lists = {"variants": ["direct", "cot", "self-refine"], "optimisers": ["none"], "screen": [False, True]}
    with Server(reply) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISE_HOME", str(home))
        model = {"model": "openai/simulated", "api_base": server.url, "price": "0.01,0.02"}
        ise.sweep(
            {"data": rows, "comparisons": claims, "max_fpr": 0.2, "confidence": 0.5, **lists, **model}, home / "sweep"
        )
    return home / "sweep"
