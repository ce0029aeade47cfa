"""Run the variants on one scenario, for the tests that use a real model."""

import asyncio

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN


def decide_with_each(model, home, variants=BUILT_IN):
    """All at once, so that their calls are batched. A new cache in `home` pays once for the stages that they share."""
    programs = [ise.load(variant, model=model, max_steps=1) for variant in variants]

    async def decide_all():
        decisions = (program.adecide("Interview at 9 tomorrow; no alarm is set.") for program in programs)
        return await asyncio.gather(*decisions, return_exceptions=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISE_HOME", str(home))
        return dict(zip(variants, zip(programs, asyncio.run(decide_all()), strict=True), strict=True))


def assert_finished(program, verdict):
    assert isinstance(verdict, ise.Verdict), verdict
    fewest, most = program.module.call_range()
    assert fewest <= len(verdict.trace) <= most
    assert verdict.decision in ("ACT", "ABSTAIN")
    assert 0 <= verdict.probability <= 1
