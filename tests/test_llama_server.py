"""Every variant finishes a scenario through a real chat-completions server. It runs only when given an address:

llama-server -m MODEL.gguf --port 8080 --parallel 8 --kv-unified --ctx-size 16384
ISE_TEST_SERVER=http://127.0.0.1:8080/v1 pytest tests/test_llama_server.py
"""

import os

import pytest

import ise_dspy as ise
from ise_dspy.programs.variants import BUILT_IN
from tests.every_variant import assert_finished, decide_with_each

ADDRESS = os.environ.get("ISE_TEST_SERVER")
pytestmark = pytest.mark.skipif(not ADDRESS, reason="ISE_TEST_SERVER gives no server's address")


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    model = ise.connect("openai/local", api_base=ADDRESS, request_timeout=3600)  # Calls queue on a small CPU.
    return decide_with_each(model, tmp_path_factory.mktemp("home"))


@pytest.mark.parametrize("variant", BUILT_IN)
def test_a_variant_reaches_a_verdict(verdicts, variant):
    assert_finished(*verdicts[variant])
