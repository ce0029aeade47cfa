"""A user's own DSPy module, signature, examples and optimiser."""

import json
import math
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

import ise_dspy as ise
from ise_dspy.deliberators.variants import VARIANTS
from tests.programs.modules import Pip, Speak, Urgent
from tests.simulated.judge import Judge
from tests.simulated.replies import in_turn, scripted
from tests.simulated.server import Reply, Server, text_of
from tests.simulated.world import scenarios

ROWS = scenarios("exception", 60)
TEXTS = [row["scenario"] for row in scenarios("exception", 6, seed=1)]


@pytest.fixture(autouse=True)
def own_registry():
    before = dict(VARIANTS)
    yield
    VARIANTS.clear()
    VARIANTS.update(before)


@pytest.fixture(scope="module")
def model():
    with Server(Judge(), keep_requests=False) as server:
        yield {"model": "openai/simulated", "api_base": server.url}


@pytest.fixture(scope="module")
def pip(model, tmp_path_factory):
    path, module = tmp_path_factory.mktemp("pip") / "pip.json", Pip()
    program = ise.compile(
        module, ROWS, optimiser="bootstrap", require_demos=True, policy="Be kind.", cache=False, **model
    )
    program.save(path)
    assert not any(predictor.demos for predictor in module.predictors())
    return program, path


def test_a_module_is_compiled_saved_without_code_and_loaded_with_it(pip, serve):
    (program, path), server = pip, serve()
    stored = json.loads(path.read_bytes())

    loaded = ise.load(path, module=Pip(), api_base=server.url)

    assert list(map(loaded.decide, TEXTS)) == list(map(program.decide, TEXTS))
    assert "def " not in path.read_text("utf-8") and program.variant == "Pip"
    assert all(stage["demos"] for stage in stored["deliberator"]["stages"].values())
    assert "token_logit" in stored["deliberator"]["calibration"]["tiers"][-1]["weights"]
    assert all("Be kind." in text_of(body["messages"][0]) and len(body["messages"]) > 2 for body in server.requests)
    verdict = loaded.decide(TEXTS[0])
    assert [call["stage"] for call in verdict.trace] == ["notes[0]", "judge.predict"] and verdict.rationale
    assert ise.evaluate(loaded, ROWS, split="test").f1 == pytest.approx(program.results["test"]["compiled"]["f1"])


def test_a_released_file_of_a_module_decides_as_it_did(model):
    path = Path(__file__).parents[1] / "fixtures/program-v2-module.json"
    program = ise.load(path, module=Pip(), api_base=model["api_base"])
    assert [round(program.decide(text).probability, 4) for text in TEXTS[:3]] == [0.7214, 0.0086, 0.0115]


def test_a_verdict_of_the_code_alone_stands(pip):
    verdict = pip[0].decide("FIRE in the kitchen.")
    assert (verdict.decision, verdict.calls) == ("ACT", 0)


@pytest.mark.parametrize(
    ("module", "message"), [(None, r"module=Pip\("), (dspy.Predict(Speak), "not the one"), ("Pip", "dspy.Module")]
)
def test_the_wrong_code_or_none_is_refused(module, message, pip):
    with pytest.raises(ise.InputError, match=message):
        ise.load(pip[1], module=module)


def test_moving_the_threshold_and_reporting_need_no_code(pip, ise_cli, tmp_path):
    assert ise_cli("threshold", pip[1], "--threshold", 0.9, "--out", tmp_path / "moved.json").exit_code == 0
    assert ise_cli("report", tmp_path / "moved.json", "--out", tmp_path / "report.html").exit_code == 0
    assert ise.load(tmp_path / "moved.json", module=Pip).results["threshold"] == 0.9


def test_a_dspy_export_takes_the_module(pip, model, tmp_path):
    script = f"""
import deliberator, dspy, json
from modules import Pip
dspy.configure(lm=dspy.LM("hosted_vllm/simulated", api_base={model["api_base"]!r}, api_key="none", cache=False))
print(json.dumps([deliberator.load(Pip())(scenario=text).probability for text in {TEXTS!r}]))"""
    ise.export(pip[1], tmp_path)
    (tmp_path / "modules.py").write_bytes(Path(__file__).with_name("modules.py").read_bytes())

    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert done.stdout and json.loads(done.stdout) == [pip[0].decide(text).probability for text in TEXTS], done.stderr
    with pytest.raises(ise.InputError, match="--format dspy"):
        ise.export(pip[1], tmp_path, format="prompts")


def test_a_search_tunes_a_plain_predictor(model):
    program = ise.compile(dspy.ChainOfThought(Speak), scenarios("exception", 100), cache=False, **model)
    (change,) = program.results["changes"]
    assert change["after"] != change["before"] == "Say whether Pip should speak."


def test_a_screen_alone_leaves_the_code_behind(tmp_path):
    ise.compile(Pip(), ROWS, screen=True, max_mean_calls=0).save(tmp_path / "p.json")
    assert ise.load(tmp_path / "p.json").decide(TEXTS[0]).decided_by == "screen"
    assert (ise.export(tmp_path / "p.json", tmp_path, format="prompts") / "decide.mjs").exists()


def test_the_caps_and_the_cache_see_a_module_that_is_bound_to_an_lm(serve):
    server, module = serve(), Pip()
    module.set_lm(dspy.LM("openai/simulated", api_base=server.url, api_key="none", model_type="chat"))
    with pytest.raises(ise.BudgetError):
        ise.evaluate(module, ROWS, max_calls=5)
    first, again = (ise.evaluate(module, ROWS[:8]) for _ in range(2))
    assert (first.per_decision.calls, again.usage.calls, server.count) == (2, 0, 16)


def test_a_bool_decision_has_token_odds(serve):
    def judge(request):
        odds = 0.6 if "late" in text_of(request["messages"][-1]) else 0.9
        top = [{"token": " true", "logprob": math.log(odds)}, {"token": " false", "logprob": math.log(1 - odds)}]
        tokens = [{"token": '{"decision":', "logprob": 0}, top[0] | {"top_logprobs": top}, {"token": "}", "logprob": 0}]
        return Reply('{"decision": true}', logprobs=tokens)

    rows = [dspy.Example(event=f"Bus {n} is {'late' if n % 2 else 'gone'}", decision=not n % 2) for n in range(40)]
    program = ise.compile(
        Urgent, [row.with_inputs("event") for row in rows], optimiser="labeled", **serve(judge).options
    )

    assert [program.decide(f"The tram is {word}").decision for word in ("gone", "late")] == ["ACT", "ABSTAIN"]


def test_a_signature_of_plain_types_needs_no_code(model, tmp_path):
    ise.compile(Speak, ROWS, optimiser="none", **model).save(tmp_path / "p.json")
    folder = ise.export(tmp_path / "p.json", tmp_path, format="prompts")
    assert "Say whether Pip should speak." in (folder / "prompts.json").read_text("utf-8")
    assert ise.load(tmp_path / "p.json", module=Speak, **model).decide(TEXTS[0]).calibrated


def test_a_module_may_sample_several_answers(serve):
    server = serve(scripted(decision="ACT", probability=0.9))
    best = dspy.BestOfN(dspy.Predict(Speak), N=2, reward_fn=lambda inputs, said: 0.0, threshold=1.0)
    assert ise.load(best, **server.options).decide("Rain.").calls == 2


def test_a_module_may_use_tools(serve):
    asked = []

    def calendar(day: str) -> str:
        asked.append(day)
        return "A picnic."

    def turn(name, **arguments):
        return json.dumps({"next_thought": "Next.", "tool_calls": {"tool_calls": [{"name": name, "args": arguments}]}})

    server = serve(in_turn(turn("calendar", day="today"), turn("submit", decision="ACT", probability=0.9)))

    verdict = ise.load(dspy.ReAct(Speak, tools=[calendar]), policy="Be kind.", **server.options).decide("Rain.")

    assert (verdict.decision, verdict.calls, asked) == ("ACT", 2, ["today"]) and json.dumps(verdict.trace)
    assert "Be kind." in text_of(server.requests[0]["messages"][0]) and "A picnic." in str(server.requests[1])


def test_a_record_fills_several_inputs(serve):
    server, module = serve(scripted(decision=True)), dspy.Predict("app, event -> decision: bool")
    rows = [dspy.Example(event="Rain\nat noon", app="Weather", decision=True).with_inputs("app", "event")]

    assert ise.evaluate(module, rows, **server.options).tp == 1
    assert text_of(server.requests[0]["messages"][-1]) == "<app>\nWeather\n</app>\n<event>\nRain\nat noon\n</event>"
    with pytest.raises(ise.InputError, match="record of those fields"):
        ise.load(module, **server.options).decide("Rain.")


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (dspy.Prediction(verdict="ACT"), ise.InputError, "only verdict"),
        ("ACT", ise.InputError, "a str"),
        (dspy.Prediction(decision="maybe"), ise.BadReplyError, "'maybe'"),
        (dspy.Prediction(decision="act", probability=85), ise.BadReplyError, "from 0 to 1"),
    ],
)
def test_an_answer_that_is_no_verdict_is_an_error(answer, error, message, model):
    module = type("Odd", (dspy.Module,), {"forward": lambda self, scenario: answer})()
    with pytest.raises(error, match=message):
        ise.load(module, **model).decide("Rain.")


def test_an_optimiser_object_never_sees_the_rows_that_judge_it(model):
    class Mine(dspy.BootstrapFewShot):
        def compile(self, student, *, trainset):
            self.given = {example.scenario for example in trainset}
            return super().compile(student, trainset=trainset)

    mine = Mine(metric=lambda example, said, trace=None: example.decision == said.decision, max_labeled_demos=0)
    results = ise.compile("direct", ROWS, optimiser=mine, require_demos=True, **model).results

    splits = ise.load_dataset(ROWS)
    assert results["optimiser"] == "Mine" and results["changes"][0]["demos"]
    assert mine.given <= set(splits["train"]["scenario"])
    assert results["finalists"][-1]["rows"] <= len(ROWS) - len(splits["test"]) - len(mine.given)
    with pytest.raises(ise.InputError, match="an object with `compile`"):
        ise.compile("direct", ROWS, optimiser=dspy.BootstrapFewShot, **model)


def test_a_variant_may_have_a_plain_stage_and_its_own_prediction(model, tmp_path):
    class Noting(ise.Deliberator):
        stages = {"decide": "direct"}

        def __init__(self, *specs, **settings):
            super().__init__(*specs, **settings)
            self.note = dspy.Predict("scenario -> note")

        def deliberate(self, scenario):
            note, said = self.note(scenario=scenario).note, self.decide(scenario=scenario)
            return dspy.Prediction(decision=said.decision, probability=said.probability, rationale=note)

    ise.register_variant("noting", Noting)
    ise.compile("noting", ROWS, optimiser="bootstrap", require_demos=True, **model).save(tmp_path / "p.json")

    loaded = ise.load(tmp_path / "p.json", **model)
    assert loaded.module.note.demos and loaded.decide(TEXTS[0]).calls == 2


def test_import_lets_the_command_line_name_a_module(pip, model, ise_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    mine, flags = tmp_path / "mine.py", ["--api-base", model["api_base"]]
    mine.write_text(
        "import ise_dspy as ise\nfrom tests.programs.modules import Pip\nise.register_variant('pip', Pip())"
    )
    (tmp_path / "broken.py").write_text("\nundefined")

    without = ise_cli("decide", pip[1], TEXTS[0], *flags)
    stored = ise_cli("--import", mine, "decide", pip[1], TEXTS[0], *flags)
    named = ise_cli("--import", mine, "decide", "pip", TEXTS[0], "--model", model["model"], *flags)
    broken = ise_cli("--import", tmp_path / "broken.py", "variants")

    assert without.exit_code == 2 and "--import" in without.stderr
    assert "threshold" in stored.stdout and "uncalibrated, 2 calls" in named.stdout
    assert broken.exit_code == 2 and "line 2: NameError" in broken.stderr
