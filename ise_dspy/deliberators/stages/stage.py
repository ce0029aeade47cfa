"""A stage is one named call to a model. A staged module is made of them, and can log what each said."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar

import dspy
from dspy.lm15 import Response

from .adapter import CallSettings, ReplyAdapter
from .evidence import Evidence
from .phrases import Language
from .prompt import as_json
from .questions import adapter_for
from .signature import SignatureSpec
from .speech import Label, as_label

# These inputs come from code and not from an earlier stage, so a trace must show them.
_COMPUTED = ("weighted_score", "tally", "related")


@dataclass(slots=True)
class Call:
    """One use of a stage. It has two responses after a repair, and no outputs after a bad reply."""

    stage: str
    inputs: dict[str, Any]
    responses: list[Response]
    hinted: bool = False
    outputs: dspy.Prediction | None = None

    @property
    def decision(self) -> Label | None:
        return None if self.outputs is None else as_label(self.outputs.get("decision"))

    @property
    def evidence(self) -> Evidence:
        assert self.outputs is not None
        return Evidence.of(self.outputs, self.responses[-1])


open_logs: ContextVar[tuple[list[Call], ...]] = ContextVar("logs", default=())


@contextmanager
def logged_calls() -> Iterator[list[Call]]:
    """The calls made inside the block, in order."""
    log: list[Call] = []
    token = open_logs.set((*open_logs.get(), log))
    try:
        yield log
    finally:
        open_logs.reset(token)


def log_call(stage: str, inputs: dict[str, Any], adapter: ReplyAdapter, logs: Sequence[list[Call]]) -> Call:
    """A call is logged before it is made, so that one with a bad reply is counted too."""
    call = Call(stage, inputs, adapter.responses, hinted=bool(adapter.settings.hint))
    for log in logs:
        log.append(call)
    return call


def trace_of(calls: Sequence[Call]) -> list[dict[str, Any]]:
    """The inner speech as plain JSON: for each call its `stage`, what code had `given` it, and what it `said`."""
    return [
        {
            "stage": call.stage,
            "given": {name: as_json(call.inputs[name]) for name in _COMPUTED if name in call.inputs},
            "said": as_json(dict(call.outputs)),
        }
        for call in calls
        if call.outputs is not None
    ]


class Stage(dspy.Predict):
    """A `dspy.Predict` that brings its own adapter, so that no global setting can change what a program sends."""

    def __init__(self, name: str, spec: SignatureSpec, policy: str, language: Language) -> None:
        super().__init__(spec.build())
        self.name, self.settings = name, CallSettings(policy, language)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        signature, demos = inputs.pop("signature", self.signature), inputs.pop("demos", self.demos)
        config, lm = self.config | inputs.pop("config", {}), inputs.pop("lm", self.lm) or dspy.settings.lm
        if not isinstance(lm, dspy.BaseLM):
            return super().forward(**inputs, lm=lm)  # It raises DSPy's own advice.
        adapter = adapter_for(lm)(self.settings)
        call = log_call(self.name, inputs, adapter, open_logs.get())
        completions = adapter(self.settings.lm(lm), config, signature, demos, inputs)
        call.outputs = self._forward_postprocess(completions, signature, inputs)  # It keeps the trace for optimisers.
        return call.outputs


class Staged(dspy.Module):
    """A module with an attribute for each entry of `stages`, which maps a stage's name to its signature file's."""

    stages: ClassVar[dict[str, str]] = {}

    def __init__(
        self, specs: Mapping[str, SignatureSpec], *, policy: str = "", language: Language = "en", max_steps: int = 0
    ) -> None:
        super().__init__()
        self.language = language
        self.max_steps = max_steps
        for name in self.stages:
            setattr(self, name, Stage(name, specs[name], policy, language))
