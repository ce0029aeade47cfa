"""Both exports run a screen as Python does."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.tiers.encoder import ENGLISH
from tests.exports.programs import AWKWARD
from tests.simulated.judge import Judge
from tests.simulated.server import Server
from tests.simulated.world import RULES, scenarios

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAID = ("decision", "probability", "own_decision", "rationale", "decided_by")
ODD_WORDS = [
    *("__proto__", "constructor", "toString", "12", "7", "İstanbul", "ΟΔΟΣ", "Straße", "cafe\u0301", "ǅ", "½", "٣"),
    *(
        "航班取消了",
        "备份已完成",
        "カナ・かな",
        "ไทยน้ำ",
        "한국어",
        "हिन्दी",
        "𠀀𝐀",
        "😴",
        "a\u200db",
        "ＡＢ",
        "\ufeff",
        "\x85",
    ),
]


def odd_rows(count, seed):
    rng = random.Random(seed)
    picks = [rng.choices(range(len(ODD_WORDS)), k=rng.randint(2, 6)) for _ in range(count)]
    texts = [rng.choice([" ", " ", "", ", "]).join(ODD_WORDS[place] for place in pick) + "." for pick in picks]
    return [
        {"scenario": text, "label": sum(place % 2 - 0.5 for place in pick) > 0}
        for text, pick in zip(texts, picks, strict=True)
    ]


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    path, policy = tmp_path_factory.mktemp("screened") / "p.json", RULES["exception"].statement
    with Server(Judge(noise=0.5), keep_requests=False) as server:
        options = {"model": "openai/simulated", "api_base": server.url, "optimiser": "none", "cache": False}
        ise.compile(
            "direct", scenarios("exception", 160), screen=True, max_mean_calls=0.5, policy=policy, **options
        ).save(path)
    return path


def said(verdicts):
    return [pytest.approx({name: getattr(verdict, name) for name in SAID}, abs=1e-12) for verdict in verdicts]


def by_node(results):
    return [{name: result["verdict"][name] for name in SAID} for result in results]


def test_both_exports_settle_and_pass_on_the_same_scenarios(screened, node_decides, elsewhere, serve, tmp_path):
    known = [row["scenario"] for row in scenarios("exception", 40, seed=1)]
    cases = [*known, "?!", AWKWARD, {"event": known[0]}, [{"role": "user", "content": known[1]}]]
    ours, nodes, packages = serve(), serve(), serve()
    verdicts = list(map(ise.load(screened, api_base=ours.url, cache=False).decide, cases))
    web, package = ise.export(screened, tmp_path / "web", format="prompts"), ise.export(screened, tmp_path).parent
    lm = {"model": "hosted_vllm/simulated", "api_base": packages.url}

    assert by_node(node_decides(web, [{"scenario": case, "apiBase": nodes.url} for case in cases])) == said(verdicts)
    assert elsewhere({"folder": package, "scenarios": cases, "lm": lm, "explained": True}) == [said(verdicts)]
    assert {verdict.decided_by for verdict in verdicts[:40]} == {"screen", "model"}
    assert nodes.count == packages.count == sum(verdict.decided_by == "model" for verdict in verdicts)


def test_a_program_with_no_model_needs_no_address_and_reads_any_script(node, node_decides, elsewhere, tmp_path):
    program = ise.compile("ise-gated", odd_rows(300, 0), screen=True, max_mean_calls=0)
    texts = [row["scenario"] for row in odd_rows(200, 1)]
    cases = [*texts, "?!", "valueOf", AWKWARD, {"__proto__": texts[0], "应用": [texts[1]]}, [{"content": texts[2]}]]
    verdicts = list(map(program.decide, cases))
    web, package = ise.export(program, tmp_path / "web", format="prompts"), ise.export(program, tmp_path).parent

    ((*packaged, empty),) = elsewhere({"folder": package, "scenarios": [*cases, " "], "explained": True})

    assert by_node(node_decides(web, [{"scenario": case} for case in cases])) == said(verdicts) == packaged
    assert all(any(word in one.rationale for one in verdicts) for word in ("__proto__", "constructor", "取消"))
    assert "scenario is empty" in empty["message"]
    assert json.loads(node(web, "decide.mjs", texts[0]).stdout)["rationale"] == verdicts[0].rationale
    assert "Model: none" in (web / "CARD.md").read_text("utf-8")


def test_a_threshold_binds_the_screen_and_the_model(screened, node_decides, serve, tmp_path):
    server, cases = serve(), [row["scenario"] for row in scenarios("exception", 12, seed=1)]
    for source in (screened, "direct"):
        program = ise.load(source, **server.options)
        asked = [{"scenario": case, "threshold": level} for case in cases for level in (0, 0.8, 1)]

        results = node_decides(
            ise.export(source, tmp_path, format="prompts"), [a | {"apiBase": server.url} for a in asked]
        )

        assert by_node(results) == said(program.decide(**one) for one in asked)
        assert [result["verdict"]["threshold"] for result in results] == [one["threshold"] for one in asked]


@pytest.mark.parametrize("stored", ["prompts-v1.json", "prompts-v2.json", None])
def test_node_passes_the_vectors_of_each_version(stored, screened, node_decides, tmp_path):
    folder = ise.export(screened, tmp_path, format="prompts")
    if stored:
        shutil.copy(FIXTURES / stored, folder / "prompts.json")
    document = json.loads((folder / "prompts.json").read_bytes())
    vectors = document["test_vectors"]
    turns = [[turn for turn in (vector, vector["repair"]) if turn and turn["request"]] for vector in vectors]
    cases = [{"scenario": v["scenario"], "replies": [t["reply"] for t in turns[n]]} for n, v in enumerate(vectors)]

    for result, vector, pair in zip(node_decides(folder, cases), vectors, turns, strict=True):
        if stored and vector["verdict"] and not vector["request"]:
            del vector["verdict"]["rationale"]  # Its wording is the code's, not the file's.
        verdict = result["verdict"] and {name: result["verdict"][name] for name in vector["verdict"]}
        assert verdict == (vector["verdict"] and pytest.approx(vector["verdict"], abs=1e-12)), vector["name"]
        assert result["requests"] == [turn["request"] for turn in pair]
    if stored != "prompts-v1.json":
        paths = {(bool(vector["request"]), vector["reading"]["stranger"]) for vector in vectors}
        assert document["format_version"] == (2 if stored else 3) and paths == {
            (False, False),
            (True, False),
            (True, True),
        }


def test_a_program_without_a_screen_keeps_version_1(tmp_path):
    folder = ise.export(FIXTURES / "program-v1.json", tmp_path, format="prompts")
    written, released = (
        json.loads(path.read_bytes()) for path in (folder / "prompts.json", FIXTURES / "prompts-v1.json")
    )
    assert written.keys() == released.keys() and written["format_version"] == 1


def test_the_card_follows_the_operating_point(screened, tmp_path):
    cards = []
    for program in (
        ise.load(screened),
        ise.load(screened).at(threshold=0.99),
        ise.load(screened).at(max_mean_calls=0.1),
    ):
        cards.append((ise.export(program, tmp_path) / "CARD.md").read_text("utf-8"))
        score, threshold = program.results["test"]["compiled"], program.results["threshold"]
        assert (
            f"| compiled | {score['rows']} | {score['f1']:.3f} [" in cards[-1]
            and f"{threshold:.3f} or more" in cards[-1]
        )
        assert f"Calls a decision: {score['per_decision']['calls']:.2f}" in cards[-1]
    assert len(set(cards)) == 3 and "The screen holds training words" in cards[0]


def test_node_does_without_the_encoder_and_has_figures_of_its_own(node_decides, serve, tmp_path):
    server, rows, policy = serve(Judge(noise=0.5)), scenarios("exception", 100), RULES["exception"].statement
    whole, words = (
        ise.compile("direct", rows, screen=True, encoder=name, optimiser="none", policy=policy, **server.options)
        for name in (ENGLISH, "none")
    )
    paid, web = server.count, ise.export(whole, tmp_path / "web", format="prompts")
    package = ise.export(whole, tmp_path)
    assert server.count == paid

    cases = [row["scenario"] for row in scenarios("exception", 10, seed=1)] + [f"{rows[0]['scenario']} He is choking."]
    results = node_decides(web, [{"scenario": case, "apiBase": server.url} for case in cases])
    assert by_node(results) == said(map(words.decide, cases))
    score, card = words.results["test"]["compiled"], (web / "CARD.md").read_text("utf-8")
    assert f"| compiled | {score['rows']} | {score['f1']:.3f} [" in card and "does without the encoder" in card
    assert "onnxruntime" in (package / "CARD.md").read_text("utf-8") and ENGLISH not in card

    script = "import deliberator, sys; print(deliberator.load().screen(sys.argv[1]).probability)"
    ran = subprocess.run([sys.executable, "-c", script, cases[0]], cwd=tmp_path, capture_output=True, check=True)
    assert float(ran.stdout) == whole.module.screen(cases[0]).probability
