"""DSPy's optimisers print, draw bars and log every failed row. Keep that off the user's terminal."""

import io
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

from ise_dspy.models.negotiation import ModelWarning

_lock = threading.Lock()
_stack = ExitStack()
_searches = 0


@contextmanager
def silenced() -> Iterator[None]:
    """The streams belong to the process, so the first of several searches at once mutes them and the last restores."""
    global _searches
    with _lock:
        if _searches == 0:
            _mute()
        _searches += 1
    try:
        yield
    finally:
        with _lock:
            _searches -= 1
            if _searches == 0:
                _stack.close()


def _mute() -> None:
    @_stack.callback
    def tell_of_dropped_features() -> None:  # Once the streams are back.
        for warning in held:
            warnings.warn(warning.message, stacklevel=1)

    _stack.enter_context(redirect_stdout(io.StringIO()))
    _stack.enter_context(redirect_stderr(io.StringIO()))
    held = _stack.enter_context(warnings.catch_warnings(record=True, action="ignore"))
    warnings.simplefilter("default", ModelWarning)
    for logger in map(logging.getLogger, ("dspy", "gepa", "optuna")):
        _stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
