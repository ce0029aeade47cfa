import json
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")


def test_verdicts_that_cannot_be_written_leave_whole_lines_and_a_clear_error(serve, sim_file, tmp_path):
    out = tmp_path / "verdicts.jsonl"
    command = [sys.executable, "-B", "-m", "ise_dspy", "decide", "direct", "--input", sim_file(20), "--out", out]

    done = subprocess.run(
        [*command, "--no-cache", *serve().flags],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert f"Cannot write {out}: File too large" in done.stderr
    assert 0 < len([json.loads(line) for line in out.read_text().splitlines()]) < 20
