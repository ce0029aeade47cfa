"""What a client can ask of a service. HTTP and MCP both offer this table, so their fields and refusals agree."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from ise_dspy.serving import messages
from ise_dspy.serving.async_service import AsyncService


class Operation(NamedTuple):
    run: Callable[..., Coroutine[Any, Any, Any]]
    takes: type[messages.Request]
    gives: Any
    description: str


OPERATIONS = {
    "decide": Operation(
        AsyncService.decide,
        messages.Event,
        messages.ServedVerdict,
        "Decide whether the assistant should speak up now (ACT) or stay silent (ABSTAIN). The verdict has an id.",
    ),
    "pending": Operation(
        AsyncService.pending,
        messages.ForUser,
        list[messages.PendingEvent],
        "Collect the held events that a user can now be told. Each is given once; tell them together.",
    ),
    "feedback": Operation(
        AsyncService.feedback,
        messages.Feedback,
        messages.Feedback,
        "Record what the right verdict was: ACT if the user welcomed it, ABSTAIN if not. Later feedback replaces it.",
    ),
    "taste": Operation(
        AsyncService.taste,
        messages.ForUser,
        list[messages.QuietKind],
        "List the kinds of event that a user has quietened by dismissing them.",
    ),
    "clear_taste": Operation(
        AsyncService.clear_taste,
        messages.ClearTaste,
        messages.Cleared,
        "Let one quietened kind of event, or all of them, be told to a user again.",
    ),
}
