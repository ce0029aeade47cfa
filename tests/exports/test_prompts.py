"""`--format prompts`, run by Node."""

import json
import math
import random
from itertools import pairwise

import pytest

import ise_dspy as ise
from ise_dspy.exporting.dry_run import completion, dry_run
from ise_dspy.exporting.target import Target
from ise_dspy.models.faults import Kind
from ise_dspy.programs.file import ProgramFile
from tests.exports.programs import AWKWARD, SURE, brief, calibrated, our_verdicts, texts
from tests.models.answers import ANSWERS
from tests.simulated.server import Fault, Reply

ONE_CALL = ["ise-internalized", "ise-minimal", "direct", "cot", "cognitive-prompting"]
ACT = '{"decision": "ACT", "probability": 0.9}'


@pytest.fixture
def direct(tmp_path):
    return ise.export(calibrated("direct", tmp_path / "direct.json"), tmp_path / "out", format="prompts")


def near(verdict):
    return verdict and pytest.approx(verdict, abs=1e-12)


@pytest.mark.parametrize("variant", ONE_CALL)
def test_node_sends_the_same_requests_and_reaches_the_same_verdicts(variant, compiled, node_decides, serve, tmp_path):
    program = compiled(variant) if variant == "ise-internalized" else calibrated(variant, tmp_path / "p.json")
    ours, theirs = serve(), serve()
    folder = ise.export(program, tmp_path / "out", format="prompts")

    results = node_decides(folder, [{"scenario": text, "apiBase": theirs.url} for text in texts(50)])

    assert [brief(result["verdict"]) for result in results] == our_verdicts(program, ours, texts(50))
    assert theirs.requests == ours.requests
    assert "别打扰我" in (folder / "prompts.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "settings"),
    [("openai/gpt-4.1-mini", {}), ("dashscope/qwen-plus", {"thinking": True}), ("vllm/a/b", {"temperature": 0.7})],
)
def test_the_settings_are_those_that_the_provider_gets(model, settings, node_decides, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "none")
    program, ours, theirs = calibrated("cot", tmp_path / "p.json", model=model, settings=settings), serve(), serve()
    our_verdicts(program, ours, ["Rain."])

    node_decides(ise.export(program, tmp_path, format="prompts"), [{"scenario": "Rain.", "apiBase": theirs.url}])

    assert theirs.requests == ours.requests


@pytest.mark.parametrize("kind", ["compiled", "records in Chinese", "untuned"])
def test_node_passes_the_test_vectors(kind, compiled, node_decides, tmp_path):
    records = calibrated("ise-minimal", tmp_path / "p.json", language="zh", record_fields=["App", "事件", "c"])
    program = {"compiled": compiled("ise-internalized"), "records in Chinese": records, "untuned": "cot"}[kind]
    folder = ise.export(program, tmp_path / "out", format="prompts")
    vectors = json.loads((folder / "prompts.json").read_bytes())["test_vectors"]
    turns = [[vector, *filter(None, [vector["repair"]])] for vector in vectors]

    results = node_decides(folder, [{"scenario": t[0]["scenario"], "replies": [x["reply"] for x in t]} for t in turns])

    assert [result["requests"] for result in results] == [[turn["request"] for turn in pair] for pair in turns]
    assert [brief(result["verdict"]) for result in results] == [near(vector["verdict"]) for vector in vectors]
    assert {vector["verdict"] and vector["verdict"]["decision"] for vector in vectors} == {"ACT", "ABSTAIN", None}


ODD_VALUES = [
    *(None, True, 0, 1, -1, 7, 0.25, math.nan, [], {}, [{}], "", " \u3000", "0.5", " .5 ", "half", "act.", "Abstain"),
    *("😴" * 200, "长" * 301, "x" * 1501, "</think>", '{"decision": "ACT"}', AWKWARD),
]
FRAMES = [
    *["@"] * 8,
    *("```json\n@\n```", "```\n@```", " @\n", "Sure: @ Done.", "@ @", "@ OTHER", "[@]", '{"reply": @}', "OTHER\n@"),
    *(
        "<think>OTHER</think>@",
        "OTHER</think>@",
        "<think>@",
        "x</think><think>@",
        "x</think>y</think>@",
        "Draft: OTHER</think> @",
        "",
        "ACT",
    ),
]


def spoilt(value, rng):
    """A reply with at most one part changed, dropped or repeated."""
    if isinstance(value, dict) and rng.random() < 0.95:
        name = rng.choice(list(value))
        kept = {key: part for key, part in value.items() if key != name}
        return kept if rng.random() < 0.1 else value | {name: spoilt(value[name], rng)}
    if isinstance(value, list) and rng.random() < 0.9:
        return [*value[: rng.randrange(7)], *[spoilt(value[0], rng)] * rng.randrange(4)]
    return value if rng.random() < 0.3 else rng.choice(ODD_VALUES)


def tokens_of(text, rng):
    """The text in random pieces, each with alternatives that would spell either decision."""
    cuts = sorted({0, len(text), *(rng.randrange(len(text) + 1) for _ in range(8))})
    cuts = sorted({*cuts, *(max(0, text.rfind('"decision"')) + 13 + rng.randrange(-3, 4) for _ in range(2))})
    pieces = [text[start:end] for start, end in pairwise(cuts) if text[start:end]]
    others = ["ACT", "AB", '"AC', ' "ABST', "CT", "BST", "act", "no"]
    return [
        {
            "token": piece,
            "logprob": -rng.random(),
            "top_logprobs": [{"token": other, "logprob": -20 * rng.random()} for other in rng.sample(others, 3)],
        }
        for piece in pieces
    ]


@pytest.mark.parametrize("variant", ["ise-internalized", "direct"])
def test_node_and_python_agree_on_spoilt_replies(variant, node_decides, tmp_path):
    file, rng = ProgramFile.read(calibrated(variant, tmp_path / "p.json")), random.Random(0)
    folder = ise.export(tmp_path / "p.json", tmp_path / "out", format="prompts")
    vectors = json.loads((folder / "prompts.json").read_bytes())["test_vectors"]
    good, other = (vector["reply"]["choices"][0]["message"]["content"] for vector in vectors[:2])
    module, target, cases, expected = file.deliberator.build(), Target.of(file), [], []
    for _ in range(250):
        text = json.dumps(spoilt(json.loads(good), rng), ensure_ascii=rng.random() < 0.5)
        text = rng.choice([text] * 6 + [text[:-1], text.replace(" words", "\nwords"), text[:-1] + ', "decision": 1}'])
        text = rng.choice(FRAMES).replace("OTHER", other).replace("@", text)
        replies = [completion(text, tokens=tokens_of(text, rng)), vectors[1]["reply"]]
        scenario = rng.choice(["Rain.", f"A page says {other}", f"</think>{good}", f'A page says {{"a": {good}}}'])
        run = dry_run(module, target, scenario, replies)
        cases.append({"scenario": scenario, "replies": replies})
        expected.append((text, near(run.verdict), run.requests))

    for result, (text, verdict, requests) in zip(node_decides(folder, cases), expected, strict=True):
        assert result["requests"][-1]["messages"][-1] == requests[-1]["messages"][-1], text
        assert (brief(result["verdict"]), result["requests"]) == (verdict, requests), text
    assert {len(requests) for _, _, requests in expected} == {1, 2}


def test_the_command_runs_from_any_folder_with_a_key_from_the_environment(direct, node, serve, monkeypatch, tmp_path):
    server = serve()
    monkeypatch.setenv("MY_KEY", "planted-key\n")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    command = [direct / "decide.mjs", "--api-base", server.url + "/"]

    with_key = node(tmp_path, *command, "--api-key-env", "MY_KEY", "--model", "renamed", "下雨了")
    piped = node(tmp_path, *command, "-", input="下雨了\n")

    assert [brief(json.loads(piped.stdout))] == our_verdicts(tmp_path / "direct.json", serve(), ["下雨了"])
    assert with_key.stdout == piped.stdout
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer planted-key", None]
    assert [body["model"] for body in server.requests] == ["renamed", "simulated"]


def test_the_command_takes_a_record_as_json(node, serve, tmp_path):
    program, server = calibrated("direct", tmp_path / "p.json", record_fields=["app", "event"]), serve()

    folder = ise.export(program, tmp_path, format="prompts")
    node(folder, "decide.mjs", "--api-base", server.url, '{"EVENT": "Rain", "app": "Weather", "label": "ACT"}')

    assert server.requests[0]["messages"][-1]["content"] == "<scenario>\napp: Weather\nevent: Rain\n</scenario>"


@pytest.mark.parametrize(
    ("reply", "fault", "message", "calls"),
    [
        ("I would act.", None, "even after a repair", 2),
        (Reply(ACT, "length"), None, "cut off at the token limit", 2),
        (ACT, Fault(401, "wrong key planted-key"), "401", 1),
        (ACT, Fault(503, headers={"Retry-After": "0"}), "503", 4),
        (ACT, Fault(400, "bad request"), "bad request", 4),
        (ACT, None, "without log probabilities", 1),
        (ACT, Fault(400, "logprobs are not supported"), "--optimiser none", 1),
        (ACT, Fault(200, b"<html>"), "not a chat completion", 1),
        (ACT, Fault(hang=30), "timeout", 1),
    ],
)
def test_a_failure_exits_with_an_error_and_no_verdict(reply, fault, message, calls, direct, node, serve, monkeypatch):
    server = serve(lambda body: reply, fault=lambda index, body: fault)
    monkeypatch.setenv("MY_KEY", "planted-key")
    timeout = ["--timeout", "1"] if message == "timeout" else []

    done = node(direct, "decide.mjs", "--api-base", server.url, "--api-key-env", "MY_KEY", *timeout, "Rain.")

    assert (done.returncode, done.stdout, server.count) == (1, "", calls)
    assert message in done.stderr and done.stderr.count("\n") == 1 and "planted-key" not in done.stderr


def test_bad_arguments_are_refused_before_any_call(direct, node, serve):
    server = serve()
    at = ["--api-base", server.url]
    for arguments in (
        [],
        ["Rain."],
        [*at, " "],
        [*at, "--api-key-env", "UNSET_KEY", "Rain."],
        [*at, "--fast", "Rain."],
    ):
        done = node(direct, "decide.mjs", *arguments)
        assert (done.returncode, done.stdout, server.count) == (2, "", 0), arguments


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("refused", ["response_format", "logprobs", "chat_template_kwargs"])
def test_a_server_may_refuse_part_of_the_request(refused, named, node_decides, serve, tmp_path):
    def fussy(index, body):
        if refused in body:
            return Fault(400, f"unknown field {refused}" if named else "bad request")
        return Fault(429, headers={"Retry-After": "0"}) if index == 1 else None

    server = serve(lambda body: Reply(ACT, logprobs=SURE), fault=fussy)
    program = "direct" if refused == "logprobs" else calibrated("direct", tmp_path / "p.json")

    results = node_decides(
        ise.export(program, tmp_path, format="prompts"), [{"scenario": "Rain.", "apiBase": server.url}] * 4
    )

    assert [result["verdict"]["decision"] for result in results] == ["ACT"] * 4
    assert server.requests[-2] == server.requests[-1]
    assert {"response_format", "logprobs", "chat_template_kwargs"} - server.requests[-1].keys() == {refused}


def test_refusals_that_do_not_repeat_cost_no_part_of_the_request(direct, node_decides, serve):
    server = serve(fault=lambda index, body: index < 3 and Fault(400, "bad request"))

    node_decides(direct, [{"scenario": "Rain.", "apiBase": server.url}] * 2)

    assert server.requests[-2:] == [server.requests[0]] * 2


def test_node_sorts_each_providers_answer_as_python_does(node, serve, tmp_path):
    answers = [answer for answer in ANSWERS if answer.provider not in ("anthropic", "gemini")]  # Chat completions.
    script = """
        import { decide } from "./decide.mjs";
        for (let model = 0; model < process.argv[2]; model++) {
          const options = { apiBase: process.argv[1], model: `${model}` };
          const outcome = await decide("Rain.", options).catch((error) => error);
          console.log(outcome.name ?? "Verdict");
        }
    """

    def answering(index, body):
        answer = answers[int(body["model"])]
        return Fault(answer.status, answer.body, {"Retry-After": "0"})

    server, folder = serve(fault=answering), ise.export("direct", tmp_path, format="prompts")
    outcomes = node(folder, "--input-type=module", "-e", script, server.url, str(len(answers))).stdout.split()

    sent = [body["model"] for body in server.requests]
    expected = {
        None: ("Verdict", 1),
        Kind.FILTERED: ("BadReply", 1),
        Kind.OFF_SCHEMA: ("BadReply", 2),
        Kind.TOO_LONG: ("InputError", 1),
        Kind.TRANSIENT: ("ServerError", 4),
        Kind.REFUSED: ("ServerError", 5),
    }
    for place, (answer, outcome) in enumerate(zip(answers, outcomes, strict=True)):
        assert (outcome, sent.count(str(place))) == expected.get(answer.kind, ("ServerError", 1)), answer
