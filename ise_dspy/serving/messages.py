"""What a client sends, over HTTP and MCP alike."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Scenario = Annotated[
    str | dict[str, Any] | list[Any],
    Field(description="What is going on: a text, a record of fields, or a list of chat messages."),
]
User = Annotated[str | int | None, Field(description="Whose event it is. Events with no user share one set of limits.")]
Threshold = Annotated[float | None, Field(ge=0, le=1, description="Act from this P(ACT) up, for this decision.")]
Id = Annotated[str, Field(description="The id of a verdict.")]
Label = Annotated[str, Field(description="What the right verdict was: ACT or ABSTAIN.", examples=["ABSTAIN"])]


class Event(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    scenario: Scenario
    user: User = None
    threshold: Threshold = None


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    id: Id
    label: Label
