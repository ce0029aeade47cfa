"""Every variant finishes a scenario through a real chat-completions server. It runs only when given an address:

llama-server -m MODEL.gguf --port 8080 --parallel 8 --kv-unified --ctx-size 16384
ISE_TEST_SERVER=http://127.0.0.1:8080/v1 pytest tests/test_llama_server.py
"""

import asyncio
import os

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN

ADDRESS = os.environ.get("ISE_TEST_SERVER")
pytestmark = pytest.mark.skipif(not ADDRESS, reason="ISE_TEST_SERVER gives no server's address")


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """All at once, so that the server batches their calls. A new cache pays once for the stages that they share."""
    model = ise.connect("openai/local", api_base=ADDRESS, request_timeout=3600)  # Calls queue on a small CPU.
    programs = [ise.load(variant, model=model, max_steps=1) for variant in BUILT_IN]

    async def decide_all():
        decisions = (program.adecide("Interview at 9 tomorrow; no alarm is set.") for program in programs)
        return await asyncio.gather(*decisions, return_exceptions=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISE_HOME", str(tmp_path_factory.mktemp("home")))
        return dict(zip(BUILT_IN, zip(programs, asyncio.run(decide_all()), strict=True), strict=True))


@pytest.mark.parametrize("variant", BUILT_IN)
def test_a_variant_reaches_a_verdict(verdicts, variant):
    program, verdict = verdicts[variant]
    assert isinstance(verdict, ise.Verdict), verdict
    fewest, most = program.module.call_range()
    assert fewest <= len(verdict.trace) <= most
    assert verdict.decision in ("ACT", "ABSTAIN")
    assert 0 <= verdict.probability <= 1
