"""The user's own wording, and the examples in docs/wording.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.stages.speech import TYPES
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.files import bundled
from ise_dspy.programs.variants import BUILT_IN, WordingOptions, untuned
from tests.simulated.replies import scripted
from tests.simulated.server import text_of

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "wording.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in VARIANTS.keys() - BUILT_IN:
        del VARIANTS[name]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def systems(server):
    return [text_of(request["messages"][0]) for request in server.requests]


def test_the_pages_examples_run(serve, ise_cli, monkeypatch):
    server, names = serve(), {}
    monkeypatch.setenv("ISE_MODEL", "openai/simulated")
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    for kind, title, text in re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE):
        if title:
            write(title, text)
        elif kind == "sh":
            run = ise_cli(*shlex.split(text)[1:])
            assert run.exit_code == 0, run.stderr
        else:
            exec(text, names)
    sent = systems(server)
    assert ["between 22:00" in text for text in sent[:5]] == [True, True, True, True, False]
    assert sent[4].startswith("You are Pip") and "是" in sent[4] and names["program"].variant == "Pip"
    (reworded,) = [text for text in sent if text.startswith("Play the user")]
    assert "What the user would say" in reworded and "- answers:" in reworded
    assert [call["stage"] for call in names["verdict"].trace] == ["imagine", "decide"] and names["verdict"].calibrated

    del VARIANTS["premortem"]
    with pytest.raises(ise.InputError, match="must be registered first"):
        ise.load("premortem.json")


def test_the_pages_list_every_type_signature_and_variant():
    assert all(f"`{name}`" in PAGE for name in [*TYPES, *(path.stem for path in bundled("signatures").iterdir())])
    table = (DOCS / "variants.md").read_text(encoding="utf-8")
    for name in BUILT_IN:
        calls = " to ".join(map(str, sorted(set(ise.load(name).module.call_range()))))
        assert f"| `{name}` | {calls} |" in table.replace("`*", "`")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("drect.yaml", "instructions: Hi", "Did you mean 'direct'"),
        ("direct.yaml", "instruction: Hi", "Did you mean 'instructions'"),
        ("direct.yaml", "instructions: [", "not valid YAML"),
        ("direct.yaml", "", "not a signature file"),
        ("direct.yaml", "instructions: {zh: 你好}", "no `en` wording"),
        ("direct.yaml", "outputs: {mood: Yours}", "'mood' is not one of its outputs"),
        ("direct.yaml", "outputs: {decision: {type: os.system, en: Hi}}", "must stay 'decision'"),
        ("direct.yaml", "instructions: !!python/name:os.getcwd ''", "not valid YAML"),
        ("cot.yaml", "outputs: {mood: Yours}", "'mood'"),
    ],
)
def test_a_bad_override_is_refused_by_name(name, text, message):
    write(f"mine/{name}", text)
    with pytest.raises(ise.InputError, match=f"{name}.*{message}"):
        ise.load("direct", signatures="mine")


def test_a_saved_program_keeps_its_signatures_and_an_untuned_one_takes_a_policy(serve):
    server = serve()
    write("mine/direct.yaml", "instructions: Old words.")
    ise.load("direct", signatures="mine").save("p.json")
    write("mine/direct.yaml", "instructions: New words.")
    ise.load("p.json", policy="No jokes.", **server.options).decide("Rain is due.")
    (sent,) = systems(server)
    assert sent.startswith("Old words.") and "No jokes." in sent


def test_a_field_named_like_a_stage_is_shown_as_it_is(serve, ise_cli):
    class Listing(ise.Deliberator):
        stages = {"decide": "listing"}

        def deliberate(self, scenario):
            return self.decide(scenario=scenario)

    types = {"questions": "list", "related": "text", "decision": "decision", "probability": "fraction"}
    outputs = {name: {"type": kind, "en": "?"} for name, kind in types.items()}
    write("mine/listing.yaml", json.dumps({"instructions": "Go.", "inputs": {"scenario": "?"}, "outputs": outputs}))
    ise.register_variant("listing", Listing, signatures="mine")
    shown = ise_cli("decide", "listing", "Rain is due.", *serve(scripted(questions=["Why?"], related="No.")).flags)
    assert "Questions: ['Why?']" in shown.stdout and "Related: No." in shown.stdout


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("direct", VARIANTS["cot"], "cannot name a new variant"),
        ("mine", dict, "subclass"),
        ("mine", type("Clash", (ise.Deliberator,), {"stages": {"forward": "direct"}}), "another name"),
    ],
)
def test_a_variant_that_cannot_work_is_not_registered(name, module, message):
    with pytest.raises(ise.InputError, match=message):
        ise.register_variant(name, module)
    assert tuple(VARIANTS) == BUILT_IN


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("en", "- reasoning: Why. (One text, under 1500 characters.)"),
        ("zh", "- reasoning: Why.（一段文字，少于 1500 个字符。）"),
    ],
)
def test_a_single_texts_limit_is_stated_once_and_survives_the_file(serve, language, line):
    server = serve()
    write("mine/cot.yaml", "outputs: {reasoning: Why.}")
    ise.load("cot", signatures="mine", language=language).save("p.json")
    ise.load("p.json", **server.options).decide("Rain is due.")
    assert line in systems(server)[0].splitlines()


@pytest.mark.parametrize(
    ("language", "welcome", "weights"), [("en", "welcome", "weighted|Heavier"), ("zh", "欢迎", "权|weighted")]
)
@pytest.mark.parametrize("variant", BUILT_IN)
def test_a_verdict_is_told_what_is_right_and_how_weights_bear_on_it(variant, language, welcome, weights):
    signatures = [stage.signature for stage in untuned(variant, WordingOptions(language=language)).stages.values()]
    deciding = [signature for signature in signatures if signature.decides]
    assert deciding
    for signature in deciding:
        assert welcome in signature.outputs["decision"].description
        if "questions" in signature.inputs | signature.outputs:
            assert re.search(weights, signature.outputs["probability"].description)
