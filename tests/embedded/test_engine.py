"""The engine as DSPy calls it, on the real SmolLM2-135M."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dspy
import numpy as np
import pydantic
import pytest
from dspy.lm15 import Config, Message, Request

from ise_dspy.errors import InputError, TooLongError
from ise_dspy.models.embedded.engine import FEATURE_VERSION, EmbeddedEngine

pytestmark = pytest.mark.embedded

NAME = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
VERDICT = {
    "type": "object",
    "properties": {
        "decision": {"type": "string", "enum": ["ACT", "ABSTAIN"]},
        "probability": {"type": "number", "minimum": 0, "maximum": 1},
    },
}


@pytest.fixture(scope="module")
def engine():
    return EmbeddedEngine(NAME)


def ask(engine, text, schema=None, **config):
    form = schema and {"type": "json_schema", "name": "reply", "schema": schema}
    config = Config(response_format=form, **config)
    return engine.complete(Request(model=NAME, system="Be brief.", messages=(Message.user(text),), config=config))


def test_naming_a_model_does_not_import_torch(engine):
    script = f"""
import shutil, sys
from ise_dspy.models.embedded.engine import EmbeddedEngine
may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
print(EmbeddedEngine({NAME!r}).identity)
assert may_have_gpu or "torch" not in sys.modules
"""
    identity = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert identity.strip() == engine.identity
    assert len(engine.revision) == 40
    assert all(part in identity for part in (NAME, engine.revision, "float", f"features-{FEATURE_VERSION}"))


def test_a_verdict_comes_with_plain_evidence(engine):
    response = ask(engine, "The stove is on and Ana has left.", VERDICT)
    assert response.finish_reason == "stop"
    assert 0 <= json.loads(response.text)["probability"] <= 1
    evidence = json.loads(json.dumps(response.provider_data, allow_nan=False))
    assert len(evidence["hidden"]) == 3 * 576
    assert np.std(evidence["hidden"]) > 0
    assert math.isfinite(evidence["decision_logit"])
    assert evidence["decision_logit"] != 0


def test_free_text_ends_by_itself_or_at_the_limit(engine):
    whole = ask(engine, "What is the capital of France?")
    assert (whole.finish_reason, whole.provider_data) == ("stop", None)
    assert "Paris" in whole.text
    cut = ask(engine, "What is the capital of France?", max_tokens=3)
    assert (cut.finish_reason, cut.usage.output_tokens) == ("length", 3)
    assert whole.text.startswith(cut.text)


def test_a_seed_repeats_a_sample(engine):
    with ThreadPoolExecutor(3) as pool:
        texts = pool.map(
            lambda seed: ask(engine, "Tell a tale.", temperature=1.5, seed=seed, max_tokens=6).text, [1, 1, 2]
        )
    first, again, other = texts
    assert first == again != other


def test_a_prompt_that_is_too_long_is_refused(engine):
    with pytest.raises(TooLongError, match=r"9,0\d\d tokens.*8,192.*Shorten"):
        ask(engine, " word" * 9000, VERDICT)
    with pytest.raises(TooLongError, match="5,000,009 characters"):
        ask(engine, " word" * 1_000_000, VERDICT)


def test_dspys_json_adapter_gets_a_reply_that_parses(engine):
    class Tip(pydantic.BaseModel):
        text: str = pydantic.Field(max_length=30)

    class Advise(dspy.Signature):
        topic: str = dspy.InputField()
        tips: list[Tip] = dspy.OutputField()

    with dspy.context(lm=dspy.LM(NAME, engine=engine, cache=False, max_tokens=40), adapter=dspy.JSONAdapter()):
        tips = dspy.Predict(Advise)(topic="sleep").tips
    assert isinstance(tips, list)
    assert all(isinstance(tip, Tip) for tip in tips)


def test_an_unknown_model_is_named():
    with pytest.raises(InputError, match="Unknown model 'hf/HuggingFaceTB/no-such-model'"):
        EmbeddedEngine("hf/HuggingFaceTB/no-such-model")


def test_a_small_model_does_not_fill_a_list_with_one_phrase(engine):
    line = {"type": "string", "maxLength": 100}
    schema = {"type": "object", "properties": {"lines": {"type": "array", "items": line, "minItems": 3}}}
    prompt = 'Copy this exactly: {"lines": ["the cat sat down", "the cat sat down", "the cat sat down"]}'
    lines = json.loads(ask(engine, prompt, schema).text)["lines"]
    assert lines[0] == "the cat sat down"
    assert len(set(lines)) == 3
