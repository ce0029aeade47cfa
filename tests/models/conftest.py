import pytest

from ise_dspy.models import attempts, server


@pytest.fixture(autouse=True)
def quick_and_forgetful(monkeypatch):
    """Back-off is a thousand times shorter, and a reused port is not taken for an earlier test's server."""
    monkeypatch.setattr(attempts, "FIRST_WAIT", attempts.FIRST_WAIT / 1000)
    server._negotiators.clear()


@pytest.fixture(autouse=True)
def unless_asked_for(recwarn):
    """Many of these servers refuse a feature on purpose, so their warnings stay out of the summary."""
