from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def stored_sweep():
    """A folder in the first format, written by a sweep on a simulated model. It must always open."""
    return Path(__file__).parents[1] / "fixtures" / "sweep-v1"
