import json
import random
import shutil
from pathlib import Path

import pytest

import ise_dspy as ise
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted
from tests.simulated.server import Server
from tests.simulated.world import scenarios

LONG_REASONING = "用户也许已经知道这件事，所以要权衡打扰的代价和错过的后果。" * 12 + "x" * 150


@pytest.fixture(scope="session")
def stored_sweep():
    """A folder in the first format, written by a sweep on a simulated model. It must always open."""
    return Path(__file__).parents[1] / "fixtures" / "sweep-v1"


@pytest.fixture
def edited(stored_sweep, tmp_path):
    """A copy of the stored sweep, with its manifest changed."""

    def copy(change):
        folder = shutil.copytree(stored_sweep, tmp_path / "sweep")
        manifest = json.loads((folder / "sweep.json").read_bytes())
        change(manifest)
        (folder / "sweep.json").write_text(json.dumps(manifest))
        return folder

    return copy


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


@pytest.fixture(scope="session")
def pages(tmp_path_factory, stored_sweep, varied_sweep):
    """A page of each kind, by name. They are made once, for every test that reads one."""
    home = tmp_path_factory.mktemp("pages")
    rows = [row | {"split": "train" if n < 30 else "test"} for n, row in enumerate(scenarios("exception", 70))]
    truth = {row["scenario"]: row for row in rows}

    def reply(request):
        """`sharp` is always right, `slipping` always acts on the test rows, and `closed` gives no verdict."""
        if request["model"] == "closed":
            return "I would rather not say."
        row = truth[read_prompt(request).inputs["scenario"]]
        act = row["label"] == "ACT" or (request["model"], row["split"]) == ("slipping", "test")
        return json.dumps({"decision": "ACT" if act else "ABSTAIN", "probability": float(act)})

    with Server(reply) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISE_HOME", str(home))
        lists = {"variants": ["direct"], "optimisers": ["none"], "seeds": [0, 1], "api_base": server.url}
        ise.sweep({"data": rows, "models": ["openai/sharp", "openai/closed"], **lists}, home / "winner")
        options = {"optimiser": "none", "api_base": server.url}
        broken = ise.compile("direct", rows, model="openai/slipping", max_fpr=0.2, **options)
        sharp = ise.compile("direct", rows, model="openai/sharp", **options)
        kept = ise.compile(sharp, rows, model="openai/sharp", **options | {"optimiser": "labeled"})
        labels = random.Random(0).choices(["ACT", "ABSTAIN"], k=600)
        noise = [
            {"scenario": row["scenario"], "label": label, "split": "train" if n < 60 else "test"}
            for n, (row, label) in enumerate(zip(scenarios("exception", 600), labels, strict=True))
        ]
        guessing = ise.compile("direct", noise, screen=True, encoder="none", max_mean_calls=0)
        return {
            "stored": ise.report(stored_sweep, home / "stored.html"),
            "varied": varied_sweep / "report.html",
            "winner": home / "winner" / "report.html",
            "broken": ise.report(broken, home / "broken.html"),
            "kept": ise.report(kept, home / "kept.html"),
            "errors": ise.report(guessing, home / "errors.html", data=noise),
            "replay": _replayed(home / "replay.html"),
        }


MARKUP = '</ol><script>alert(1)</script> 门没锁 "&amp;"'


def _replayed(out):
    events = [
        ("ada", "03T09:00", "The parcel is at the depot."),
        ("ada", "03T09:30", "The parcel is at the depot."),
        ("ada", "03T12:00", "Routine: the backup finished."),
        ("ada", "03T23:00", "The library loan runs out."),
        ("ada", "03T23:30", "The kitchen is on fire."),
        ("ada", "04T12:00", "Routine: the photos synced."),
        (MARKUP, "05T10:00", MARKUP),
    ]

    def reply(request):
        inputs = read_prompt(request).inputs
        text = inputs["scenario"]
        verdict = {
            "decision": "ABSTAIN" if "Routine" in text else "ACT",
            "probability": 0.1 if "Routine" in text else 0.9,
        }
        return scripted(**verdict, urgent="fire" in text, repeat=text in inputs.get("recent", ""))(request)

    rows = [{"user": user, "time": f"2025-03-{time}:00", "scenario": text} for user, time, text in events]
    with Server(reply) as server:
        model = {"model": "openai/simulated", "api_base": server.url}
        ise.replay("direct", rows, out=out, quiet_hours="22:00-07:00", encoder="none", **model)
    return out
