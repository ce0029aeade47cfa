"""Every variant finishes a scenario on the real SmolLM2-135M."""

import asyncio

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN

pytestmark = pytest.mark.embedded


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """All at once, so that the engine batches their calls. A new cache pays once for the stages that they share."""
    model = ise.connect("hf/HuggingFaceTB/SmolLM2-135M-Instruct")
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
