import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import dspy
import pytest
from dspy.lm15 import Message, Response, Usage

import ise_dspy as ise
from ise_dspy.deliberators.stages.adapter import BadReply
from ise_dspy.errors import InputError
from ise_dspy.models.cache import CacheEntry, CacheUse, forget
from ise_dspy.models.meter import Meter
from ise_dspy.models.options import LimitOptions
from tests.models.calls import VERDICT, echo, in_threads, metered, rows
from tests.simulated.replies import in_turn
from tests.simulated.server import Server


def test_two_servers_of_one_model_name_share_no_reply():
    with Server(lambda body: "a") as one, Server(lambda body: "b") as other:
        assert [metered(server)[0]("hello") for server in (one, other, one)] == [["a"], ["b"], ["a"]]
    assert one.count == other.count == 1


@pytest.mark.parametrize(
    ("change", "requests"),
    [
        ({"name": "openai/other"}, 2),
        ({"temperature": 0.5}, 2),
        ({"max_tokens": 9}, 2),
        ({"thinking": True, "max_tokens": 2048}, 2),
        ({"cache": False}, 2),
        ({"seed": 1}, 1),
        ({"price": "1,1", "request_timeout": 9, "thinking": False}, 1),
    ],
)
def test_only_what_can_change_a_reply_is_in_the_key(change, requests):
    with Server(echo) as server:
        metered(server)[0]("hello")
        metered(server, **change)[0]("hello")
    assert server.count == requests


def test_samples_differ_by_seed_rollout_and_place_and_repeat_exactly():
    def samples(seed, rollout):
        return metered(server, seed=seed)[0].copy(temperature=1.0, rollout_id=rollout)("hello", n=2)

    with Server(lambda body: str(body["seed"])) as server:
        drawn = [samples(seed, rollout) for seed in (0, 1) for rollout in (None, 0, 1)]
        assert len({text for pair in drawn for text in pair}) == 12
        assert (samples(1, 1), server.count) == (drawn[-1], 12)


def test_identical_requests_at_once_are_sent_once():
    with Server(echo, delay=0.05) as server:
        model, meter = metered(server)
        model("first")
        assert in_threads(model, ["提醒"] * 16) == [["提醒"]] * 16
    assert (server.count, meter.usage.cached_calls) == (2, 15)


@pytest.mark.parametrize("damage", [b"", b'{"model":', b"[]", b"\xff\x00"])
def test_a_damaged_reply_is_asked_for_again(isolated_home, damage):
    with Server(echo) as server:
        model, _ = metered(server)
        model("hello")
        (path,) = isolated_home.rglob("*.json")
        path.write_bytes(damage)
        assert model("hello") == ["hello"]
    assert server.count == 2 and json.loads(path.read_bytes())["finish_reason"] == "stop"


def test_a_reply_that_an_earlier_release_paid_for_is_still_found(isolated_home):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "cache-v1", isolated_home)
    sends_nothing = Meter(LimitOptions(max_calls=0))
    model = ise.connect("openai/simulated", api_base="http://127.0.0.1:8000/v1").bound(sends_nothing)
    assert model("Is rain due?") == ['{"decision": "ACT", "probability": 0.85}']


def test_no_cache_writes_nothing(isolated_home):
    with Server(echo) as server:
        metered(server, cache=False)[0]("hello")
    assert not isolated_home.exists()


def test_an_unwritable_cache_is_refused_before_paying(isolated_home):
    isolated_home.write_text("a file, not a folder")
    with Server(echo) as server, pytest.raises(InputError, match="ISE_HOME"):
        metered(server)[0]("hello")
    assert server.count == 0


def test_a_killed_process_leaves_every_reply_that_it_had():
    script = (
        "import sys; from ise_dspy.models.connect import connect; model = connect('openai/sim', api_base=sys.argv[1])"
    )
    script += "\nfor index in range(20): model(f'row {index}')"
    halfway, killed = threading.Event(), threading.Event()

    def pause(index, body):
        if index == 10:
            halfway.set()
            killed.wait()

    with Server(echo, fault=pause) as server, subprocess.Popen([sys.executable, "-c", script, server.url]) as process:
        assert halfway.wait(120)
        process.kill()
        process.wait()
        killed.set()
        model, meter = metered(server)
        assert in_threads(model, rows(20)) == [[row] for row in rows(20)]
    assert (meter.usage.cached_calls, meter.usage.calls) == (10, 10)


def test_a_later_run_asks_a_bad_reply_again_and_replays_a_repaired_one():
    with Server(in_turn("no", "still no", "no", VERDICT)) as server:
        program = ise.load("direct", model="openai/sim", api_base=server.url)
        with pytest.raises(ise.BadReplyError):
            program.decide("Rain.")
        assert [(program.decide("Rain.").calls, server.count) for _ in range(2)] == [(2, 4)] * 2


def test_one_run_pays_once_for_a_bad_reply():
    with Server(lambda body: "no") as server, dspy.context(lm=metered(server)[0]):
        for _ in range(2):
            with pytest.raises(BadReply):
                ise.load("direct").module(scenario="Rain.")
    assert server.count == 2


def test_the_cache_keeps_to_its_limit_and_drops_what_was_unused_longest(isolated_home, monkeypatch):
    monkeypatch.setenv("ISE_CACHE_MB", "4")  # Three small replies to a folder.
    reply = Response(None, "m", Message.assistant("hello"), "stop", Usage())
    slots = [CacheEntry(f"00{index:062x}", CacheUse(user="ada")) for index in range(8)]
    for age, slot in enumerate(slots):
        assert slot.prepare()
        slot.write(reply)
        for path in isolated_home.rglob(f"{Path(slot.path).stem}.*"):
            os.utime(path, (age, age))
        assert slots[0].read()
    assert [Path(slot.path).exists() for slot in slots] == [True, *[False] * 5, True, True]
    assert len(list(isolated_home.rglob("*.*"))) == 2 * 3  # A user's marks go with their replies.


def test_a_users_replies_can_be_removed_also_those_that_were_only_replayed(isolated_home):
    with Server(echo) as server:
        model, meter = metered(server)
        for user, texts in {"ada": ["shared", "ada's own"], "小明": ["shared", "his secret"]}.items():
            list(map(model.bound(meter, cache_use=CacheUse(user=user)), texts))
    assert (server.count, forget("小明"), forget("小明"), forget("nobody")) == (3, 2, 0, 0)
    (left,) = isolated_home.rglob("*.json")
    assert "ada's own" in left.read_text() and len(list(isolated_home.rglob("*.*"))) == 2


@pytest.mark.parametrize("limit", ["0", "1GB", "-5", "9" * 5000])
def test_a_limit_that_is_no_size_is_refused(limit, monkeypatch):
    monkeypatch.setenv("ISE_CACHE_MB", limit)
    with Server(echo) as server, pytest.raises(InputError, match="ISE_CACHE_MB"):
        metered(server)[0]("hello")
