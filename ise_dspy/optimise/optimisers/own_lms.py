"""Put the LMs that a user's optimiser brings, such as its teacher, on the run's meter."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from ise_dspy.errors import InputError
from ise_dspy.models.connect import connect
from ise_dspy.models.meter import Meter
from ise_dspy.optimise.options import Options


@contextmanager
def metered_lms(optimiser: Any, meter: Meter, options: Options) -> Iterator[None]:
    """The optimiser is as it was afterwards. Under a cap, a call to an LM that it does not hold is refused."""
    capped = meter.limits.max_calls is not None or meter.limits.max_cost is not None
    given = options.model_dump(include={"cache", "request_timeout"}, exclude_unset=True)

    def metered(lm: dspy.BaseLM) -> dspy.BaseLM:
        try:
            return connect(lm, price=options.teacher_price, **given).bound(meter, options.seed)
        except InputError:
            if capped:
                raise
            return lm  # DSPy can call some that we cannot.

    guards = [_Guard(meter)] if capped else []
    with ExitStack() as undo, dspy.context(callbacks=[*dspy.settings.callbacks, *guards]):
        _swap(optimiser, metered, undo, set())
        try:
            yield
        except _Refused:
            meter.raise_if_stopped()


def _swap(holder: Any, metered: Callable[[dspy.BaseLM], dspy.BaseLM], undo: ExitStack, seen: set[int]) -> None:
    """It looks in dictionaries, lists, modules and other optimisers."""
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, dspy.Module) or hasattr(type(holder), "compile"):
        holder = getattr(holder, "__dict__", None)
    if isinstance(holder, dict | list):
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if isinstance(value, dspy.BaseLM):
                undo.callback(holder.__setitem__, key, value)
                holder[key] = metered(value)
            else:
                _swap(value, metered, undo, seen)


class _Refused(BaseException):
    """DSPy swallows any `Exception` from a callback, and would go on to make the call."""


class _Guard(BaseCallback):
    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if getattr(instance, "meter", None) is not self._meter:
            advice = "Give it to the optimiser as an argument, such as `reflection_lm` or `teacher_settings`."
            self._meter.stop(InputError(f"Your optimiser calls {instance.model} where no cap can reach. {advice}"))
            raise _Refused
