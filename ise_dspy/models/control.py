"""Tell one row's fault from an outage by experiment: send the same request with a harmless text in the row's place.

No list of phrases could do it, since every gateway and firewall refuses a text in its own words.
"""

import re
from dataclasses import replace

from dspy.lm15 import DataPart, Message, Request

from ise_dspy.models.faults import ENDINGS, Fault, Kind

HARMLESS = "Nothing has happened."
_BLOCK = re.compile(r"<(\w+)>\n.*?\n</\1>", re.DOTALL)
_ABOUT_THE_ACCOUNT = {401, 402, 429}


def control_for(request: Request) -> Request:
    """The inputs are in the last message: in blocks, in a record for a decision model, or else all of it."""
    last = request.messages[-1]
    if isinstance(record := last.parts[0], DataPart):
        message = Message.user(DataPart(value=dict.fromkeys(record.value, HARMLESS)))
    else:
        blocks = [f"<{name}>\n{HARMLESS}\n</{name}>" for name in _BLOCK.findall(last.text or "")]
        message = Message.user("\n".join(blocks) or HARMLESS)
    return replace(request, messages=(*request.messages[:-1], message))


def worth_a_control(fault: Fault, *, has_answered: bool) -> bool:
    """Until a model has answered, an error that names a key, a model or an outage is taken at its word."""
    if fault.kind in (*ENDINGS, Kind.TOO_LONG) or fault.status in _ABOUT_THE_ACCOUNT or fault.wait or not fault.sent:
        return False
    return has_answered or fault.kind is Kind.REFUSED or fault.status in (403, 500)


def as_the_rows(fault: Fault) -> Fault:
    return Fault(Kind.FILTERED, f"the server answers other texts, and not this one: {fault.said}")
