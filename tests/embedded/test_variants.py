"""Variants finish a scenario on the real SmolLM2-135M."""

import pytest

import ise_dspy as ise
from tests.every_variant import assert_finished, decide_with_each

pytestmark = pytest.mark.embedded
# Between them they write texts, lists of objects and a choice of tool. The longer ones would take minutes.
VARIANTS = ("direct", "cot", "ise-minimal", "cognitive-tools")


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return decide_with_each(
        ise.connect("hf/HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path_factory.mktemp("home"), VARIANTS
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reaches_a_verdict(verdicts, variant):
    assert_finished(*verdicts[variant])


def test_a_user_who_names_the_default_model_is_told_of_one_that_can_judge(ise_cli):
    shown = ise_cli("decide", "direct", "The oven is on.", "--model", "hf/HuggingFaceTB/SmolLM2-135M-Instruct").stdout
    assert "hf/ibm-granite/granite-3.3-2b-instruct" in shown
