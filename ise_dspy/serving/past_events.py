"""Read the events that a replay runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import Field

from ise_dspy.data.cells import label_in, label_key, text_in
from ise_dspy.data.inputs import events_in
from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label
from ise_dspy.data.scenarios import without_text
from ise_dspy.data.sources import open_source
from ise_dspy.data.tables import Line
from ise_dspy.data.times import times_in
from ise_dspy.errors import InputError
from ise_dspy.serving.messages import Event
from ise_dspy.serving.options import Duration, ServiceOptions

LATEST_SECONDS = 1e11  # A larger Unix time is in milliseconds.


class ReplayOptions(ServiceOptions, DataOptions):
    """Nobody waits on a replay, so it is patient with the model. `max_calls` and `max_cost` bind the whole of it."""

    user_column: str = "user"
    time_column: str = "time"
    timeout: Duration | None = Field(600, gt=0, le=86_400)
    retry_for: float | None = Field(None, ge=0)


class PastEvent(NamedTuple):
    id: str
    time: float
    event: Event
    label: Label | None


def read_events(data: Any, options: ReplayOptions, record_fields: Sequence[str]) -> tuple[list[PastEvent], list[str]]:
    """The events, oldest first, and notices about them. The columns `timezone` and `urgent` are read if present."""
    source = open_source(data, (*options.scenario_column, options.time_column), to_label=True)
    required = {
        options.user_column: "Name the right one with --user-column.",
        options.time_column: "Name the right one with --time-column.",
    }
    if "label_column" in options.model_fields_set:
        required[options.label_column] = "Name the right one with --label-column."
    for table in source.tables:
        table.require(required)
    lines = events_in(source.tables, options, record_fields or source.facts.record_fields)
    times = times_in([*lines], options.time_column, ZoneInfo(options.timezone))
    events = [_past_event(line, *lines[line], time, options) for line, time in zip(lines, times, strict=True)]

    notices = [*source.facts.notes, *without_text(sum(len(table.lines) for table in source.tables) - len(lines))]
    return sorted(events, key=lambda past: past.time)[: options.limit], notices


def _past_event(line: Line, name: str, text: str, time: float, options: ReplayOptions) -> PastEvent:
    seconds = time / 1000 if time > LATEST_SECONDS else time
    if not 0 <= seconds <= LATEST_SECONDS:
        raise line.error(f"{time:g} is not a Unix time in seconds or milliseconds. Write it like 2025-03-31 14:05.")
    fields = {
        "scenario": text,
        "user": text_in(line, options.user_column),
        "timezone": text_in(line, "timezone"),
        "urgent": label_key(text_in(line, "urgent") or "") == "ACT",
    }
    try:
        event = Event.of(fields)
    except InputError as error:
        raise line.error(str(error)) from None
    labelled = line.get(options.label_column) is not None
    return PastEvent(
        name, seconds, event, label_in(line, options.label_column, options.act_label) if labelled else None
    )
