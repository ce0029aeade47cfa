"""`recall_related` is handed the nearest training rows, and never the row itself or its group."""

import json

import ise_dspy as ise
from ise_dspy.deliberators.recall import Case, Memory
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import scripted
from tests.simulated.world import scenarios

CHINESE = ["明天早上有面试但没有设闹钟", "用户正在开车不方便看消息", "信用卡账单今天到期", "冰箱里的牛奶快过期了"]


def test_a_row_is_never_shown_itself_its_group_or_a_test_row(serve, tmp_path):
    server = serve(scripted(action="recall_related"))
    rows = [row | {"group": f"pair-{index // 2}"} for index, row in enumerate(scenarios("exception", 24))]
    data = ise.load_dataset(rows)
    ise.compile("cognitive-tools", data, optimiser="none", max_steps=1, **server.options).save(tmp_path / "p.json")
    trained = data["train"][0]["scenario"]
    ise.load(tmp_path / "p.json", api_base=server.url).decide(trained.upper())

    known = {row["scenario"].lower(): row for row in rows}
    handed = [inputs for request in server.requests if "related" in (inputs := read_prompt(request).inputs)]
    assert len(handed) == len(rows) + 1
    for inputs in handed:
        cases = json.loads(inputs["related"])
        assert len(cases) == 3
        for case in cases:
            assert case["scenario"] in data["train"]["scenario"]
            assert case["label"] == known[case["scenario"].lower()]["label"]
            assert known[case["scenario"].lower()]["group"] != known[inputs["problem"].lower()]["group"]


def test_recall_finds_its_way_in_text_without_spaces():
    memory = Memory(cases=[Case(scenario=text, label="ACT", group=index) for index, text in enumerate(CHINESE)])
    assert memory.nearest("他的账单快要到期")[0]["scenario"] == CHINESE[2]
    assert memory.nearest("她在高速上开车")[0]["scenario"] == CHINESE[1]
    assert len(memory.nearest("?!")) == 3
