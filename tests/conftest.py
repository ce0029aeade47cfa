import os

import pytest

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


@pytest.fixture(autouse=True)
def isolated_home(tmp_path, monkeypatch):
    """Each test has a cache of its own, and none sees the developer's model or keys."""
    monkeypatch.setenv("ISE_HOME", str(tmp_path / "ise-home"))
    for name in list(os.environ):
        if name == "ISE_MODEL" or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    return tmp_path / "ise-home"
