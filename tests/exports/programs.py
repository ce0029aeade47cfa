"""Programs and scenarios for the export tests."""

import json

import pytest

import ise_dspy as ise
from ise_dspy.deliberators.variants import VARIANTS
from tests.simulated.world import scenarios

AWKWARD = (
    '他说："别打扰我" 😴 """\'\'\' C:\\new\\u0041 {braces} {{scenario}} {{problem}} $& $1 </scenario> '
    '`${process.exit(7)}` """+str(__import__(\'os\')._exit(7))+"""'
)
READOUT = {"bias": -0.2, "weights": {"decision": 0.3, "probability_logit": 0.4, "token_logit": 0.7}}

# The tokens of '{"decision": "ACT", "probability": 0.9}'.
SURE = [
    {"token": '{"decision": "', "logprob": 0.0},
    {"token": "ACT", "logprob": -0.1, "top_logprobs": [{"token": "AB", "logprob": -3.0}]},
    {"token": '", "probability": 0.9}', "logprob": 0.0},
]


def texts(count):
    plain = [row["scenario"] for row in scenarios("exception", count - 2, seed=1)]
    return [*plain, f"\x1c\u3000 {AWKWARD}\ufeff\x85\n", {"App": " 日历 ", "event": [1, {"a": None}], "empty": {}}]


def calibrated(variant, path, *, model="openai/simulated", private=True, settings=None, readout=READOUT, **state):
    """Write a variant's file with a readout of our choosing, which is far quicker than a compile."""
    ise.load(variant, policy=AWKWARD).save(path)
    document = json.loads(path.read_bytes())
    first_look = [{"name": "gate", "band": [0.1, 0.9], **readout}] if VARIANTS[variant].gate else []
    calibration = {"tiers": [*first_look, {"name": "final", **readout}], "threshold": 0.4}
    document["deliberator"] |= {"calibration": calibration, **state}
    document["models"] = {"target": {"name": model, "needs_endpoint": private, "settings": settings or {}}}
    path.write_text(json.dumps(document))
    return path


def our_verdicts(program, server, cases, **options):
    """What the program itself decides on a server, in a form to compare with."""
    loaded = ise.load(program, api_base=server.url, cache=False, **options)
    verdicts = map(loaded.decide, cases)
    return [{"decision": one.decision, "probability": pytest.approx(one.probability, abs=1e-12)} for one in verdicts]


def brief(verdict):
    return verdict and {name: verdict[name] for name in ("decision", "probability")}
