"""One event on its way through the service, and the row that it leaves in the log."""

import asyncio
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from ise_dspy.data.tables import MAX_DEPTH
from ise_dspy.deliberators.records import Scenario, fingerprint, parsed
from ise_dspy.errors import InputError
from ise_dspy.models.meter import Usage
from ise_dspy.programs.verdict import Verdict, checked_scenario
from ise_dspy.serving.messages import Event, ServedVerdict
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.program import ServedProgram

MAX_EXCERPT = 1000
STORED_VERDICT = TypeAdapter(ServedVerdict)


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _new_id() -> str:
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


@dataclass
class Record:
    """`text` is what the program reads. `calls` and `cost` are what was really sent.

    `gone` is done once the client has stopped waiting. `replayed_at` is the event's time in a past log. A live event
    has none, and goes by the clock.
    """

    event: Event
    program: ServedProgram
    options: ServiceOptions
    gone: asyncio.Future | None = None
    replayed_at: float | None = None
    id: str = field(default_factory=_new_id)
    started: float = field(default_factory=time.monotonic)
    out_of_distribution: bool | None = None
    calls: int = 0
    cost: float | None = 0.0
    extra_calls: int = 0  # Answers to the second question, cached ones included.
    model_failed: bool = False
    cosines: dict[str | None, float] = field(default_factory=dict)  # To earlier texts. The holds may apply twice.

    def __post_init__(self) -> None:
        self.user = self.event.user or ""
        self.scenario = _valid_unicode(parsed(self.event.scenario))
        self.text = checked_scenario(self.program.module, self.scenario)
        self.fingerprint = fingerprint(self.text)
        self.excerpt = _excerpt(self.scenario, self.text)

    @property
    def now(self) -> float:
        return time.time() if self.replayed_at is None else self.replayed_at

    @property
    def age(self) -> float:
        return time.monotonic() - self.started

    @property
    def time_left(self) -> float:
        return max(round(self.program.timeout - self.age, 2), 0)

    @property
    def abandoned(self) -> bool:
        return self.gone is not None and self.gone.done()

    def seems_urgent(self) -> bool:
        """At a glance, with no call and no encoder."""
        return self.event.urgent or self.program.danger.without_classifier().urgent(self.excerpt)

    def add(self, usage: Usage) -> None:
        """The cost of a model whose price is unknown stays unknown, even where the cache answered."""
        self.calls += usage.calls
        self.cost = None if self.cost is None or usage.cost is None else self.cost + usage.cost

    def served(self, verdict: Verdict) -> ServedVerdict:
        return ServedVerdict(**vars(verdict), id=self.id)

    def row(self, verdict: ServedVerdict | None, **more: Any) -> dict[str, Any]:
        """Without a verdict, it is the row of a failure."""
        event, log_text = self.event, self.options.log_text
        row = {
            "id": self.id,
            "time": self.now,
            "user": self.user,
            "event_id": event.event_id or None,
            "timezone": event.timezone,
            "program": self.program.id,
            "fingerprint": self.fingerprint,
            "stranger": self.out_of_distribution,
            "calls": self.calls,
            "cost": self.cost,
            "latency": self.age,
            "chance": 0.0,
            "explore": self.options.explore,
        }
        if log_text:
            scenario = _storable(_as_logged(self.scenario, self.text, self.program.record_fields))
            excerpt = None if self.excerpt == scenario else _storable(self.excerpt)
            row |= {"scenario": scenario, "structured": not isinstance(self.scenario, str), "excerpt": excerpt}
        if verdict:
            copied = ("decision", "decided_by", "probability", "threshold", "held", "urgent", "fault")
            row |= {name: getattr(verdict, name) for name in copied}
            row["held_until"] = verdict.held_until.timestamp() if verdict.held_until else None
            if event.event_id:
                kept = verdict if log_text else _without_text(verdict)
                row["verdict"] = STORED_VERDICT.dump_json(kept).decode()
        return row | more


def _without_text(verdict: ServedVerdict) -> ServedVerdict:
    """A rationale and a trace may quote the scenario. A hold's rationale is our own wording."""
    return replace(verdict, trace=[], rationale=verdict.rationale if verdict.held else "")


def _valid_unicode(scenario: Any, depth: int = MAX_DEPTH) -> Any:
    """With U+FFFD in place of each half of an emoji."""
    if isinstance(scenario, str):
        return (
            scenario if scenario.isascii() else scenario.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if not isinstance(scenario, Mapping | list):
        return scenario
    if not depth:
        raise InputError(f"The scenario has more than the limit of {MAX_DEPTH} levels of nesting. Give it as text.")
    if isinstance(scenario, list):
        return [_valid_unicode(part, depth - 1) for part in scenario]
    return {_valid_unicode(name): _valid_unicode(part, depth - 1) for name, part in scenario.items()}


def _excerpt(scenario: Scenario, text: str) -> str:
    """What stands for an event when others are compared with it: the end of a chat, or both ends of a long text."""
    if isinstance(scenario, list):
        said = (message.get("content", message) if isinstance(message, Mapping) else message for message in scenario)
        return "\n".join(map(str, said))[-MAX_EXCERPT:]
    half = MAX_EXCERPT // 2
    return text if len(text) <= MAX_EXCERPT else f"{text[: half - 1]}…{text[-half:]}"


def _as_logged(scenario: Scenario, text: str, fields: Sequence[str]) -> str:
    """A record stays one, so that a recompile finds its fields."""
    if not isinstance(scenario, Mapping):
        return text
    values = {str(name).strip().lower(): value for name, value in scenario.items()}
    record = {str(name): values.get(str(name).strip().lower()) for name in fields or scenario}
    return json.dumps(record, ensure_ascii=False, default=str)


def _storable(text: str) -> str:
    return text.replace("\0", "\ufffd").encode("utf-8", "replace").decode()  # PostgreSQL cannot store a NUL.
