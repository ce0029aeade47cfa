"""What a client sends and gets, in Python, over HTTP and over MCP alike."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation, ValidationError

from ise_dspy.data.log_tables import MAX_NAME_CHARACTERS, Hold
from ise_dspy.errors import InputError, first_problem
from ise_dspy.programs.verdict import Verdict
from ise_dspy.serving.options import Zone

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def _name_as_text(name: Any) -> Any:
    return str(name) if isinstance(name, int) and not isinstance(name, bool) else name


def _checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS or _CONTROL.search(name):
        raise ValueError(f"give at most {MAX_NAME_CHARACTERS} characters, with no control character")
    return name


def _checked_label(label: Any) -> str:
    if not (isinstance(label, str) and label.strip().upper() in ("ACT", "ABSTAIN")):
        raise ValueError("give what the right verdict was, ACT or ABSTAIN")
    return label.strip().upper()


Name = Annotated[str, AfterValidator(_checked_name), BeforeValidator(_name_as_text, json_schema_input_type=str | int)]
Scenario = str | dict[str, Any] | list[Any]
Fault = Literal["timeout", "outage", "overload", "budget", "bad_reply"]


def without_lone_surrogates(json: bytes) -> bytes:
    """JavaScript's `slice` can cut an emoji in half. The half that is left becomes U+FFFD."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], json)


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @classmethod
    def of(cls, fields: dict[str, Any] | bytes) -> Self:
        """Check a client's fields or JSON. Unlike pydantic's and FastAPI's errors, ours never quote the input."""
        try:
            if isinstance(fields, bytes):
                return cls.model_validate_json(without_lone_surrogates(fields))
            return cls.model_validate(fields)
        except ValidationError as error:
            problem = first_problem(error)[:200]
            raise InputError(f"Bad request: {problem}. The fields are {', '.join(cls.model_fields)}.") from None


class ForUser(Request):
    user: Name | None = Field(None, description="Events with no user share one set of limits.")


class Event(ForUser):
    scenario: SkipValidation[Scenario] = Field(description="A text, a record of fields, or a list of chat messages.")
    threshold: float | None = Field(None, ge=0, le=1, description="Act from this P(ACT) up, for this decision.")
    event_id: Name | None = Field(None, description="Your id for it. The same user and id get the same verdict again.")
    urgent: bool | None = Field(False, description="If true, an ACT passes every hold. Otherwise the service asks.")
    timezone: Zone | None = Field(None, description="The user's IANA time zone, for quiet hours.")


class Feedback(Request):
    id: str = Field(description="The id of a verdict.")
    label: Annotated[Literal["ACT", "ABSTAIN"], BeforeValidator(_checked_label)] = Field(
        description="What the right verdict was: ACT if the user welcomed it, ABSTAIN if they dismissed it."
    )


class ClearTaste(ForUser):
    id: str | None = Field(None, description="The id of one quietened kind. Without it, all are cleared.")


@dataclass(frozen=True, kw_only=True)
class ServedVerdict(Verdict):
    """A verdict with the `id` that feedback refers to.

    `held` names the hold that stopped an ACT, and `held_until` is when `pending` can first give it. `urgent` is null
    where the question never came up, and `probability` where nothing scored the event. `fault` is why the fallback
    decided. `logged` is false only while the log cannot be written.
    """

    probability: float | None  # type: ignore[assignment]
    id: str
    held: Hold | None = None
    held_until: datetime | None = None
    urgent: bool | None = None
    fault: Fault | None = None
    logged: bool = True


@dataclass(frozen=True)
class PendingEvent:
    """An event that was held at `time`, and can now be told. A service that logs no text has no `scenario`."""

    id: str
    scenario: Scenario | None
    event_id: str | None
    time: datetime
    held: Hold
    probability: float | None


@dataclass(frozen=True)
class QuietKind:
    """A kind of event that a user has quietened `until` it fades. `id` and `example` are its latest dismissal's."""

    id: str
    example: str | None
    dismissals: int
    until: datetime


@dataclass(frozen=True)
class Cleared:
    """How many ratings no longer count towards the user's taste."""

    cleared: int


@dataclass(frozen=True)
class Health:
    """`degraded` while the model is down, and `failing` while the log cannot be written. `detail` says why."""

    status: Literal["ok", "degraded", "failing"]
    program: str
    detail: str | None
