"""`program.module` in DSPy's hands: saved, loaded and tuned outside."""

import json
import warnings

import dspy
import pytest

import ise_dspy as ise
from tests.programs.modules import Pip
from tests.simulated.judge import Judge
from tests.simulated.server import Server
from tests.simulated.world import scenarios

ROWS = scenarios("exception", 60)
CHANGED = "changed since its calibration"


@pytest.fixture(scope="module")
def model():
    with Server(Judge(), keep_requests=False) as server:
        yield {"model": "openai/simulated", "api_base": server.url}


@pytest.fixture(scope="module")
def stored(model, tmp_path_factory):
    path, search = tmp_path_factory.mktemp("stored") / "p.json", {"optimiser": "labeled", "require_demos": True}
    ise.compile("direct", ROWS, screen=True, policy="Be kind.", max_fpr=0.3, cache=False, **search, **model).save(path)
    return path


def test_a_module_saves_and_loads_its_whole_program(stored, model, tmp_path):
    program, fresh = ise.load(stored, **model), ise.load("direct", **model)
    with warnings.catch_warnings(action="error", category=UserWarning):
        program.module.deepcopy().save(tmp_path / "module.json")
        fresh.module.load(tmp_path / "module.json")
        fresh.save(tmp_path / "again.json")

        assert (tmp_path / "again.json").read_bytes() == stored.read_bytes()
        assert all(fresh.decide(text) == program.decide(text) for text in ("?!", ROWS[0]["scenario"]))


def test_a_loaded_readout_still_belongs_to_its_model(stored, model, tmp_path):
    ise.load(stored).module.save(tmp_path / "module.json")
    other = ise.load("direct", **model | {"model": "openai/other"})
    other.module.load(tmp_path / "module.json")
    with pytest.raises(ise.InputError, match="compiled for openai/simulated"):
        other.decide("?!")
    with pytest.raises(ValueError, match="saved from direct"):
        ise.load("cot").module.load(tmp_path / "module.json")


def test_changed_prompts_are_saved_and_told_until_the_next_compile(stored, model, tmp_path):
    program, path = ise.load(stored, **model), tmp_path / "changed.json"
    stage = program.module.decide
    stage.signature = stage.signature.with_instructions("Be brief.")

    for use in (
        lambda: program.decide("?!"),
        lambda: program.save(path),
        lambda: ise.load(path),
        lambda: ise.export(path, tmp_path, format="prompts"),
    ):
        with pytest.warns(UserWarning, match=CHANGED):
            use()
    assert CHANGED in (tmp_path / "CARD.md").read_text("utf-8") and "Be brief." in path.read_text("utf-8")

    with warnings.catch_warnings(action="error", category=UserWarning):
        again = ise.compile(path, ROWS, optimiser="none", **model)
        again.save(path)
    assert "fitted afresh" in again.results["warnings"][0] and again.module.decide.signature.instructions == "Be brief."


def test_a_module_that_was_tuned_outside_is_compiled_saved_and_exported(model, tmp_path):
    taught = [dspy.Example(scenario=row["scenario"], decision=row["label"]).with_inputs("scenario") for row in ROWS[:8]]
    with dspy.context(lm=ise.connect(**model)):
        tuned = dspy.BootstrapFewShot(max_bootstrapped_demos=2, max_labeled_demos=0).compile(
            ise.load("cot", policy="Be kind.").module, trainset=taught
        )
        ise.compile(tuned, ROWS, optimiser="none").save(tmp_path / "p.json")

    document = json.loads((tmp_path / "p.json").read_bytes())
    exported = json.loads((ise.export(tmp_path / "p.json", tmp_path, format="prompts") / "prompts.json").read_bytes())
    assert document["deliberator"]["policy"] == "Be kind."
    assert len(exported["messages"]) == 6 and taught[0].scenario in exported["messages"][1]["content"]


def test_a_wrapped_module_and_its_original_read_each_others_state(tmp_path):
    original, program = Pip(), ise.load(Pip())
    original.judge.predict.demos = [dspy.Example(scenario="Rain.", decision="ABSTAIN")]
    original.save(tmp_path / "theirs.json")

    program.module.load(tmp_path / "theirs.json")
    program.module.save(tmp_path / "ours.json")
    program.save(tmp_path / "p.json")
    (again := Pip()).load(tmp_path / "ours.json")

    assert again.judge.predict.demos[0]["scenario"] == "Rain."
    assert ise.load(tmp_path / "p.json", module=Pip()).module.wrapped.judge.predict.demos[0].decision == "ABSTAIN"
