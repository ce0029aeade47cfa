"""Many tests compile on the same simulated rows, so two pure and costly steps are worked out once for each input."""

from functools import cache
from unittest.mock import patch

import joblib
import pytest
from sklearn.linear_model import LogisticRegression

from ise_dspy.fitting import crossfit, danger

_fitted = {}


class _FittedOnce(LogisticRegression):
    def fit(self, *data):
        if (key := joblib.hash((vars(self), data))) not in _fitted:
            _fitted[key] = super().fit(*data)
        return _fitted[key]


@pytest.fixture(autouse=True, scope="session")
def shared_fits():
    with (
        patch.object(crossfit, "LogisticRegression", _FittedOnce),
        patch.object(danger, "mentions", cache(danger.mentions)),
    ):
        yield
