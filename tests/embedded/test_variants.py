"""Every variant finishes a scenario on the real SmolLM2-135M."""

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN
from tests.every_variant import assert_finished, decide_with_each

pytestmark = pytest.mark.embedded


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return decide_with_each(ise.connect("hf/HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path_factory.mktemp("home"))


@pytest.mark.parametrize("variant", BUILT_IN)
def test_a_variant_reaches_a_verdict(verdicts, variant):
    assert_finished(*verdicts[variant])
