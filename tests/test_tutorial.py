"""Follow docs/tutorial.md, block by block, against the simulated model."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_tutorial_leads_from_a_raw_log_to_a_service(serve, tmp_path):
    (_, naming), *blocks = re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    ours = {"API_BASE": serve().url, "MODEL": "simulated"}
    assert re.findall(r"(\w+)=", naming) == list(ours)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | ours | {"PATH": path, "DSPY_CACHEDIR": str(tmp_path / "dspy-cache")}

    printed = []
    for language, code in blocks:
        command = {"sh": ["sh", "-ec", code], "python": [sys.executable, "-c", code]}[language]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{code}\n{done.stderr}"
        printed.append(done.stdout)

    *_, agreement, distilled, _, _, agent, node, monitor = printed
    assert "agree" in agreement and "screen.json" in distilled and "ACT" in monitor
    assert len(re.findall(r"^(ACT|ABSTAIN) \(\d\.\d\d\)", agent, re.MULTILINE)) == 2
    assert json.loads(node.splitlines()[-1])["decision"] in ("ACT", "ABSTAIN")
